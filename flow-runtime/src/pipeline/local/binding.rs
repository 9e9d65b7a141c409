//! Binding sources, sinks and tables: the options', over the builder's, over the samples.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use flow_core::error::Place;
use flow_core::seam::{Role, StateKind};
use flow_core::spec::Spec;
use flow_core::wording::choices;
use flow_core::{Result, bail};

use super::host::Host;
use super::inlet::{Inlet, InletSource};
use super::paths::{check_grows, check_is_text, check_overlap, is_standard};
use super::topic::Topic;
use crate::connectors::Source;
use crate::connectors::files::{
    Answers, FileSource, Fingerprint, OutputOptions, Roll, Verdict, fingerprint, open_sink,
};
use crate::connectors::random::{self, RandomSource};
use crate::engine::{
    Bell, Destinations, Owner, Plan, SourceBinding, TableBinding, TableSource, dead_letter_schema,
};
use crate::pipeline::app::Connectors;
use crate::pipeline::run_options::{IfUnsure, RunOptions, Usage};

#[derive(Default)]
pub struct Bound {
    pub sources: Vec<SourceBinding>,
    pub destinations: Destinations,
    pub tables: Vec<TableBinding>,
    /// By source computation.
    pub inlets: BTreeMap<String, Arc<Inlet>>,
    /// By stream.
    pub topics: BTreeMap<String, Arc<Topic>>,
    pub writes_to_stdout: bool,
}

pub struct Binding<'a> {
    pub plan: &'a Plan,
    pub spec: &'a Spec,
    pub options: &'a RunOptions,
    pub host: &'a Host,
    pub bell: &'a Bell,
}

type Paths = BTreeMap<String, PathBuf>;

