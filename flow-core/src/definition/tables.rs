//! What a computation has to do with tables, and the computations that are added for that.
//!
//! A table that comes from outside, or from a plain handler, is first checked against its stored rows.
//! An input whose messages lack the computation's key gets it from a [`Keyer`]. Both are computations
//! like any other, so a cluster runs them too.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use super::{Definition, Handler, Origin, Reads, StateCodec, StateDefinition, StateFormat, Writes};
use crate::operators::{ComputedKey, InputTable, KeyPart, Keyer};
use crate::record::{Form, RecordType};
use crate::schema::Column;
use crate::spec::Family;
use crate::table::StoredRow;

const EDITS: &str = "-edits";
const INPUT: &str = "-table";

/// What a computation declares of tables and of its key.
#[derive(Clone, Copy)]
pub struct TableUse {
    /// What it is to the tables that it reads.
    pub role: TableRole,
    /// Tells the function of a table operator from others.
    pub fingerprint: &'static str,
    /// For a join whose second side is a table: the first side's columns that hold its primary key.
    pub on: &'static [&'static str],
    /// The columns of its key that are functions of the message.
    pub computed: &'static [ComputedKey],
}

/// What a computation is to the tables that it reads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TableRole {
    /// Any handler, which may take changes. What it emits to a table are upserts.
    Handler,
    /// It makes changes of edits.
    Input,
    /// It gives messages the key of the computation after it.
    Keyer,
    /// `map`.
    Map,
    /// `join = tables`.
    Join,
    /// `group`.
    Group,
    /// `join = lookup`.
    Lookup,
    /// `join = as_of`, of a table.
    AsOf,
}

impl TableRole {
    /// Whether its output is a table's changes.
    pub fn writes_changes(self) -> bool {
        matches!(self, Self::Input | Self::Map | Self::Join | Self::Group)
    }

    /// Whether its results are wrong once it has missed a change.
    pub fn needs_every_change(self) -> bool {
        self != Self::Handler
    }

    /// Whether a message can be late for it. The others give the same results at any watermark.
    pub fn follows_watermarks(self) -> bool {
        matches!(self, Self::Handler | Self::AsOf)
    }
}

impl TableUse {
    /// Of a computation that declares nothing.
    pub const NONE: Self =
        Self { role: TableRole::Handler, fingerprint: "", on: &[], computed: &[] };
}

/// The table that a stream has the edits of.
pub fn table_of_edits(stream: &str) -> &str {
    stream.strip_suffix(EDITS).unwrap_or(stream)
}

/// The stream that the code names, given the one that its computation reads.
pub fn unkeyed<'s>(stream: &'s str, computation: &str) -> &'s str {
    let own = stream.strip_suffix(computation).and_then(|rest| rest.strip_suffix("-for-"));
    own.unwrap_or(stream)
}

pub(super) fn input_id(table: &str) -> String {
    format!("{table}{INPUT}")
}

/// The table whose rows a computation with this id would keep.
pub fn table_of_input(id: &str) -> Option<&str> {
    id.strip_suffix(INPUT)
}

fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

type Built = &'static [&'static Definition];

/// Definitions are constants, so those that are made here are never freed. Each is made once.
fn once(name: String, build: impl FnOnce() -> Vec<Definition>) -> Built {
    static BUILT: Mutex<BTreeMap<String, Built>> = Mutex::new(BTreeMap::new());
    let mut built = BUILT.lock().unwrap_or_else(PoisonError::into_inner);
    built.entry(name).or_insert_with(|| Vec::from_iter(build().into_iter().map(leak)).leak())
}

/// One with no code of the user's, from one stream to another.
fn helper(
    id: String,
    role: TableRole,
    from: (&'static str, &'static RecordType),
    to: (&'static str, RecordType),
) -> Definition {
    let reads = Reads {
        record: from.1,
        named: leak([from.0]),
        handler: Handler::NONE,
        check: |_, _| Ok(()),
    };
    Definition {
        id: id.leak(),
        was: None,
        location: from.1.location,
        version: None,
        family: Family::SwiftMap,
        key: from.1.primary_key,
        has_global_key: !from.1.is_table(),
        inputs: leak([reads]),
        outputs: leak([Writes { record: leak(to.1), named: Some(to.0), from: &[] }]),
        timers: &[],
        visitors: &[],
        states: &[],
        parameters: &[],
        resources: &[],
        components: &[],
        counters: &[],
        awaits: None,
        operator: None,
        time_operator: None,
        tables: TableUse { role, ..TableUse::NONE },
        on_timer: None,
        on_visit: None,
        build: |_| Ok(Box::new(())),
    }
}

/// The computation that keeps the rows of a table which no table operator writes.
pub(super) fn input_table(table: &'static str, record: &'static RecordType) -> &'static Definition {
    const ROWS: StateDefinition = StateDefinition {
        format: StateFormat::Raw,
        slots: |count| StateCodec::<Vec<u8>>::raw().slots(count),
        ..StateDefinition::of::<()>(StoredRow::STATE)
    };
    let build = || {
        let edits =
            (&*format!("{table}{EDITS}").leak(), leak(RecordType { form: Form::Edit, ..*record }));
        let changes = (table, RecordType { form: Form::Change, ..*record });
        vec![Definition {
            family: Family::Transform,
            states: &[ROWS],
            time_operator: Some(&InputTable),
            ..helper(input_id(table), TableRole::Input, edits, changes)
        }]
    };
    once(format!("table {table} {}", record.location), build)[0]
}

