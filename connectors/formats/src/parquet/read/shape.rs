//! How a file's leaf columns nest.

use std::ops::Range;

use flow_core::{Result, bail};
use parquet::basic::{ConvertedType, Repetition};
use parquet::schema::types::Type;

use crate::typed::Names;

/// A list takes two levels of the schema, and a row may nest 128 deep.
const MOST_DEPTH: usize = 120;

#[derive(Clone)]
pub(super) struct Shape {
    /// Below this definition level it is null.
    pub defined: i16,
    pub kind: Kind,
}

#[derive(Clone)]
pub(super) enum Kind {
    Leaf,
    Struct(Vec<Member>),
    /// An item after the first begins at the level `repetition`.
    List {
        repetition: i16,
        item: Box<Shape>,
        is_map: bool,
    },
}

#[derive(Clone)]
pub(super) struct Member {
    pub name: String,
    /// Among those of its struct.
    pub leaves: Range<usize>,
    pub shape: Shape,
}

/// Names match in any letter case, as in JSON.
pub(super) fn position(members: &[Member], name: &str) -> Option<usize> {
    let exact = members.iter().position(|member| member.name == name);
    exact.or_else(|| members.iter().position(|member| member.name.eq_ignore_ascii_case(name)))
}

/// The columns of a file.
pub(super) fn columns(root: &Type) -> Result<Vec<Member>> {
    Levels::default().members(root)
}

fn repetition(field: &Type) -> Repetition {
    let info = field.get_basic_info();
    if info.has_repetition() { info.repetition() } else { Repetition::REQUIRED }
}

fn fields(group: &Type) -> impl Iterator<Item = &Type> {
    let fields = if group.is_group() { group.get_fields() } else { &[] };
    fields.iter().map(|field| &**field)
}

fn only_field(group: &Type) -> Option<&Type> {
    fields(group).next().filter(|_| fields(group).count() == 1)
}

impl Shape {
    fn leaf_count(&self) -> usize {
        match &self.kind {
            Kind::Leaf => 1,
            Kind::Struct(members) => members.last().map_or(0, |last| last.leaves.end),
            Kind::List { item, .. } => item.leaf_count(),
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Levels {
    definition: i16,
    repetition: i16,
    depth: usize,
}

impl Levels {
    fn members(self, group: &Type) -> Result<Vec<Member>> {
        let mut members = Vec::new();
        let mut start = 0;
        for field in fields(group) {
            let shape = self.field(field)?;
            let end = start + shape.leaf_count();
            members.push(Member { name: field.name().to_owned(), leaves: start..end, shape });
            start = end;
        }
        Ok(members)
    }

    fn field(self, field: &Type) -> Result<Shape> {
        match repetition(field) {
            Repetition::REQUIRED => self.present(field),
            Repetition::OPTIONAL => Self { definition: self.definition + 1, ..self }.present(field),
            Repetition::REPEATED => self.list(false, |inside| inside.present(field)),
        }
    }

    fn list(self, is_map: bool, item: impl FnOnce(Self) -> Result<Shape>) -> Result<Shape> {
        let repetition = self.repetition + 1;
        let item = Box::new(item(Self { definition: self.definition + 1, repetition, ..self })?);
        Ok(Shape { defined: self.definition, kind: Kind::List { repetition, item, is_map } })
    }

    /// A field whose own repetition these levels already count.
    fn present(mut self, field: &Type) -> Result<Shape> {
        self.depth += 1;
        if self.depth > MOST_DEPTH {
            bail!("its columns nest more than {MOST_DEPTH} deep; flatten them");
        }
        if field.is_primitive() {
            return Ok(Shape { defined: self.definition, kind: Kind::Leaf });
        }

        let annotation = field.get_basic_info().converted_type();
        let is_map = matches!(annotation, ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE);
        match only_field(field).filter(|inner| repetition(inner) == Repetition::REPEATED) {
            Some(entry) if is_map && fields(entry).count() == 2 => {
                self.list(true, |inside| inside.present(entry))
            }
            Some(repeated) if is_map || annotation == ConvertedType::LIST => {
                self.list(false, |inside| match wrapped_item(field, repeated) {
                    Some(item) => inside.field(item),
                    None => inside.present(repeated),
                })
            }
            _ => Ok(Shape { defined: self.definition, kind: Kind::Struct(self.members(field)?) }),
        }
    }
}

/// `None` in the older layouts, where the repeated field is itself the item.
fn wrapped_item<'t>(list: &Type, repeated: &'t Type) -> Option<&'t Type> {
    let name = repeated.name();
    let is_item = name == "array" || name.strip_suffix("_tuple") == Some(list.name());
    only_field(repeated).filter(|item| !is_item && repetition(item) != Repetition::REPEATED)
}

impl Names for Vec<Member> {
    fn name(&self, index: usize) -> Option<&str> {
        Some(&self.get(index)?.name)
    }
}
