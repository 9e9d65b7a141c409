//! Each message of a stream with the row that a table has for it now.

use serde::{Deserialize, Serialize};

use super::rows::{Shape, Versions, input_table};
use crate::definition::{Instance, StateDefinition};
use crate::function::{Context, Interceptor, Output};
use crate::operators::inputs::has_null_key;
use crate::operators::time_operator::state;
use crate::operators::{Pair, PairFunction, Site, StoredKey, TimeOperator, View, names};
use crate::table::Table;
use crate::{Result, yson};

/// What `join = lookup` declares.
#[derive(Clone, Copy)]
pub struct Lookup {
    /// Whether a message that refers to no row is delivered alone.
    pub keeps_unmatched: bool,
    /// What takes the pairs.
    pub function: PairFunction,
}

impl Lookup {
    /// Its one state.
    pub const STATE: StateDefinition = StateDefinition::of::<Kept>(names::LOOKUP);
}

#[derive(Default, Serialize, Deserialize)]
struct Kept {
    shape: u32,
    row: Versions,
}

impl TimeOperator for Lookup {
    fn describe(&self) -> String {
        "lookup".to_owned()
    }

    fn view(&self, site: &Site<'_>, stored: &StoredKey<'_>) -> Result<Option<View>> {
        let (table, _) = input_table(site, 1)?;
        let kept: Kept = yson::from_slice(stored.value)?;
        Ok(Some(View::Row(kept.row.view_latest(&table)?)))
    }

    fn bind(&self, site: &Site<'_>) -> Result<Box<dyn Interceptor>> {
        let (table, stream) = input_table(site, 1)?;
        Ok(Box::new(Finder { lookup: *self, shape: Shape::of("", [&table])?, table, stream }))
    }
}

struct Finder {
    lookup: Lookup,
    table: Table,
    stream: u32,
    shape: Shape,
}

impl Interceptor for Finder {
    fn before(&self, instance: &Instance, out: &mut Output<'_>, cx: &Context<'_>) -> Result<bool> {
        let (_, input) = cx.input()?;
        let mut kept = state::<Kept>(0, cx)?;
        self.shape.check(kept.as_ref().map_or(0, |kept| kept.shape))?;
        if input.stream != self.stream {
            let row =
                kept.as_ref().and_then(|kept| kept.row.latest()).map(|row| (self.stream, &**row));
            if row.is_some() || self.lookup.keeps_unmatched {
                (self.lookup.function)(
                    instance,
                    Pair::of_rows((input.stream, input.payload), row),
                    out,
                    cx,
                )?;
            }
        } else if !has_null_key(input, cx)? {
            let change = self.table.read_change(input.payload)?;
            let new = || Kept { shape: self.shape.0, ..Kept::default() };
            kept.get_or_insert_with(new).row.apply(change.before(), change.after())?;
            kept.take_if(|kept| kept.row.latest().is_none());
        }
        Ok(false)
    }
}
