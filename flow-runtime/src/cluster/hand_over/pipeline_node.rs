//! The pipeline on the cluster: whether it can take a data folder, and keeping launches out meanwhile.

use flow_core::Result;
use flow_core::error::Place;
use flow_core::yson::{Map, Yson};
use flow_engine::store::HandedOver;
use flow_yt::rows::mean_the_same;
use flow_yt::{Clusters, Proxy, RichPath};

use super::rows::Content;
use super::survey::Survey;
use crate::cluster::provision::{FORMAT_VERSION, Layout, Objects, Table, differences};

/// The attribute with the id of the hand-over whose rows the tables have.
const OWNER: &str = "handed_over_from";
/// The format version while those rows are incomplete.
const LOCKED: i64 = 0;
/// Flow's tables that a hand-over writes.
const WRITTEN: [&str; 2] = ["states", "timers"];

pub struct PipelineNode<'o> {
    objects: &'o Objects,
    pub(super) clusters: Clusters,
}

impl<'o> PipelineNode<'o> {
    /// `address` stands in for `cluster_url`.
    pub fn connect(objects: &'o Objects, address: Option<&str>) -> Result<Self> {
        Ok(Self { objects, clusters: objects.connect(address)? })
    }

    fn proxy(&self) -> &Proxy {
        self.clusters.of(&self.objects.node)
    }

    /// All that stands in the way there, each with its fix. `mark` is that of an earlier attempt.
    pub fn obstacles(&self, survey: &Survey<'_>, mark: Option<&HandedOver>) -> Result<Vec<String>> {
        let node = &self.objects.node;
        let mut obstacles = self.misfits()?;
        if !obstacles.is_empty() {
            return Ok(obstacles);
        }

        let owner: Option<String> = self.proxy().attribute(&node.path, OWNER)?;
        let is_ours = owner.is_some() && owner.as_ref() == mark.map(|mark| &mark.id);
        let (attribute, version) = FORMAT_VERSION;
        if let Some(sign) = self.sign_of_a_run()? {
            obstacles.push(sign);
        } else if !is_ours && owner.is_some() {
            obstacles.push(format!(
                "{node} has been given another folder, or this one before `--undo`; remove it and the tables of its states, and `provision` again"
            ));
        } else if !is_ours && self.proxy().attribute(&node.path, attribute)? != Some(version) {
            obstacles.push(format!("{node} is of an unknown format, as its `@{attribute}` is not {version}; choose another `path`"));
        } else if !is_ours {
            obstacles.extend(self.foreign_rows(survey)?);
        }

        obstacles.extend(self.misread_columns(survey)?);
        for table in &survey.lookups {
            if !self.has_rows(table)? {
                obstacles.push(format!("the joined table {table} is empty, and here it has rows; load them, as with `yt insert-rows`"));
            }
        }
        for offsets in &survey.offsets {
            obstacles.extend(
                offsets
                    .check(&self.clusters)
                    .err()
                    .map(|error| format!("{}: {error}", offsets.describe())),
            );
        }
        Ok(obstacles)
    }

    /// The objects that are missing, or are not as `provision` makes them.
    fn misfits(&self) -> Result<Vec<String>> {
        let Objects { node, inner, tables, .. } = self.objects;
        if !self.proxy().exists(&node.path)? {
            return Ok(vec![format!("{node} does not exist; run `provision` first")]);
        }
        let mut misfits = Vec::new();
        for table in inner.iter().chain(tables) {
            let proxy = self.clusters.of(&table.at);
            let state: Option<String> = proxy.attribute(&table.at.path, "tablet_state")?;
            if !matches!(state.as_deref(), Some("mounted" | "frozen")) {
                misfits.push(format!(
                    "{} does not exist, or is not mounted; run `provision` first",
                    table.at
                ));
                continue;
            }
            let mut own = differences(proxy, table).at(|| &table.at)?;
            if inner.iter().any(|known| known.at == table.at) {
                own.extend(self.unknown_columns(table)?);
            }
            let place = |difference| {
                format!("{} is not a table that this build can fill: {difference}", table.at)
            };
            misfits.extend(own.into_iter().map(place));
        }
        Ok(misfits)
    }

    fn layout(&self, table: &RichPath) -> Result<Layout> {
        let schema: Option<Yson> = self.clusters.of(table).attribute(&table.path, "schema")?;
        Layout::read(&schema.unwrap_or_default()).at(|| table)
    }

    /// A later release of Flow may need a value in a column that it has added.
    fn unknown_columns(&self, table: &Table) -> Result<Vec<String>> {
        let found = self.layout(&table.at)?.values;
        let unknown = found.names().filter(|name| table.layout.values.column(name).is_none());
        Ok(unknown
            .map(|name| format!("it has the column `{name}`, which Flow 0.3.0 does not"))
            .collect())
    }

    /// The columns of external states whose stored values would mean something else there.
    fn misread_columns(&self, survey: &Survey<'_>) -> Result<Vec<String>> {
        let mut misread = Vec::new();
        for (rows, _) in &survey.rows {
            let Content::External { stored, .. } = rows.content else { continue };
            let found = self.layout(&rows.table)?.values;
            for ours in stored.columns.iter().flat_map(|schema| &schema.columns) {
                if let Some(theirs) =
                    found.column(&ours.name).filter(|theirs| !mean_the_same(ours, theirs))
                {
                    misread.push(format!(
                        "{} has `{}` as {}, and the data folder as {}; let `provision` create the table",
                        rows.table,
                        ours.name,
                        theirs.ty.required(),
                        ours.ty.required()
                    ));
                }
            }
        }
        Ok(misread)
    }

    fn has_rows(&self, table: &RichPath) -> Result<bool> {
        let query = format!("* from [{}] limit 1", table.path);
        let rows =
            self.clusters.of(table).read("select_rows", Map::from_iter([("query", query)]))?;
        Ok(!rows.trim_ascii().is_empty())
    }

    /// A worker caches state, and a pipeline's own progress would not match the folder's.
    pub(super) fn sign_of_a_run(&self) -> Result<Option<String>> {
        let Objects { node, inner, .. } = self.objects;
        for table in
            inner.iter().filter(|table| !WRITTEN.iter().any(|name| table.at == node.child(name)))
        {
            if self.has_rows(&table.at)? {
                return Ok(Some(format!(
                    "{node} has run, as {} has rows; choose another `path`, and `provision` that",
                    table.at
                )));
            }
        }
        Ok(None)
    }

    /// Rows that would stay beside the folder's.
    fn foreign_rows(&self, survey: &Survey<'_>) -> Result<Vec<String>> {
        let mut tables = Vec::from(WRITTEN.map(|name| self.objects.node.child(name)));
        tables.extend(survey.own_tables.iter().cloned());
        let mut filled = Vec::new();
        for table in tables {
            if self.has_rows(&table)? {
                filled.push(format!("{table} has rows already, which would mix with the data folder's; empty it, or choose another path"));
            }
        }
        Ok(filled)
    }

    /// From now on the cluster refuses to launch it.
    pub(super) fn lock(&self, mark: &HandedOver) -> Result {
        let path = &self.objects.node.path;
        self.proxy().set_attribute(path, OWNER, &mark.id.as_str().into())?;
        self.proxy().set_attribute(path, FORMAT_VERSION.0, &LOCKED.into())
    }

    pub(super) fn unlock(&self) -> Result {
        let (attribute, version) = FORMAT_VERSION;
        self.proxy().set_attribute(&self.objects.node.path, attribute, &version.into())
    }
}
