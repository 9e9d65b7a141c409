//! What `check` says of a pipeline on its way from one machine to a cluster.

use std::path::Path;

use flow_core::definition::{Definition, Registry, StateFormat, TableRole};
use flow_core::spec::Spec;
use flow_core::wording::list;

use crate::pipeline::RunOptions;

/// The features in use that run on a cluster, each with its limit there.
pub fn features(spec: &Spec, registry: &Registry) -> Vec<String> {
    let code = spec.computations.keys().filter_map(|id| registry.computations.get(id.as_str()));
    let line = |feature: &str, limit: &str, is_used_by: fn(&Definition) -> bool| {
        let users =
            Vec::from_iter(code.clone().filter(|code| is_used_by(code)).map(|code| code.id));
        (!users.is_empty()).then(|| format!("{feature} run on a cluster{limit}: {}", list(users)))
    };
    let lines = [
        line(
            "windows, joins and other operators of time",
            ", where a key's state is at most 16 MiB",
            |code| code.time_operator.is_some() && code.tables.role == TableRole::Handler,
        ),
        line(
            "tables",
            ", from a queue of upserts and deletes, but with no truncation and no change of a primary key",
            |code| code.tables.role != TableRole::Handler && code.tables.role != TableRole::Keyer,
        ),
        line("collections", ", where each key's is one value of at most 16 MiB", |code| {
            code.states.iter().any(|state| matches!(state.format, StateFormat::Collection))
        }),
    ];
    lines.into_iter().flatten().collect()
}

/// The options of a run here that a cluster has nothing for, each with what takes its place.
pub fn local_only(options: &RunOptions) -> Vec<String> {
    let mut lines = Vec::new();
    let mut add = |what: String, instead: &str| {
        lines.push(format!("{what} does not run on a cluster; {instead}"))
    };

    for (name, paths) in &options.input {
        if let Some(kind) = paths.iter().find_map(|path| local_kind(path)) {
            add(
                format!("the input `{name}`, from {kind},"),
                "there the config's queue or topic is read",
            );
        }
    }
    for (name, kind) in
        options.output.iter().filter_map(|(name, path)| Some((name, local_kind(path)?)))
    {
        add(format!("the output `{name}`, to {kind},"), "there the config's sinks are written");
    }
    for name in options.table.keys() {
        add(
            format!("the loading of `{name}` by --table"),
            "there its rows are in the config's table",
        );
    }
    let others = [
        (
            options.dead_letter.is_some(),
            "--dead-letter",
            "there a failing message is retried for ever, unless a retry policy says otherwise",
        ),
        (options.replica.is_some(), "--replica", "there the state is in the cluster's tables"),
        (
            !options.cut_over.is_empty(),
            "--cut-over",
            "read the history here, and then use `hand-over`",
        ),
        (options.zone.is_some(), "--zone", "there a time with no offset is in UTC"),
    ];
    for (_, option, instead) in others.into_iter().filter(|(is_given, ..)| *is_given) {
        add(option.to_owned(), instead);
    }
    lines
}

/// `None` for a connector that a cluster has too. It quotes nothing, as a URL may hold a password.
fn local_kind(path: &Path) -> Option<&'static str> {
    let text = path.to_string_lossy().to_lowercase();
    Some(match text.split_once("://").map_or("", |(scheme, _)| scheme) {
        "kafka" if text.contains("registry=") => "a schema registry",
        "kafka" | "yt" | "yt+https" => return None,
        "postgres" | "postgresql" => "PostgreSQL",
        "s3" => "S3",
        "delta" | "delta+s3" => "a Delta table",
        "http" | "https" => "HTTP",
        _ => "files",
    })
}
