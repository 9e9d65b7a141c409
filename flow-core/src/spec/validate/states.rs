//! External state, joiners and visitors.

use super::check::Check;
use crate::schema::Schema;
use crate::spec::{Role, StateKind, StateSpec};
use crate::wording::choices;

impl Check<'_> {
    fn state_name(&mut self, path: &str, name: &str) {
        if !name.starts_with('/') || name.ends_with('/') || name.contains("//") {
            self.error(
                path,
                format_args!(
                    "`{name}` must start with `/`, and have no `/` at its end and no `//`"
                ),
            );
        }
    }

    pub(super) fn states(&mut self) {
        let spec = self.spec;
        let computation = self.computation;
        for state in &computation.states {
            match state.kind {
                StateKind::Internal => {}
                StateKind::External => self.manager(state),
                StateKind::Joined => self.joiner(state),
            }
        }

        for joiner in &computation.state_joiners {
            let path = format!("state_joiners/\"{}\"", joiner.name);
            self.state_name(&path, &joiner.name);
            if computation.has_code() {
                self.error(&path, "state joiners do not reach a companion; make the state external, and join its table");
            }
            let types = |key: &Schema| {
                Vec::from_iter(key.columns.iter().map(|column| column.ty.required().clone()))
            };
            match spec.computations.get(&joiner.computation) {
                None => {
                    let fix =
                        choices(&joiner.computation, spec.computations.keys().map(String::as_str));
                    self.error(
                        &path,
                        format_args!("there is no computation `{}`; {fix}", joiner.computation),
                    );
                }
                Some(target)
                    if types(&target.key)
                        != types(joiner.key_override.as_ref().unwrap_or(&computation.key)) =>
                {
                    self.error(
                        &path,
                        format_args!(
                            "its key must have the column types of `{}`: {}",
                            target.id, target.key
                        ),
                    );
                }
                Some(_) => {}
            }
        }
    }

    fn manager(&mut self, state: &StateSpec) {
        let path = format!("external_state_managers/\"{}\"", state.name);
        self.state_name(&path, &state.name);
        if !state.preloads && self.computation.has_code() {
            self.error(&path, "a companion needs `auto_preload`; take the setting out");
        }

        let all = self
            .spec
            .computations
            .values()
            .flat_map(|owner| owner.states.iter().map(move |state| (owner, state)));
        let mut writers = all.filter(|(_, other)| {
            other.kind == StateKind::External && other.path.is_some() && other.path == state.path
        });
        if let Some((owner, first)) =
            writers.next().filter(|(_, first)| !std::ptr::eq(*first, state))
        {
            self.error(&path, format_args!("`{}` of `{}` writes the same table, which may have one writer; give each its own", first.name, owner.id));
        }
    }

    fn joiner(&mut self, state: &StateSpec) {
        let computation = self.computation;
        let path = format!("external_state_joiners/\"{}\"", state.name);
        self.state_name(&path, &state.name);
        let readable = computation.ids(&[Role::Input, Role::Source, Role::Timer, Role::Visitor]);
        self.expect_among(
            &path,
            state.key_providers.iter().flatten(),
            &readable,
            "a stream that it reads",
        );
        let Some(key) = &state.key_override else { return };
        let providers = state
            .key_providers
            .clone()
            .unwrap_or_else(|| readable.iter().map(|&id| id.to_owned()).collect());
        if providers.iter().any(|id| computation.role_of(id) == Some(Role::Visitor)) {
            self.error(&path, "a visit cannot supply `key_schema_override`; list the inputs in `key_provider_streams`");
        }
        self.key_columns(&path, key, &providers);
    }

    pub(super) fn visitors(&mut self) {
        let computation = self.computation;
        let tables = Vec::from_iter(
            computation
                .states
                .iter()
                .filter(|state| state.kind != StateKind::Internal)
                .map(|state| state.name.as_str()),
        );
        for visitor in &computation.visitors {
            let path = format!("key_visitor_streams/{}", visitor.id);
            for name in visitor.names.iter().flatten() {
                self.state_name(&path, name);
            }
            self.expect_among(
                &path,
                visitor.external_names.iter().flatten(),
                &tables,
                "one of its external states",
            );
            self.expect_among(
                &path,
                visitor.upstream.iter().flatten(),
                &computation.ids(&[Role::Input, Role::Source]),
                "an input",
            );
        }
    }
}
