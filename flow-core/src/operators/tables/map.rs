//! A pure function from rows to a row, which is called again to take its result back.

use super::rows::{emit_change, input_table, table_of};
use crate::definition::Instance;
use crate::function::{Context, Interceptor, Output};
use crate::operators::{Pair, Site, TimeOperator};
use crate::record::{Binding, Record, RecordType};
use crate::row::Cells;
use crate::seam::catch_panic;
use crate::table::{Halves, Table};
use crate::wording::list;
use crate::{Result, bail};

/// A first row; and the row that it is joined with, with its stream.
type Joined<'r> = (&'r [u8], Option<(u32, &'r [u8])>);

/// Calls the function of a map or of a join of tables.
pub type ResultFunction = fn(Pair<'_>, ResultRow<'_>, &Context<'_>) -> Result;

/// Takes what that function returns.
pub struct ResultRow<'r> {
    binding: &'r Binding,
    bytes: &'r mut Vec<u8>,
}

impl ResultRow<'_> {
    /// `None` leaves the row out.
    #[inline]
    pub fn put(self, row: Option<impl Record>) -> Result {
        row.map_or(Ok(()), |row| self.binding.encode(&row, None, self.bytes))
    }
}

/// What `map` declares.
pub struct Mapping {
    /// The type of the results.
    pub result: &'static RecordType,
    /// What makes them.
    pub function: ResultFunction,
}

impl TimeOperator for Mapping {
    fn describe(&self) -> String {
        "map".to_owned()
    }

    fn bind(&self, site: &Site<'_>) -> Result<Box<dyn Interceptor>> {
        Ok(Box::new(Results::new(self, site)?))
    }
}

/// A [`Mapping`] in one job.
pub(super) struct Results {
    function: ResultFunction,
    pub first: Table,
    pub first_stream: u32,
    pub result: Table,
    binding: Binding,
}

impl Results {
    pub fn new(mapping: &Mapping, site: &Site<'_>) -> Result<Self> {
        let (first, first_stream) = input_table(site, 0)?;
        let result = table_of(mapping.result)?;
        let binding = Binding::writer(mapping.result, &result.row)?;
        Ok(Self { function: mapping.function, first, first_stream, result, binding })
    }

    /// Emits the change from the result of one pair to that of another.
    #[inline]
    pub fn emit(
        &self,
        pairs: [Option<Joined<'_>>; 2],
        out: &mut Output<'_>,
        cx: &Context<'_>,
    ) -> Result {
        let results = Halves::written_by(|half, bytes| {
            let Some((first, second)) = pairs[half] else { return Ok(()) };
            let pair = Pair::of_rows((self.first_stream, first), second);
            catch_panic(|| self.write(pair, first, bytes, cx))
                .map_err(|error| error.context(format!("the row {}", self.first.show_key(first))))
        })?;
        emit_change(&self.result, [results.before(), results.after()], out, cx)
    }

    #[inline]
    fn write(&self, pair: Pair<'_>, first: &[u8], bytes: &mut Vec<u8>, cx: &Context<'_>) -> Result {
        let start = bytes.len();
        (self.function)(pair, ResultRow { binding: &self.binding, bytes }, cx)?;
        if bytes.len() == start {
            return Ok(());
        }
        // Otherwise two rows could have one result's key, and a sink would keep either.
        for (&own, &theirs) in self.result.key.iter().zip(&self.first.key) {
            if Cells::at(&bytes[start..], own)? != Cells::at(first, theirs)? {
                bail!(
                    "its result has the primary key {}; give it the row's own {}, and use `group` for another key",
                    self.result.show_key(&bytes[start..]),
                    list(self.first.key_schema().names())
                );
            }
        }
        Ok(())
    }
}

impl Interceptor for Results {
    fn before(&self, _: &Instance, out: &mut Output<'_>, cx: &Context<'_>) -> Result<bool> {
        let change = self.first.read_change(cx.input()?.1.payload)?;
        self.emit([change.before(), change.after()].map(|row| Some((row?, None))), out, cx)?;
        Ok(false)
    }
}
