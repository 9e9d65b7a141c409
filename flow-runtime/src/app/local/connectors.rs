//! Binding sources, sinks and tables: the command line's, over the builder's, over the samples.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use flow_core::Result;
use flow_core::spec::Spec;
use flow_core::wording::choices;

use crate::app::cli::{RunOptions, Usage};
use crate::connectors::files::{FileSource, open_sink};
use crate::connectors::{Sink, Source};
use crate::engine::{Plan, dead_letter_schema};

/// What the builder was given.
#[derive(Default)]
pub struct Connectors {
    pub sources: Vec<(String, Box<dyn Source>)>,
    pub sinks: BTreeMap<String, Box<dyn Sink>>,
    pub samples: BTreeMap<String, PathBuf>,
}

pub struct Bound {
    /// By computation.
    pub sources: BTreeMap<String, Box<dyn Source>>,
    pub sinks: BTreeMap<String, Box<dyn Sink>>,
    pub dead_letters: Option<Box<dyn Sink>>,
    pub tables: BTreeMap<String, PathBuf>,
    pub writes_to_stdout: bool,
}

fn is_standard(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// The path with links resolved, as far as it exists.
fn real(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_default();
    let resolved = path
        .ancestors()
        .find_map(|above| Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?)));
    resolved.unwrap_or(path)
}

/// Any unknown extension means JSON Lines, which nobody means by these.
fn check_is_text(path: &Path) -> Result<(), Usage> {
    const BINARY: [&str; 10] =
        ["xlsx", "xls", "ods", "parquet", "avro", "gz", "bz2", "xz", "zst", "zip"];
    let extension = path.extension().unwrap_or_default();
    match BINARY
        .iter()
        .find(|binary| extension.eq_ignore_ascii_case(binary))
        .filter(|_| !path.is_dir())
    {
        Some(binary) => Err(Usage(format!(
            "{}: .{binary} files are neither read nor written; use plain .csv, .tsv, .jsonl, .yson or .txt",
            path.display()
        ))),
        None => Ok(()),
    }
}

/// Refuses an output that would be written twice, or be read back as input.
fn check_overlap<'p>(
    inputs: impl Iterator<Item = &'p PathBuf> + Clone,
    outputs: &[&PathBuf],
) -> Result<(), Usage> {
    let is_file = |path: &Path| {
        !is_standard(path) && path.metadata().map_or(true, |metadata| metadata.is_file())
    };
    let is_same =
        |a: &Path, b: &Path| real(a) == real(b) || same_file::is_same_file(a, b).unwrap_or(false);
    for (index, output) in outputs.iter().enumerate().filter(|(_, output)| is_file(output)) {
        if outputs[..index].iter().any(|other| is_same(other, output)) {
            return Err(Usage(format!(
                "{} is named for two outputs; give each its own file",
                output.display()
            )));
        }
        if let Some(input) = inputs.clone().find(|input| {
            !is_standard(input) && (is_same(input, output) || real(output).starts_with(real(input)))
        }) {
            return Err(Usage(format!(
                "the output {} is, or is inside, the input {}; write it elsewhere",
                output.display(),
                input.display()
            )));
        }
    }
    Ok(())
}

impl Connectors {
    pub fn sample_tables(&self) -> BTreeMap<String, PathBuf> {
        self.samples.clone().into_iter().filter(|(name, _)| name.starts_with('/')).collect()
    }

    pub fn bind(self, plan: &Plan, spec: &Spec, options: &RunOptions) -> Result<Bound> {
        let uses_samples = options.input.is_empty() && self.sources.is_empty();
        let mut tables = if uses_samples { self.sample_tables() } else { BTreeMap::new() };
        tables.extend(
            options
                .table
                .iter()
                .map(|(name, path)| (format!("/{}", name.trim_start_matches('/')), path.clone())),
        );
        let (mut sources, mut files) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
        for (name, source) in self.sources {
            sources.insert(plan.source(&name)?.spec.id.clone(), source);
        }
        for (name, path) in
            self.samples.iter().filter(|(name, _)| uses_samples && !name.starts_with('/'))
        {
            tracing::info!(
                "reading the sample {}; pass --input {name}=PATH for your own data",
                path.display()
            );
            files.entry(&plan.source(name)?.spec.id).or_default().push(path.clone());
        }
        for (name, paths) in &options.input {
            files
                .entry(
                    &plan.source(name).map_err(|error| Usage(format!("--input: {error}")))?.spec.id,
                )
                .or_default()
                .extend(paths.iter().cloned());
        }
        if files.values().flatten().filter(|path| is_standard(path)).count() > 1 {
            return Err(Usage("--input: only one input can be `-`".into()).into());
        }

        let (mut sinks, mut outputs) = (self.sinks, options.output.clone());
        let written = || spec.computations.values().flat_map(|computation| &computation.outputs);
        if let Some(stream) =
            outputs.keys().chain(sinks.keys()).find(|stream| spec.producer(stream).is_none())
        {
            return Err(Usage(format!(
                "--output: there is no stream `{stream}`; {}",
                choices(stream, written().map(String::as_str))
            ))
            .into());
        }
        let has_cluster_sink = |stream: &String| {
            spec.computations
                .values()
                .flat_map(|computation| &computation.sinks)
                .any(|sink| sink.inputs.contains(stream))
        };
        for stream in written().filter(|stream| {
            !sinks.contains_key(*stream)
                && (has_cluster_sink(stream) || spec.consumers(stream).next().is_none())
        }) {
            outputs.entry(stream.clone()).or_insert_with(|| "-".into());
        }
        let paths = Vec::from_iter(outputs.values().chain(&options.dead_letter));
        let inputs = files.values().flatten().chain(tables.values());
        inputs.clone().chain(paths.iter().copied()).try_for_each(|path| check_is_text(path))?;
        check_overlap(inputs.chain(&options.config), &paths)?;
        let open = |path: &Path, schema| {
            open_sink(path, schema, options.data_dir.is_some(), options.escape_formulas)
        };
        for (stream, path) in &outputs {
            sinks.insert(stream.clone(), open(path, &spec.streams[stream])?);
        }
        for (id, paths) in files {
            sources
                .insert(id.clone(), Box::new(FileSource::new(paths, options.follow, uses_samples)));
        }
        let letters = dead_letter_schema();
        let dead_letters =
            options.dead_letter.as_deref().map(|path| open(path, &letters)).transpose()?;
        Ok(Bound {
            sources,
            sinks,
            dead_letters,
            tables,
            writes_to_stdout: paths.iter().any(|path| is_standard(path)),
        })
    }
}