/// The computation as it runs, and then its keyers.
pub(super) fn with_keyers(declared: &'static Definition) -> Vec<&'static Definition> {
    let mut records = declared.input_streams().chain(declared.output_streams());
    if declared.tables.computed.is_empty() && !records.any(|(_, record)| record.is_table()) {
        return vec![declared];
    }
    once(format!("computation {} {}", declared.id, declared.location), || lower(declared)).to_vec()
}

fn lower(declared: &'static Definition) -> Vec<Definition> {
    let key = key_of(declared);
    let mut keyers = Vec::<Definition>::new();
    let mut inputs = declared.inputs.to_vec();
    for (side, input) in inputs.iter_mut().enumerate() {
        let Some(keyer) = keyer_of(declared, key, side).map(leak) else { continue };
        let record = leak(RecordType { form: Form::Row, ..*input.record });
        let named = input.streams().iter().map(|&stream| {
            // A table that is joined with itself is read twice.
            let is_second = keyers.iter().any(|earlier| earlier.inputs[0].reads(stream));
            let name = if is_second { format!("{stream}-again") } else { stream.to_owned() };
            let keyed = &*format!("{name}-for-{}", declared.id).leak();
            let to = (keyed, RecordType { form: Form::Keyed(keyer.added), ..*record });
            let id = format!("{name}-to-{}", declared.id);
            let helper = helper(id, TableRole::Keyer, (stream, record), to);
            keyers.push(Definition { time_operator: Some(keyer), ..helper });
            keyed
        });
        input.named = Vec::from_iter(named).leak();
    }

    let keyed = |from: &'static [Origin]| -> &'static [Origin] {
        let origins = from.iter().map(|&origin| match origin {
            Origin::Named(name)
                if let Some(keyer) = keyers.iter().find(|keyer| keyer.inputs[0].reads(name)) =>
            {
                Origin::Named(keyer.outputs[0].stream())
            }
            other => other,
        });
        Vec::from_iter(origins).leak()
    };
    let mut outputs = declared.outputs.to_vec();
    for output in &mut outputs {
        output.from = keyed(output.from);
        if output.record.is_table() && !declared.tables.role.writes_changes() {
            output.record = leak(RecordType { form: Form::Row, ..*output.record });
            output.named = Some(format!("{}{EDITS}", output.stream()).leak());
        }
    }
    let mut timers = declared.timers.to_vec();
    for timer in &mut timers {
        timer.from = keyed(timer.from);
    }
    let own = Definition {
        key,
        inputs: inputs.leak(),
        outputs: outputs.leak(),
        timers: timers.leak(),
        ..*declared
    };
    [own].into_iter().chain(keyers).collect()
}

impl Definition {
    /// For a join with a table, that table's primary key. Its own key has those values under other names.
    pub fn referred_key(&self) -> Option<&'static [&'static str]> {
        referred(self).map(|table| table.primary_key).filter(|key| !key.is_empty())
    }
}

/// The table that a join refers to.
fn referred(declared: &Definition) -> Option<&'static RecordType> {
    let is_join =
        matches!(declared.tables.role, TableRole::Join | TableRole::Lookup | TableRole::AsOf);
    Some(declared.inputs.get(1).filter(|_| is_join)?.record)
}

/// One that reads a table and names no key has the table's.
fn key_of(declared: &'static Definition) -> &'static [&'static str] {
    if let Some(table) = referred(declared) {
        let names = (1..=table.primary_key.len()).map(|place| &*format!("flow_key_{place}").leak());
        return Vec::from_iter(names).leak();
    }
    match declared.inputs.first() {
        Some(first) if declared.key.is_empty() && !declared.has_global_key => {
            first.record.primary_key
        }
        _ => declared.key,
    }
}

/// `None` if the messages of the declared input have the key, and none has two.
fn keyer_of(declared: &'static Definition, key: &[&str], side: usize) -> Option<Keyer> {
    let record = declared.inputs[side].record;
    let row = record.row_schema()?;
    let column = |name: &&str| row.position(name).map(KeyPart::Column);

    if let Some(table) = referred(declared) {
        let own = if side == 0 { declared.tables.on } else { table.primary_key };
        let types =
            table.table()?.key_schema().columns.into_iter().map(|column| column.ty.nullable());
        let added = Vec::from_iter(key.iter().zip(types).map(|(name, ty)| Column::new(*name, ty)));
        return Some(Keyer {
            parts: own.iter().map(column).collect::<Option<_>>()?,
            added: added.leak(),
        });
    }
    let computed = declared.tables.computed;
    let may_move = record.is_table() && !key.iter().all(|name| record.primary_key.contains(name));
    let parts = computed.iter().map(KeyPart::Computed).chain(key.iter().filter_map(column));
    let added = Vec::from_iter(computed.iter().map(|part| Column::new(part.name, (part.ty)())));
    (may_move || !computed.is_empty())
        .then(|| Keyer { parts: parts.collect(), added: added.leak() })
}
