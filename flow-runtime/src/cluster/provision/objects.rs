//! All the objects that a pipeline needs, from its code and its config.

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroU32;

use flow_core::Result;
use flow_core::assembly::Pipeline;
use flow_core::definition::{Definition, Registry, StateFormat};
use flow_core::error::Place;
use flow_core::schema::{Column, Schema, Type};
use flow_core::seam::StateKind;
use flow_core::spec::{ComputationSpec, Connector, Spec, StateSpec};
use flow_core::yson::Yson;
use flow_yt::{Clusters, Patience, RichPath};

use super::table::{Layout, Table, Usage, queue_columns};
use super::{fit, inner_tables};

const NO_TYPE: Usage = Usage::Unknown { fix: "give its columns with --schema NAME=FILE" };

pub struct Objects {
    pub cluster_url: String,
    pub node: RichPath,
    pub inner: Vec<Table>,
    /// A table may be here once for each of its uses. It is created for the first.
    pub tables: Vec<Table>,
    pub registrations: Vec<Registration>,
}

#[derive(PartialEq)]
pub struct Registration {
    pub queue: RichPath,
    pub consumer: RichPath,
}

/// How new tables are laid out on the cluster.
pub struct Placement {
    /// Of each queue.
    pub partitions: NonZeroU32,
    pub bundle: Option<String>,
}

impl Objects {
    /// `schemas` has the columns that the user has given, by source or state.
    pub fn of(
        pipeline: &Pipeline,
        registry: &Registry,
        schemas: &BTreeMap<String, Schema>,
    ) -> Result<Self> {
        let Pipeline { document, spec, .. } = pipeline;
        let cluster_url = document.get("cluster_url").and_then(Yson::as_str).unwrap_or_default();
        let node = RichPath::read(document.get("path").unwrap_or(&Yson::Entity)).at(|| "path")?;
        let mut objects = Self {
            cluster_url: cluster_url.to_owned(),
            inner: inner_tables::of_pipeline(&node, pipeline)?,
            node,
            tables: Vec::new(),
            registrations: Vec::new(),
        };

        for computation in spec.computations.values() {
            let code = registry.computations.get(computation.id.as_str()).copied();
            let mut finder = Finder { objects: &mut objects, spec, computation, code, schemas };
            finder.find().at(|| computation.path())?;
        }
        // Whoever writes a table knows all its columns.
        objects.tables.sort_by_key(|table| match table.usage {
            Usage::Stream { is_written } | Usage::Record { is_written, .. } => {
                u8::from(!is_written)
            }
            Usage::System => 0,
            Usage::Unknown { .. } => 2,
        });
        Ok(objects)
    }

    /// A path of the config, as the objects have it.
    pub fn path(&self, value: &Yson) -> Result<RichPath> {
        let mut path = RichPath::read(value)?;
        path.cluster.take_if(|cluster| *cluster == self.cluster_url);
        Ok(path)
    }

    /// `address` stands in for `cluster_url`.
    pub fn connect(&self, address: Option<&str>) -> Result<Clusters> {
        let paths = self.tables.iter().map(|table| &table.at);
        Clusters::connect(&self.cluster_url, address, paths, &Patience::Retrying)
    }

    pub fn place(&mut self, placement: &Placement) {
        for queue in self.tables.iter_mut().filter(|table| table.layout.key.columns.is_empty()) {
            queue.attributes.insert("tablet_count", i64::from(placement.partitions.get()));
        }
        if let Some(bundle) = &placement.bundle {
            for table in self.inner.iter_mut().chain(&mut self.tables) {
                table.attributes.insert("tablet_cell_bundle", bundle.as_str());
            }
        }
    }

    /// Where one table has two uses that it cannot both serve.
    pub fn conflicts(&self) -> Vec<String> {
        let mut conflicts = Vec::new();
        for (index, table) in self.tables.iter().enumerate() {
            let first = self.tables[..index].iter().find(|first| first.at == table.at);
            let Some(first) = first.filter(|first| !matches!(first.usage, Usage::Unknown { .. }))
            else {
                continue;
            };
            conflicts.extend(fit::differences(table, &first.layout).into_iter().map(
                |difference| {
                    format!(
                        "{} is {}, and as {} {difference}",
                        table.at, first.purpose, table.purpose
                    )
                },
            ));
        }
        conflicts
    }
}

/// Finds the objects of one computation.
struct Finder<'a> {
    objects: &'a mut Objects,
    spec: &'a Spec,
    computation: &'a ComputationSpec,
    code: Option<&'static Definition>,
    schemas: &'a BTreeMap<String, Schema>,
}

