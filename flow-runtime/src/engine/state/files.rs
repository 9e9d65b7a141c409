//! `--table`: files whose rows become external or joined state.

use std::collections::{BTreeMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use flow_core::error::Place;
use flow_core::row::{Cell, Cells};
use flow_core::schema::{Projection, Schema};
use flow_core::seam::StateKind;
use flow_core::wording::choices;
use flow_core::{Result, bail};

use crate::connectors::files::FileSource;
use crate::connectors::formats::RowParser;
use crate::connectors::{Progress, Source, SourceBatch};
use crate::engine::plan::{Owner, Plan};
use crate::store::{Changes, Store, Transaction};

/// The stored document that has, by table, the checksum of the rows last loaded into it.
const LOADED: &str = "tables";

pub struct TableFiles(Vec<TableFile>);

struct TableFile {
    path: PathBuf,
    node: usize,
    state: usize,
    /// Each file's real path, length and time when it was last read.
    seen: Vec<(PathBuf, u64, Option<SystemTime>)>,
}

impl TableFiles {
    /// `given` has each state's name and file. A joined table that nothing fills is refused.
    pub fn new(plan: &Plan, given: &BTreeMap<String, PathBuf>) -> Result<Self> {
        let (mut files, mut names) = (Vec::new(), Vec::new());
        for (index, node) in plan.nodes.iter().enumerate() {
            for (state, (spec, table)) in node.spec.states.iter().zip(&node.tables).enumerate() {
                if spec.kind == StateKind::Internal || matches!(table.owner, Owner::Node(..)) {
                    continue;
                }
                names.push(spec.name.as_str());
                match given.get(&spec.name).or(given.get(spec.name.trim_start_matches('/'))) {
                    Some(_) if table.columns.is_none() => bail!(
                        "`{}` holds protobuf, and --table loads rows; write it from a computation",
                        spec.name
                    ),
                    Some(path) => files.push(TableFile {
                        path: path.clone(),
                        node: index,
                        state,
                        seen: Vec::new(),
                    }),
                    None if table.owner == Owner::File => bail!(
                        "nothing fills `{0}`, which `{1}` joins; pass --table {0}=PATH, or in a test use `App::sample`",
                        spec.name,
                        node.spec.id
                    ),
                    None => {}
                }
            }
        }
        match given.keys().find(|name| {
            !names.iter().any(|known| known.trim_start_matches('/') == name.trim_start_matches('/'))
        }) {
            Some(name) => bail!(
                "--table: there is no external or joined state `{name}`; {}",
                choices(name, names)
            ),
            None => Ok(Self(files)),
        }
    }

    /// Replaces each joined table. An external one takes a file's rows once, over what it has.
    pub fn load(&mut self, plan: &Plan, store: &Store) -> Result {
        let mut loaded: BTreeMap<String, u32> = store.snapshot()?.document(LOADED)?;
        for file in &mut self.0 {
            let table = &plan.nodes[file.node].tables[file.state];
            file.seen = look_at(&file.path);
            if table.owner == Owner::File {
                store.commit(|transaction| file.write(plan, transaction))?;
                continue;
            }
            let mut checksum = crc32fast::Hasher::new();
            file.read(plan, |key, value| {
                checksum.update(&[key, value.unwrap_or_default()].concat());
                Ok(())
            })?;
            let checksum = checksum.finalize();
            if loaded.insert(table.name.clone(), checksum) != Some(checksum) {
                store.commit(|transaction| {
                    file.write(plan, transaction)
                        .and_then(|()| transaction.put_document(LOADED, &loaded))
                })?;
            }
        }
        Ok(())
    }

    /// Whether the file of a joined table is no longer what was loaded.
    pub fn have_changed(&self, plan: &Plan) -> bool {
        self.0.iter().any(|file| file.has_changed(plan))
    }

    /// A file that cannot be read may be half written, so its table keeps the old rows.
    pub fn reload(&mut self, plan: &Plan, store: &Store) -> Result {
        for file in self.0.iter_mut().filter(|file| file.has_changed(plan)) {
            file.seen = look_at(&file.path);
            match file.read(plan, |_, _| Ok(())) {
                Ok(_) => store.commit(|transaction| file.write(plan, transaction))?,
                Err(error) => tracing::warn!("the table keeps its old rows: {error}"),
            }
        }
        Ok(())
    }
}

fn look_at(path: &Path) -> Vec<(PathBuf, u64, Option<SystemTime>)> {
    let files = FileSource::new(vec![path.to_owned()], true, false).list().unwrap_or_default();
    let look = |file: &PathBuf| {
        Some((
            file.canonicalize().ok()?,
            file.metadata().ok()?.len(),
            file.metadata().ok()?.modified().ok(),
        ))
    };
    files.iter().filter_map(look).collect()
}

impl TableFile {
    /// An empty or missing file is one that is being replaced.
    fn has_changed(&self, plan: &Plan) -> bool {
        let differs = |now: Vec<(_, u64, _)>| {
            now != self.seen && now.iter().any(|(_, length, _)| *length > 0)
        };
        plan.nodes[self.node].tables[self.state].owner == Owner::File
            && differs(look_at(&self.path))
    }

    fn write(&self, plan: &Plan, transaction: &Transaction) -> Result {
        let table = &plan.nodes[self.node].tables[self.state];
        if table.owner == Owner::File {
            transaction.clear(&table.name)?;
        }
        let mut changes = Changes::new(table.name.clone());
        let repeat = self.read(plan, |key, value| {
            changes.push(key, value);
            if changes.size() < 32 << 20 {
                Ok(())
            } else {
                transaction.apply(std::mem::replace(&mut changes, Changes::new(table.name.clone())))
            }
        })?;
        if let Some(place) = repeat {
            tracing::warn!("{place}: an earlier row has the same key; each key keeps its last row");
        }
        transaction.apply(changes)
    }

    /// Returns the place of the first row that repeats a key.
    fn read(
        &self,
        plan: &Plan,
        mut take: impl FnMut(&[u8], Option<&[u8]>) -> Result,
    ) -> Result<Option<String>> {
        let node = &plan.nodes[self.node];
        let (table, name) = (&node.tables[self.state], &node.spec.states[self.state].name);
        let declared =
            node.definition.and_then(|code| code.states.iter().find(|state| state.name == name));
        let check = declared.map(|state| state.checker(table.columns.as_ref())).transpose()?;
        let (mut keys, mut repeat, hasher) = (HashSet::new(), None, RandomState::new());
        let columns = table.columns.clone().unwrap_or_default();
        let schema =
            Arc::new(Schema::from_iter(table.key.columns.iter().chain(&columns.columns).cloned()));
        let (to_key, to_value, mut parser) = (
            Projection::new(&schema, &table.key),
            Projection::new(&schema, &columns),
            RowParser::new(&schema),
        );
        let mut source = FileSource::new(vec![self.path.clone()], false, false);
        source.open(&BTreeMap::new())?;
        for partition in source.partitions()? {
            let mut progress = Progress::More;
            while progress != Progress::Finished {
                let mut records = SourceBatch::new(Arc::clone(&schema), 4096);
                progress = source.read(&partition, None, &mut records)?;
                for index in 0..records.len() {
                    let (mut row, mut key, mut value) = (Vec::new(), Vec::new(), Vec::new());
                    let place = || records.place(index, &partition, 0);
                    records.parse(index, &mut parser, &mut row).at(place)?;
                    to_key.apply(&row, &mut key)?;
                    to_value.apply(&row, &mut value)?;
                    let is_present =
                        Cells::collect(&value, 0)?.iter().any(|cell| *cell != Cell::Null);
                    if let Some(check) = check.as_ref().filter(|_| is_present) {
                        check(&value).at(place)?;
                    }
                    if repeat.is_none() && !keys.insert(hasher.hash_one(&key)) {
                        repeat = Some(place().to_string());
                    }
                    take(&key, is_present.then_some(&value))?;
                }
            }
        }
        Ok(repeat)
    }
}
