//! The computations, messages and resources of one application.

use std::collections::{BTreeMap, BTreeSet};

use super::tables::{self, TableRole, table_of_edits};
use super::{ComponentDefinition, Definition, ResourceDefinition};
use crate::record::RecordType;
use crate::wording::choices;

/// What an attribute leaves in the binary, for [`Registry::scan`] to find.
pub enum Registration {
    /// From `#[flow_computation]`.
    Computation(&'static Definition),
    /// From `#[flow_message]`.
    Message(&'static RecordType),
    /// From `#[flow_resource]`.
    Resource(&'static ResourceDefinition),
    /// From `#[flow_component]` and `#[flow_config]`.
    Component(&'static ComponentDefinition),
}

inventory::collect!(Registration);

/// A computation with no code, which the builder declares.
#[derive(Clone, Debug)]
pub struct Passthrough {
    /// Its id.
    pub id: String,
    /// The stream that it reads; `None` for the reader of a source.
    pub from: Option<String>,
    /// The stream that it writes.
    pub to: String,
    /// The columns that it groups by.
    pub key: Vec<String>,
}

/// Everything that the code declares, in an order that does not depend on the linker.
#[derive(Clone, Default)]
pub struct Registry {
    /// By id.
    pub computations: BTreeMap<&'static str, &'static Definition>,
    /// The type that claims each stream.
    pub streams: BTreeMap<&'static str, &'static RecordType>,
    /// By class.
    pub resources: BTreeMap<&'static str, &'static ResourceDefinition>,
    /// By location.
    pub components: BTreeMap<&'static str, &'static ComponentDefinition>,
    /// In the builder's order.
    pub passthroughs: Vec<Passthrough>,
    /// Names that were declared twice. They stop start-up.
    pub conflicts: Vec<String>,
}

impl Registry {
    /// Everything that attributes registered in this binary.
    pub fn scan() -> Self {
        let mut registry = Self::default();
        for registration in inventory::iter::<Registration>() {
            registry.add(registration);
        }
        registry.conflicts.sort();
        registry
    }

    /// Adds a declaration, and those that it refers to. Adding the same one again does nothing.
    pub fn add(&mut self, registration: &Registration) {
        match *registration {
            Registration::Computation(declared) => {
                for (_, record) in declared.input_streams().chain(declared.output_streams()) {
                    self.add(&Registration::Message(record));
                }
                for (_, resource) in declared.resources {
                    self.add(&Registration::Resource(resource));
                }
                for new in tables::with_keyers(declared) {
                    self.add_computation(new);
                }
                self.add_input_tables();
            }
            Registration::Message(new) => {
                for stream in new.streams {
                    let old = *self.streams.entry(stream).or_insert(new);
                    self.expect_same("stream", stream, old.location, new.location);
                }
            }
            Registration::Component(new) => {
                self.components.insert(new.location, new);
            }
            Registration::Resource(new) => {
                let old = *self.resources.entry(new.class).or_insert(new);
                self.expect_same("resource class", new.class, old.location, new.location);
            }
        }
    }

    fn add_computation(&mut self, new: &'static Definition) {
        let old = *self.computations.entry(new.id).or_insert(new);
        self.expect_same("computation id", new.id, old.location, new.location);
    }

    /// Sees to it that each table in use has its rows kept, unless a table operator writes it.
    fn add_input_tables(&mut self) {
        self.computations.retain(|_, code| code.tables.role != TableRole::Input);
        let mut inputs = BTreeMap::new();
        for code in self.computations.values() {
            let is_unwritten = |(stream, _): &(&str, _)| {
                !self
                    .computations
                    .values()
                    .any(|other| other.output_streams().any(|(id, _)| id == *stream))
            };
            let is_handler =
                !code.tables.role.writes_changes() && code.tables.role != TableRole::Keyer;
            let edited = code.output_streams().filter(|_| is_handler);
            let edited = edited.map(|(stream, record)| (table_of_edits(stream), record));
            let used = code.input_streams().filter(is_unwritten).chain(edited);
            inputs.extend(used.filter(|(_, record)| record.is_table()));
        }
        for (table, record) in inputs {
            self.add_computation(tables::input_table(table, record));
        }
    }

    fn expect_same(&mut self, what: &str, name: &str, a: &str, b: &str) {
        let conflict = || {
            format!(
                "the {what} `{name}` is declared twice, at {} and at {}; rename one",
                a.min(b),
                a.max(b)
            )
        };
        if a != b && !self.conflicts.contains(&conflict()) {
            self.conflicts.push(conflict());
        }
    }

    /// The type whose columns a stream has: the one that claims it, or else one that uses it.
    pub fn record_of(&self, stream: &str) -> Option<&'static RecordType> {
        let input_table = self.computations.get(tables::input_id(table_of_edits(stream)).as_str());
        if let Some(edits) =
            input_table.and_then(|code| code.inputs.first()).filter(|input| input.reads(stream))
        {
            return Some(edits.record);
        }
        let writers =
            self.computations.values().flat_map(|computation| computation.output_streams());
        let readers =
            self.computations.values().flat_map(|computation| computation.input_streams());
        let mut users =
            writers.chain(readers).filter(|(id, record)| *id == stream && record.fields.is_some());
        self.streams.get(stream).copied().or_else(|| users.next().map(|(_, record)| record))
    }

    /// The version of the package that declares the computations; of each, if they differ.
    pub fn version(&self) -> Option<String> {
        let versions =
            BTreeSet::from_iter(self.computations.values().filter_map(|code| code.version));
        (!versions.is_empty()).then(|| Vec::from_iter(versions).join(", "))
    }

    /// Why `id` is not here, and what to do.
    pub fn unknown_computation(&self, id: &str) -> String {
        format!(
            "this binary has no computation `{id}`; {} (one in another crate is found only if that \
             crate is linked: add `use that_crate as _;`)",
            choices(id, self.computations.keys().copied())
        )
    }
}
