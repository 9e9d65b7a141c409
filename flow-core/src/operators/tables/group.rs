//! One result for the rows of each key, kept right as they come and go.
//!
//! The function adds one row to an empty result. That part is then added to the group's aggregates,
//! or taken out of them, so the user writes no way back.

use serde::{Deserialize, Serialize};

use super::Sign;
use super::rows::{Bytes, Shape, emit_change, input_table, never_given, table_of};
use crate::definition::{Instance, StateDefinition};
use crate::function::{Context, Interceptor, Output};
use crate::operators::time_operator::state;
use crate::operators::view::row_json;
use crate::operators::{Pair, Site, StoredKey, TimeOperator, View, names};
use crate::record::{Binding, Record, RecordType};
use crate::table::{Change, Table};
use crate::{Result, yson};

/// A table whose fields outside its primary key are all [`Aggregate`](super::Aggregate)s.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a group's result",
    label = "a group's result is a table that does not borrow",
    note = "make it a `#[flow_message(streams = [..], primary_key = [..])]` with `#[derive(Default)]`"
)]
pub trait GroupResult: Record + Default + 'static {
    /// [`StateDefinition::GROUP`], and then one for each of those fields.
    const STATES: &'static [StateDefinition];

    /// Adds each of those fields to its state, or takes it out.
    fn apply(self, sign: Sign, cx: &Context<'_>) -> Result;

    /// The result of the current key.
    fn read(cx: &Context<'_>) -> Result<Self>;
}

/// What `group` declares.
pub struct Grouping<R> {
    /// The type of its results.
    pub result: GroupType<R>,
    /// Calls the function on the first row of the pair.
    pub add: fn(Pair<'_>, &mut R, &Context<'_>) -> Result,
    /// Tells that function from others.
    pub fingerprint: &'static str,
}

/// What a group needs of its result's type. Naming the trait in one place gives one compile error
/// for a type that is no result.
pub struct GroupType<R> {
    /// Its changes.
    pub record: &'static RecordType,
    /// See [`GroupResult::STATES`].
    pub states: &'static [StateDefinition],
    bind: Bind<R>,
}

type Bind<R> = fn(&Grouping<R>, &Site<'_>) -> Result<Box<dyn Interceptor>>;

impl<R> GroupType<R> {
    /// That of `R`.
    pub const fn of() -> Self
    where
        R: GroupResult,
    {
        Self { record: Change::<R>::TYPE, states: R::STATES, bind: Grouper::bind }
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Head {
    shape: u32,
    rows: u64,
    /// The result that was last emitted.
    emitted: Option<Bytes>,
}

impl StateDefinition {
    /// The first state of a group.
    pub const GROUP: Self = Self::of::<Head>(names::GROUP);
}

impl<R> TimeOperator for Grouping<R> {
    fn describe(&self) -> String {
        "group".to_owned()
    }

    fn view(&self, _: &Site<'_>, stored: &StoredKey<'_>) -> Result<Option<View>> {
        let table = table_of(self.result.record)?;
        let Head { rows, emitted, .. } = yson::from_slice(stored.value)?;
        let result = emitted.map(|row| row_json(&table.row, &row)).transpose()?;
        Ok(Some(View::Group { rows, result }))
    }

    fn bind(&self, site: &Site<'_>) -> Result<Box<dyn Interceptor>> {
        (self.result.bind)(self, site)
    }
}

struct Grouper<R> {
    add: fn(Pair<'_>, &mut R, &Context<'_>) -> Result,
    rows: Table,
    result: Table,
    binding: Binding,
    shape: Shape,
}

impl<R: GroupResult> Grouper<R> {
    fn bind(grouping: &Grouping<R>, site: &Site<'_>) -> Result<Box<dyn Interceptor>> {
        let (rows, _) = input_table(site, 0)?;
        let result = table_of(R::TYPE)?;
        Ok(Box::new(Self {
            add: grouping.add,
            shape: Shape::of(grouping.fingerprint, [&rows, &result])?,
            binding: Binding::writer(R::TYPE, &result.row)?,
            rows,
            result,
        }))
    }
}

impl<R: GroupResult> Interceptor for Grouper<R> {
    fn before(&self, _: &Instance, _: &mut Output<'_>, cx: &Context<'_>) -> Result<bool> {
        let (_, input) = cx.input()?;
        let mut head = state::<Head>(0, cx)?;
        let head = head.get_or_insert_default();
        self.shape.check(std::mem::replace(&mut head.shape, self.shape.0))?;
        let change = self.rows.read_change(input.payload)?;
        for (row, sign) in [(change.before(), Sign::Remove), (change.after(), Sign::Add)] {
            let Some(row) = row else { continue };
            head.rows = sign.count(head.rows).ok_or_else(never_given)?;
            let mut part = R::default();
            (self.add)(Pair::of_rows((input.stream, row), None), &mut part, cx)?;
            part.apply(sign, cx)?;
        }
        Ok(false)
    }

    /// The changes of a batch have one result, which spares a busy group most of its work.
    fn end_key(&self, out: &mut Output<'_>, cx: &Context<'_>) -> Result {
        let mut state = state::<Head>(0, cx)?;
        let Some(head) = &mut *state else { return Ok(()) };
        let mut row = Vec::new();
        if head.rows > 0 {
            self.binding.encode(&R::read(cx)?, None, &mut row)?;
        }
        let result = (head.rows > 0).then_some(&row[..]);
        emit_change(&self.result, [head.emitted.as_deref(), result], out, cx)?;
        head.emitted = result.map(Bytes::from);
        state.take_if(|head| head.rows == 0);
        Ok(())
    }
}
