use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use flow_connector_api::AnySource;
use flow_core::seam::StateKind;
use flow_core::wording::choices;
use flow_core::{Result, bail};
use flow_engine::{Owner, TableBinding, TableSource};
use flow_files::{FileInput, Fingerprint, fingerprint};

use super::given::{Binding, Paths};
use super::memory_table::MemoryTable;
use crate::pipeline::local::host::Host;

/// Both are by state, each name with its `/`, and a path wins. A joined table that nothing fills is refused.
pub fn bind(
    binding: &Binding<'_>,
    paths: &Paths,
    in_memory: &BTreeMap<String, MemoryTable>,
) -> Result<Vec<TableBinding>> {
    let option = binding.host.option("table");
    let mut tables = Vec::new();
    let mut names = Vec::new();
    for (index, node) in binding.plan.nodes.iter().enumerate() {
        for (state, (spec, table)) in node.spec.states.iter().zip(&node.tables).enumerate() {
            if spec.kind == StateKind::Internal || matches!(table.owner, Owner::Node(..)) {
                continue;
            }
            let name = format!("/{}", spec.name.trim_start_matches('/'));
            let of_path = paths.get(&name).map(|path| open(binding, path)).transpose()?;
            match of_path.or_else(|| Some(Box::new(in_memory.get(&name)?.clone()))) {
                Some(_) if table.columns.is_none() => {
                    bail!(
                        "`{name}` holds protobuf, and {option} loads rows; write it from a computation"
                    )
                }
                Some(source) => tables.push(TableBinding { node: index, state, source }),
                None if table.owner == Owner::Outside => {
                    let fix = match binding.host {
                        Host::CommandLine { .. } | Host::Check { .. } => {
                            format!("pass --table {name}=PATH")
                        }
                        Host::Service(_) => format!("use {option}"),
                        Host::Test(_) => "use `App::table`, or `App::sample`".to_owned(),
                    };
                    let id = &node.spec.id;
                    binding
                        .host
                        .lacks(format!("nothing fills `{name}`, which `{id}` joins; {fix}"))?;
                }
                None => {}
            }
            names.push(name);
        }
    }
    if let Some(name) = paths.keys().chain(in_memory.keys()).find(|name| !names.contains(name)) {
        let choices = choices(name, names.iter().map(String::as_str));
        bail!("{option}: there is no external or joined state `{name}`; {choices}");
    }
    Ok(tables)
}

fn open(binding: &Binding<'_>, path: &Path) -> Result<Box<dyn TableSource>> {
    let of_url = binding.if_url("table", path, |url| binding.servers().table(url))?;
    Ok(of_url.unwrap_or_else(|| Box::new(FileTable { path: path.into(), seen: None })))
}

/// A table in a file, or in a folder of them.
struct FileTable {
    path: PathBuf,
    seen: Option<Fingerprint>,
}

impl TableSource for FileTable {
    fn rows(&self) -> AnySource {
        FileInput::of(&self.path).into()
    }

    fn has_changed(&mut self) -> bool {
        let now = fingerprint(&self.path);
        let has_changed = now.is_some() && now != self.seen;
        if has_changed {
            self.seen = now;
        }
        has_changed
    }

    fn is_always_watched(&self) -> bool {
        false
    }
}
