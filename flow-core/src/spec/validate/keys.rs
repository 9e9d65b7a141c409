//! Keys.

use super::check::Check;
use crate::schema::expression::{Word, words};
use crate::schema::{Schema, Type, Wire};
use crate::wording::choices;

impl Check<'_> {
    pub(super) fn key(&mut self) {
        let computation = self.computation;
        if computation.inputs.is_empty() && computation.visitors.is_empty() {
            return;
        }

        let Some(first) = computation.key.columns.first() else {
            return self.error("group_by_schema", "the computation has no key; add `key = [\"column\"]` to its attribute, or `group_by_schema` here");
        };
        if (!computation.allows_any_key || !computation.visitors.is_empty())
            && first.ty != Type::Uint64
        {
            self.error("group_by_schema", "the first column must be a required uint64; start with {name=hash; type=uint64; required=%true; expression=\"farm_hash(column)\"}");
        }

        if first
            .expression
            .as_ref()
            .is_some_and(|expression| expression.contains('%') || expression.contains("bigb_hash"))
        {
            self.error(
                "group_by_schema",
                "the first column must spread over all of uint64; use `farm_hash` with no `%`",
            );
        }
        self.key_columns("group_by_schema", &computation.key, &computation.inputs);
    }

    /// The rules for any key that is taken from the messages of `streams`.
    pub(super) fn key_columns(&mut self, path: &str, key: &Schema, streams: &[String]) {
        for column in &key.columns {
            let name = &column.name;
            if let Some(expression) = &column.expression {
                if column.ty != Type::Uint64 {
                    self.error(
                        path,
                        format_args!(
                            "the computed column `{name}` must be `uint64` with `required = %true`"
                        ),
                    );
                }
                self.expression(path, expression, key);
                continue;
            }
            if column.ty.wire() == Wire::Double {
                self.error(path, format_args!("the key column `{name}` is a floating-point number; group by an integer or a string"));
            }
            for (id, schema) in
                streams.iter().filter_map(|id| Some((id, self.spec.streams.get(id)?)))
            {
                match schema.column(name) {
                    None => self.error(
                        path,
                        format_args!(
                            "stream `{id}` has no key column `{name}`; {}",
                            choices(name, schema.names())
                        ),
                    ),
                    Some(given) if given.ty != column.ty && given.ty != *column.ty.required() => {
                        self.error(path, format_args!("the key has `{name}` as {}, but stream `{id}` as {}; make them the same", column.ty, given.ty));
                    }
                    Some(_) => {}
                }
            }
        }
    }

    fn expression(&mut self, path: &str, expression: &str, key: &Schema) {
        for word in words(expression) {
            let problem = match word {
                Word::Column(name) if key.column(name).is_none() => format!(
                    "`{name}`, which is not in the key; {}",
                    choices(name, key.plain().names())
                ),
                Word::Keyword(name) if key.column(name).is_some() => {
                    format!("`{name}`, which is a word of the query language; write `[{name}]`")
                }
                _ => continue,
            };
            self.error(path, format_args!("`{expression}` uses {problem}"));
        }
    }
}