impl Binding<'_> {
    pub fn bind(&self, Connectors { sources, sinks, mut samples }: Connectors) -> Result<Bound> {
        let uses_samples = match self.host {
            Host::CommandLine { .. } => {
                self.options.input.is_empty() && sources.is_empty() && !self.options.finish
            }
            Host::Service(_) => false,
            Host::Test(_) => true,
        };
        if !uses_samples {
            samples.clear();
        }
        let (mut tables, samples): (Paths, Paths) =
            samples.into_iter().partition(|(name, _)| name.starts_with('/'));
        for (name, path) in &self.options.table {
            tables.insert(format!("/{}", name.trim_start_matches('/')), path.clone());
        }
        let files = self.input_files(&samples)?;

        let mut bound = Bound::default();
        bound.destinations.sinks = sinks;
        let outputs = self.output_files(&bound.destinations)?;
        let written = Vec::from_iter(outputs.values().chain(&self.options.dead_letter));
        let read = files.values().flatten().chain(tables.values());
        for path in read.clone().chain(written.iter().copied()) {
            check_is_text(path)?;
        }
        for path in written.iter().filter(|_| self.options.follow) {
            check_grows(path)?;
        }
        check_overlap(read.chain(&self.options.config), &written)?;
        bound.writes_to_stdout = written.iter().any(|path| is_standard(path));
        self.bind_outputs(&outputs, &mut bound)?;

        let mut given = BTreeMap::new();
        for (name, source) in sources {
            given.insert(self.plan.source(&name)?.spec.id.clone(), source);
        }
        for (id, paths) in files {
            given.insert(id, Box::new(FileSource::new(paths, uses_samples, self.answers())));
        }
        self.bind_sources(given, &mut bound)?;
        bound.tables = self.bind_tables(&tables)?;
        Ok(bound)
    }

    fn usage(&self, option: &str, problem: impl std::fmt::Display) -> flow_core::Error {
        Usage(format!("{}: {problem}", self.host.option(option))).into()
    }

    fn answers(&self) -> Answers {
        let given = self.options.if_unsure.map(|answer| match answer {
            IfUnsure::New => Verdict::New,
            IfUnsure::Same => Verdict::Same,
        });
        let (new, same) = match self.host {
            Host::Service(_) => ("`if_unsure(IfUnsure::New)`", "`if_unsure(IfUnsure::Same)`"),
            _ => ("`--if-unsure new`", "`--if-unsure same`"),
        };
        Answers { given, new, same }
    }

    /// By source computation.
    fn input_files(&self, samples: &Paths) -> Result<BTreeMap<String, Vec<PathBuf>>> {
        let mut files = BTreeMap::<_, Vec<_>>::new();
        for (name, path) in samples {
            tracing::info!(
                "reading the sample {}; pass --input {name}=PATH for your own data",
                path.display()
            );
            files.entry(self.plan.source(name)?.spec.id.clone()).or_default().push(path.clone());
        }
        for (name, paths) in &self.options.input {
            let node = self.plan.source(name).map_err(|error| self.usage("input", error))?;
            files.entry(node.spec.id.clone()).or_default().extend(paths.iter().cloned());
        }
        if files.values().flatten().filter(|path| is_standard(path)).count() > 1 {
            return Err(self.usage("input", "only one input can be `-`"));
        }
        Ok(files)
    }

    fn streams(&self) -> impl Iterator<Item = &String> {
        self.spec.computations.values().flat_map(|computation| &computation.outputs)
    }

    /// By stream.
    fn output_files(&self, given: &Destinations) -> Result<Paths> {
        let mut outputs = self.options.output.clone();
        let mut named = outputs.keys().chain(given.sinks.keys());
        if let Some(stream) = named.find(|stream| self.spec.producer(stream).is_none()) {
            let choices = choices(stream, self.streams().map(String::as_str));
            return Err(self.usage("output", format!("there is no stream `{stream}`; {choices}")));
        }
        if let Host::CommandLine { .. } = self.host {
            let cluster_sinks =
                || self.spec.computations.values().flat_map(|computation| &computation.sinks);
            for stream in self.streams().filter(|stream| !given.sinks.contains_key(*stream)) {
                let leaves = cluster_sinks().any(|sink| sink.inputs.contains(stream))
                    || self.spec.consumers(stream).next().is_none();
                if leaves {
                    outputs.entry(stream.clone()).or_insert_with(|| "-".into());
                }
            }
        }
        Ok(outputs)
    }

    fn bind_outputs(&self, files: &Paths, bound: &mut Bound) -> Result {
        let roll = Roll {
            size: self.options.roll_size.map_or(Roll::default().size, |size| size.0),
            age: self.options.roll_age.unwrap_or(Roll::default().age),
        };
        let options = OutputOptions { escape_formulas: self.options.escape_formulas, roll };
        let open = |path: &Path, schema| open_sink(path, schema, options);
        for (stream, path) in files {
            bound
                .destinations
                .sinks
                .insert(stream.clone(), open(path, &self.spec.streams[stream])?);
        }
        let letters = dead_letter_schema();
        if let Some(path) = &self.options.dead_letter {
            bound.destinations.dead_letters = Some(open(path, &letters)?);
        }
        if let Host::Service(_) = self.host {
            for stream in self.streams() {
                let topic = Arc::new(Topic::new(self.bell.waker()));
                bound.destinations.taps.insert(stream.clone(), topic.clone());
                bound.topics.insert(stream.clone(), topic);
            }
        }
        Ok(())
    }

    /// `given` has the sources that replace the spec's, by computation.
    fn bind_sources(
        &self,
        mut given: BTreeMap<String, Box<dyn Source>>,
        bound: &mut Bound,
    ) -> Result {
        for (index, node) in
            self.plan.nodes.iter().enumerate().filter(|(_, node)| node.spec.is_source())
        {
            let name = node.source_name();
            let id = &node.spec.id;
            let is_random =
                node.spec.sources.iter().all(|source| source.class_name == random::CLASS);
            let mut source = given.remove(id);
            if source.is_none() && !is_random && matches!(self.host, Host::Service(_)) {
                let inlet = bound.inlets.entry(id.clone()).or_default();
                source = Some(Box::new(InletSource::new(Arc::clone(inlet))));
            }
            // Finishing needs no more input.
            if source.is_none() && !is_random && self.options.finish {
                source = Some(Box::new(FileSource::new(Vec::new(), false, self.answers())));
            }
            let mut streams = node.contract.streams_in(Role::Source).map(|(stream, _)| stream);
            if let Some(source) = source {
                let binding =
                    |stream| SourceBinding { name: name.to_owned(), node: index, stream, source };
                bound.sources.extend(streams.next().map(binding));
                continue;
            }
            for (stream, connector) in streams.zip(&node.spec.sources) {
                match connector.class_name.as_str() {
                    random::CLASS => {}
                    "" => bail!("nothing feeds `{name}`; pass --input {name}=PATH"),
                    class => bail!(
                        "`{id}` reads a {class}, which only a cluster has; pass --input {name}=PATH to run here"
                    ),
                }
                let source = RandomSource::new(&connector.parameters)
                    .at(|| format!("{}/source_streams/{}", node.spec.path(), connector.id))?;
                let name = format!("{name}/{}", connector.id);
                bound.sources.push(SourceBinding {
                    name,
                    node: index,
                    stream,
                    source: Box::new(source),
                });
            }
        }
        Ok(())
    }

    /// `files` are by state, each name with its `/`. A joined table that nothing fills is refused.
    fn bind_tables(&self, files: &Paths) -> Result<Vec<TableBinding>> {
        let option = self.host.option("table");
        let mut tables = Vec::new();
        let mut names = Vec::new();
        for (index, node) in self.plan.nodes.iter().enumerate() {
            for (state, (spec, table)) in node.spec.states.iter().zip(&node.tables).enumerate() {
                if spec.kind == StateKind::Internal || matches!(table.owner, Owner::Node(..)) {
                    continue;
                }
                let name = format!("/{}", spec.name.trim_start_matches('/'));
                match files.get(&name) {
                    Some(_) if table.columns.is_none() => {
                        bail!(
                            "`{name}` holds protobuf, and {option} loads rows; write it from a computation"
                        )
                    }
                    Some(path) => {
                        let source = Box::new(FileTable {
                            path: path.clone(),
                            seen: None,
                            answers: self.answers(),
                        });
                        tables.push(TableBinding { node: index, state, source });
                    }
                    None if table.owner == Owner::Outside => {
                        let fix = match self.host {
                            Host::CommandLine { .. } => format!("pass --table {name}=PATH"),
                            Host::Service(_) => format!("use {option}"),
                            Host::Test(_) => "use `App::sample`".to_owned(),
                        };
                        bail!("nothing fills `{name}`, which `{}` joins; {fix}", node.spec.id)
                    }
                    None => {}
                }
                names.push(name);
            }
        }
        if let Some(name) = files.keys().find(|name| !names.contains(name)) {
            let choices = choices(name, names.iter().map(String::as_str));
            bail!("{option}: there is no external or joined state `{name}`; {choices}");
        }
        Ok(tables)
    }
}

/// A table in a file, or in a folder of them.
struct FileTable {
    path: PathBuf,
    seen: Option<Fingerprint>,
    answers: Answers,
}

impl TableSource for FileTable {
    fn rows(&self) -> Box<dyn Source> {
        Box::new(FileSource::new(vec![self.path.clone()], false, self.answers.clone()))
    }

    fn has_changed(&mut self) -> bool {
        let now = fingerprint(&self.path);
        let has_changed = now.is_some() && now != self.seen;
        if has_changed {
            self.seen = now;
        }
        has_changed
    }
}
