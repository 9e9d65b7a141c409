//! Putting a value together from its leaves, by their definition and repetition levels.

use flow_core::row::MAX_ROW_BYTES;

use super::leaf::{Cursor, Leaf};
use super::shape::{Kind, Shape};
use crate::typed::Value;

/// Assembles the values of one row.
#[derive(Default)]
pub(super) struct Assembly {
    /// The least that they take in a row. Past the limit, lists are walked and not kept.
    size: usize,
}

impl Assembly {
    pub fn is_too_large(&self) -> bool {
        self.size > MAX_ROW_BYTES
    }

    /// The next value of `shape`, whose leaves these are; `None` if they contradict each other.
    #[inline]
    pub fn next<'a>(
        &mut self,
        shape: &'a Shape,
        leaves: &'a [Leaf],
        cursors: &mut [Cursor],
    ) -> Option<Value<'a>> {
        self.size += 2;
        let (Some(first), Some(cursor)) = (leaves.first(), cursors.first_mut()) else {
            return Some(Value::Null);
        };
        let definition = first.definition(*cursor)?;
        if definition < shape.defined {
            pass_over(cursors);
            return Some(Value::Null);
        }
        let Kind::Leaf = shape.kind else { return self.nested(shape, definition, leaves, cursors) };

        let value = first.value(*cursor)?;
        cursor.level += 1;
        cursor.value += 1;
        if let Value::Bytes(bytes) | Value::Json(bytes) = value {
            self.size += bytes.len();
        }
        Some(value)
    }

    fn nested<'a>(
        &mut self,
        shape: &'a Shape,
        definition: i16,
        leaves: &'a [Leaf],
        cursors: &mut [Cursor],
    ) -> Option<Value<'a>> {
        let mut values = Vec::new();
        match &shape.kind {
            Kind::Leaf => None,
            Kind::Struct(members) => {
                values.reserve_exact(members.len());
                for member in members {
                    let own = member.leaves.clone();
                    values.push(self.next(
                        &member.shape,
                        &leaves[own.clone()],
                        &mut cursors[own],
                    )?);
                }
                Some(Value::Struct(members, values))
            }
            Kind::List { repetition, item, is_map } => {
                let mut has_more = definition > shape.defined;
                if !has_more {
                    pass_over(cursors);
                }
                while has_more {
                    let value = self.next(item, leaves, cursors)?;
                    if !self.is_too_large() {
                        values.push(value);
                    }
                    has_more = leaves[0].repetition(cursors[0]) == *repetition;
                }
                Some(if *is_map { Value::Map(values) } else { Value::List(values) })
            }
        }
    }
}

/// A null or an empty list has one level in each of its leaves.
fn pass_over(cursors: &mut [Cursor]) {
    for cursor in cursors {
        cursor.level += 1;
    }
}