impl Finder<'_> {
    fn find(&mut self) -> Result {
        let ComputationSpec { sources, sinks, states, .. } = self.computation;
        for source in sources.iter().filter(|source| source.short_class() == "TQueueSource") {
            self.source(source).at(|| format!("source `{}`", source.id))?;
        }
        for sink in sinks {
            self.sink(sink).at(|| format!("sink `{}`", sink.id))?;
        }
        for state in states.iter().filter(|state| state.is_in_a_plain_table()) {
            self.state(state).at(|| format!("state `{}`", state.name))?;
        }
        Ok(())
    }

    fn parameter(&self, connector: &Connector, name: &str) -> Result<RichPath> {
        self.objects.path(
            connector.parameters.get(name).ok_or_else(|| format!("`{name}` is missing; add it"))?,
        )
    }

    fn source(&mut self, source: &Connector) -> Result {
        let ComputationSpec { id, outputs, .. } = self.computation;
        let given = [id, &source.id].into_iter().find_map(|name| self.schemas.get(name));
        let record = self.code.and_then(|code| code.inputs.first()).map(|input| input.record);
        let copied = outputs.first().filter(|_| !self.computation.has_code());
        let (columns, usage) =
            match (copied.and_then(|id| self.spec.streams.get(id)).or(given), record) {
                (Some(schema), _) => (schema.clone(), Usage::Stream { is_written: false }),
                (None, Some(record)) if let Some(schema) = record.schema() => {
                    (schema, Usage::Record { record, is_written: false })
                }
                (None, _) => (Schema::default(), NO_TYPE),
            };

        let queue = self.parameter(source, "queue_path")?;
        let consumer = self.parameter(source, "consumer_path")?;
        let purpose = format!("the queue that `{id}` reads");
        self.objects.tables.extend([
            Table::new(queue.clone(), purpose, queue_layout(columns), usage),
            inner_tables::consumer(consumer.clone(), format!("the consumer of `{id}`"))?,
        ]);
        let registration = Registration { queue, consumer };
        if !self.objects.registrations.contains(&registration) {
            self.objects.registrations.push(registration);
        }
        Ok(())
    }

    fn sink(&mut self, sink: &Connector) -> Result {
        let Some(stream) = sink.inputs.first() else { return Ok(()) };
        let class = sink.short_class();
        if let "TSyncSink" | "TAsyncSink" = class {
            let usage = Usage::Unknown { fix: "create it, since only you know its key" };
            let purpose = format!("the sorted table that takes `{stream}`");
            let at = self.parameter(sink, "table_path")?;
            self.objects.tables.push(Table::new(at, purpose, Layout::default(), usage));
        }
        if let "TSyncQueueSink" | "TAsyncQueueSink" = class {
            let layout = queue_layout(self.written_columns(sink, stream)?);
            let purpose = format!("the queue that takes `{stream}`");
            let at = self.parameter(sink, "queue_path")?;
            self.objects.tables.push(Table::new(
                at,
                purpose,
                layout,
                Usage::Stream { is_written: true },
            ));
        }
        if class == "TAsyncQueueSink" {
            let at = self.parameter(sink, "producer_path")?;
            self.objects
                .tables
                .push(inner_tables::producer(at, format!("the producer of `{stream}`"))?);
        }
        Ok(())
    }

    fn written_columns(&self, sink: &Connector, stream: &str) -> Result<Schema> {
        let mut schema = self.spec.streams.get(stream).cloned().unwrap_or_default();
        if let Some(filter) = sink.parameters.get("column_filter") {
            let kept: Option<Vec<String>> = filter.parse().at(|| "column_filter")?;
            schema
                .columns
                .retain(|column| kept.as_ref().is_none_or(|kept| kept.contains(&column.name)));
        }
        if sink.parameters.get("write_flow_queue_meta").map_or(Ok(false), Yson::parse)? {
            let name = sink.parameters.get("flow_queue_meta_column").and_then(Yson::as_str);
            // A heartbeat is a row with no other column.
            schema.columns.push(Column::new(name.unwrap_or("flow_queue_meta"), Type::Any));
            schema = optional(schema);
        }
        Ok(schema)
    }

    fn state(&mut self, state: &StateSpec) -> Result {
        let is_written = state.kind == StateKind::External;
        let key = state.key_override.as_ref().unwrap_or(&self.computation.key);
        let declared = self.code.and_then(|code| code.state(&state.name, state.kind));
        let (mut values, usage) =
            match (self.schemas.get(&state.name), declared.map(|state| state.format)) {
                (Some(given), _) => (given.plain(), Usage::Stream { is_written }),
                (None, Some(StateFormat::Row(record)))
                    if let Some(schema) = record.field_schema() =>
                {
                    (schema, Usage::Record { record, is_written })
                }
                (None, _) => (Schema::default(), NO_TYPE),
            };
        values.columns.retain(|column| key.column(&column.name).is_none());

        let at = self.objects.path(&state.path.as_deref().unwrap_or_default().into())?;
        let verb = if is_written { "writes" } else { "joins" };
        let purpose = format!("the state `{}` that `{}` {verb}", state.name, self.computation.id);
        // A table refuses a required computed column, and an absent row is one of nulls.
        let layout = Layout { key: optional(key.clone()), values: optional(values) };
        self.objects.tables.push(Table::new(at, purpose, layout, usage));
        Ok(())
    }
}

fn optional(schema: Schema) -> Schema {
    schema.columns.into_iter().map(|column| Column { ty: column.ty.nullable(), ..column }).collect()
}

/// Names with a `$` are the cluster's, and a table has no required `any`.
fn queue_layout(stream: Schema) -> Layout {
    let own = stream.columns.into_iter().filter(|column| !column.name.starts_with('$'));
    let own = own.map(|column| match column.ty {
        Type::Any => Column { ty: Type::Any.nullable(), ..column },
        _ => column,
    });
    Layout { key: Schema::default(), values: own.chain(queue_columns()).collect() }
}

impl fmt::Display for Objects {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "pipeline {} on {}", self.node, self.cluster_url)?;
        let is_first = |&(index, table): &(usize, &Table)| {
            !self.tables[..index].iter().any(|first| first.at == table.at)
        };
        let own = self.tables.iter().enumerate().filter(is_first).map(|(_, table)| table);
        for table in self.inner.iter().chain(own) {
            write!(f, "{table}")?;
        }
        for Registration { queue, consumer } in &self.registrations {
            writeln!(f, "registration of {consumer} for {queue}, vital")?;
        }
        Ok(())
    }
}
