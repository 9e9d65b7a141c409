//! What of a data folder would move, and all that stands in the way. It needs no server.

use std::collections::BTreeMap;

use flow_core::Result;
use flow_core::spec::{ComputationSpec, HANDED_OVER_WATERMARKS, Spec, StateKind, StateSpec};
use flow_core::wording::counted;
use flow_engine::{Export, Node, Owner, TablePlan};
use flow_yt::RichPath;

use super::offsets::Offsets;
use super::rows::{Content, Found, Rows};
use crate::cluster::provision::Objects;
use crate::pipeline::RunOptions;

/// Of a state's keys that are too large, so many are named.
const NAMED_KEYS: usize = 3;

pub struct Survey<'p> {
    /// Each with how many there are, which is not 0.
    pub(super) rows: Vec<(Rows<'p>, u64)>,
    pub(super) offsets: Vec<Offsets>,
    /// The joined tables that `--table` has filled here. On a cluster they are the user's to fill.
    pub(super) lookups: Vec<RichPath>,
    /// The tables of all external states, also of those that have no keys here.
    pub(super) own_tables: Vec<RichPath>,
    /// Each with its fix.
    pub obstacles: Vec<String>,
}

impl<'p> Survey<'p> {
    pub fn of(
        export: &Export<'p>,
        spec: &Spec,
        objects: &Objects,
        options: &RunOptions,
    ) -> Result<Self> {
        let mut survey = Self {
            rows: Vec::new(),
            offsets: Vec::new(),
            lookups: Vec::new(),
            own_tables: Vec::new(),
            obstacles: export.unfinished()?,
        };
        for node in &export.plan.nodes {
            for (state, stored) in node.spec.states.iter().zip(&node.tables) {
                let path = state.path.as_deref().filter(|_| state.is_in_a_plain_table());
                let table = path.map(|path| objects.path(&path.into())).transpose()?;
                match stored.owner {
                    Owner::Itself => {
                        survey.own_tables.extend(table.clone());
                        if export.keys(stored)? > 0 {
                            survey.add_state(export, objects, node, (state, stored), table);
                        }
                    }
                    Owner::Outside if export.keys(stored)? > 0 => survey.lookups.extend(table),
                    Owner::Outside | Owner::Node(..) => {}
                }
            }
            if !node.spec.timers.is_empty() {
                survey.add_timers(export, objects, node);
            }
            survey.add_sources(export, spec, options, node)?;
        }
        survey.check_watermarks(export);
        Ok(survey)
    }

    /// What would move, in words.
    pub fn describe(&self) -> Vec<String> {
        let rows = self.rows.iter().map(|(rows, count)| {
            format!("{}, {}, to {}", rows.describe(), counted(count, "row"), rows.table)
        });
        let offsets = self.offsets.iter().map(|offsets| {
            format!(
                "the offsets of {} to {}",
                counted(offsets.partitions(), "partition"),
                offsets.describe()
            )
        });
        rows.chain(offsets).collect()
    }

    /// `table` is that of an external state, if it has a plain one.
    fn add_state(
        &mut self,
        export: &Export<'p>,
        objects: &Objects,
        node: &'p Node,
        (state, stored): (&'p StateSpec, &'p TablePlan),
        table: Option<RichPath>,
    ) {
        let id = &node.spec.id;
        let name = state.name.as_str();
        let rows = match (state.kind, table) {
            _ if node.spec.is_source() => {
                Err("it is kept by a source's partitions, which a cluster names otherwise")
            }
            (StateKind::Internal, _) => {
                Ok((Content::Internal { name, stored }, objects.node.child("states")))
            }
            (_, Some(table)) => {
                let wanted = objects.tables.iter().find(|wanted| wanted.at == table);
                let columns = wanted.map(|wanted| wanted.layout.values.clone()).unwrap_or_default();
                Ok((Content::External { name, stored, columns }, table))
            }
            (_, None) => {
                Err("on a cluster it has a manager of its own, whose storage is not known")
            }
        };
        match rows {
        Ok((content, table)) => _ = self.add(export, Rows { node, content, table }),
        Err(problem) => self.obstacles.push(format!("the state `{name}` of `{id}`: {problem}; to go on without it, run `drop-state {id} {name}`")),
    }
    }

    fn add_timers(&mut self, export: &Export<'p>, objects: &Objects, node: &'p Node) {
        let count = self.add(
            export,
            Rows { node, content: Content::Timers, table: objects.node.child("timers") },
        );
        let ComputationSpec { id, timer_limit, partitions, pages_timers, .. } = &node.spec;
        if !pages_timers && count > timer_limit.saturating_mul(*partitions) as u64 {
            self.obstacles.push(format!(
                "`{id}` has {count} timers, past the limit of {timer_limit} in each of {}; \
                 raise `timer_store_count_limit` or `desired_partition_count` in its dynamic spec",
                counted(partitions, "partition")
            ));
        }
    }

    /// Makes each row as the transfer will, and returns how many there are.
    fn add(&mut self, export: &Export<'p>, rows: Rows<'p>) -> u64 {
        let mut count = 0;
        let mut large_count = 0;
        let mut large_keys = Vec::new();
        let visited = rows.visit(export, 0, &mut |found| {
            match found {
                Found::Row(_) => count += 1,
                Found::TooLarge(key) => {
                    large_count += 1;
                    large_keys.extend(Some(key).filter(|_| large_count <= NAMED_KEYS));
                }
            }
            Ok(())
        });

        self.obstacles.extend(visited.err().map(|error| error.to_string()));
        if large_count > 0 {
            self.obstacles.push(format!(
                "{} has {} over a cluster's limit of 16 MiB, such as {}; spread that data over more keys, or remove it",
                rows.describe(),
                counted(large_count, "key"),
                large_keys.join(", ")
            ));
        }
        if count > 0 {
            self.rows.push((rows, count));
        }
        count
    }

    fn add_sources(
        &mut self,
        export: &Export<'p>,
        spec: &Spec,
        options: &RunOptions,
        node: &Node,
    ) -> Result {
        if !node.spec.is_source() {
            return Ok(());
        }
        let stored = export.positions(node)?;
        // An input that has never been read here starts on the cluster as a new one does.
        for source in node.spec.sources.iter().filter(|_| !stored.is_empty()) {
            match Offsets::of(source, spec, options, &stored) {
                Ok(offsets) => self.offsets.push(offsets),
                Err(error) => {
                    self.obstacles.push(format!("the input `{}`: {error}", node.source_name()))
                }
            }
        }
        Ok(())
    }

    /// Only the config can take them to the companion.
    fn check_watermarks(&mut self, export: &Export<'p>) {
        let mut all = BTreeMap::new();
        let mut are_given = true;
        for node in &export.plan.nodes {
            for (stream, seconds) in export.watermarks(node) {
                are_given &= node.spec.least_watermarks.get(&stream) == Some(&seconds);
                all.insert(stream, seconds);
            }
        }
        if !are_given {
            let entries = Vec::from_iter(
                all.iter().map(|(stream, seconds)| format!("{stream:?} = {seconds}")),
            );
            self.obstacles.push(format!(
                "a cluster's watermarks start anew, so a window that has closed here could open again; \
                 put this line in the config, beside `cluster_url`:\n    {HANDED_OVER_WATERMARKS} = {{{}}};",
                entries.join("; ")
            ));
        }
    }
}
