//! The columns that waiting rows have, so that they outlive a change of their type.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::Head;
use crate::operators::names::{JOIN, ORDER};
use crate::operators::shape::first_item;
use crate::schema::{Column, Projection, Schema, Type};
use crate::seam::{Contract, Role};
use crate::{Result, bail, yson};

/// Each input's id, with the name and the type of each column.
#[derive(Serialize, Deserialize)]
struct Described(Vec<(String, Vec<(String, String)>)>);

/// A [`Described`] as a key's state has it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
pub(in crate::operators) enum Description {
    /// Its place among those that the host keeps. The text is longer than most rows.
    Number(usize),
    Text(String),
}

impl Default for Description {
    fn default() -> Self {
        Self::Text(String::new())
    }
}

impl Description {
    /// `kept` are the host's.
    #[inline]
    pub fn text<'a>(&'a self, kept: &'a [String]) -> Result<&'a str> {
        match self {
            Self::Number(number) => {
                Ok(kept.get(*number).ok_or("the columns of its waiting rows are not known")?)
            }
            Self::Text(text) => Ok(text),
        }
    }
}

/// What says which columns the rows have that wait in a state; `None` if no rows wait in that one.
pub fn describe_inputs(contract: &Contract, state: &str) -> Result<Option<String>> {
    [JOIN, ORDER].contains(&state).then(|| Ok(Columns::of(contract)?.text)).transpose()
}

/// The root of such a state for a reader that lacks the descriptions which its host has `kept`.
pub fn with_own_description<'r>(root: &'r [u8], kept: &[String]) -> Result<Cow<'r, [u8]>> {
    if kept.is_empty() {
        return Ok(root.into());
    }
    let stored = first_item(root)?;
    let mut head: Head = yson::from_slice(stored)?;
    head.columns = Description::Text(head.columns.text(kept)?.to_owned());
    let (bracket, items) = root.split_at(1);
    Ok([bracket, &yson::to_binary(&head)?, &items[stored.len()..]].concat().into())
}

/// The inputs of a job. A waiting row names its stream by its place among them.
pub(super) struct Columns {
    /// Their [`Described`], as JSON.
    pub text: String,
    inputs: Vec<InputColumns>,
}

struct InputColumns {
    id: String,
    /// Its index in the contract.
    stream: u32,
    schema: Schema,
}

/// How the rows of one stored input become those of the present one.
pub(super) struct Conversion {
    pub place: usize,
    pub projection: Projection,
}

/// Each input that a state's `text` describes, with columns of no particular type.
pub(super) fn untyped_inputs(text: &str) -> Result<Vec<(String, Schema)>> {
    let inputs = serde_json::from_str::<Described>(text)?.0.into_iter();
    Ok(inputs.map(|(id, columns)| (id, untyped(columns))).collect())
}

fn untyped(columns: Vec<(String, String)>) -> Schema {
    columns.into_iter().map(|(name, _)| Column::new(name, Type::Any)).collect()
}

impl Columns {
    pub fn of(contract: &Contract) -> Result<Self> {
        let inputs = Vec::from_iter(contract.streams_in(Role::Input).map(|(index, input)| {
            let schema = input.schema.clone().unwrap_or_default();
            InputColumns { id: input.id.clone(), stream: index as u32, schema }
        }));
        let described = inputs.iter().map(|input| {
            let columns = input.schema.columns.iter();
            let columns = columns.map(|column| (column.name.clone(), column.ty.to_string()));
            (input.id.clone(), columns.collect())
        });
        Ok(Self { text: serde_json::to_string(&Described(described.collect()))?, inputs })
    }

    pub fn description(&self, kept: &[String]) -> Description {
        match kept.iter().rposition(|text| *text == self.text) {
            Some(number) => Description::Number(number),
            None => Description::Text(self.text.clone()),
        }
    }

    pub fn place_of(&self, stream: u32) -> Result<usize> {
        let place = self.inputs.iter().position(|input| input.stream == stream);
        Ok(place.ok_or("the stream is not an input")?)
    }

    pub fn stream_at(&self, place: usize) -> Result<u32> {
        Ok(self.inputs.get(place).ok_or("a waiting row is of no input")?.stream)
    }

    /// By place among the `stored` inputs. An error if rows would be misread.
    pub fn conversions_from(&self, stored: &str) -> Result<Vec<Conversion>> {
        const FIX: &str =
            "change the code back, or give the computation a new id to start it empty";
        let mut conversions = Vec::new();
        for (id, old) in serde_json::from_str::<Described>(stored)?.0 {
            let Some(place) = self.inputs.iter().position(|input| input.id == id) else {
                bail!(
                    "rows of `{id}` may wait in its state, but that is no longer an input; {FIX}"
                );
            };
            let schema = &self.inputs[place].schema;
            for Column { name, ty, .. } in &schema.columns {
                match old.iter().find(|(stored, _)| stored == name) {
                    Some((_, was))
                        if [ty, ty.required()].iter().any(|ty| *was == ty.to_string()) => {}
                    None if ty.is_optional() => {}
                    Some((_, was)) => bail!(
                        "waiting rows of `{id}` have `{name}` as {was}, but the code has it as {ty}; {FIX}"
                    ),
                    None => bail!(
                        "waiting rows of `{id}` have no `{name}`; make it an `Option`, or give it `#[column(default)]`"
                    ),
                }
            }
            conversions
                .push(Conversion { place, projection: Projection::new(&untyped(old), schema) });
        }
        Ok(conversions)
    }
}
