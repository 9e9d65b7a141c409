//! What leads to what.

use flow_core::definition::TableRole;
use flow_core::seam::Role;
use flow_core::spec::TimeKind;

use super::node::{Node, Owner};

pub struct StreamPlan {
    pub name: String,
    pub parents: Vec<usize>,
    /// The node that it comes from.
    pub writer: usize,
    /// Each node that takes it, with the stream's index there.
    pub readers: Vec<(usize, usize)>,
    /// Tells its messages' ids from those of other streams.
    pub salt: u64,
}

pub struct Topology {
    /// By stream, then by stream: whether the first is the second, or may cause it.
    causes: Vec<Vec<bool>>,
    /// By node: its branch, which is all the nodes that streams and joins connect it with.
    branches: Vec<usize>,
    /// By stream.
    feeds_a_join: Vec<bool>,
    fills_a_lookup: Vec<bool>,
    /// By node.
    keeps_step: Vec<bool>,
}

impl Topology {
    /// `streams` come after those that may cause them.
    pub fn of(nodes: &[Node], streams: &[StreamPlan]) -> Self {
        let mut causes = vec![vec![false; streams.len()]; streams.len()];
        for (from, reached) in causes.iter_mut().enumerate() {
            for (to, stream) in streams.iter().enumerate().skip(from) {
                reached[to] = to == from || stream.parents.iter().any(|&parent| reached[parent]);
            }
        }

        let joins = Vec::from_iter(nodes.iter().enumerate().flat_map(|(reader, node)| {
            node.tables.iter().filter_map(move |table| match table.owner {
                Owner::Node(writer, _) => Some((writer, reader)),
                _ => None,
            })
        }));
        let source_tasks = |reached: &[bool], node: &Node| {
            node.contract.streams_in(Role::Input).any(|(local, _)| reached[node.global[local]])
        };
        let lookups = nodes.iter().filter(|node| node.table_role() == TableRole::Lookup);
        let looked_up = Vec::from_iter(lookups.filter_map(|node| {
            let table = node.definition?.inputs.get(1)?.streams().first()?;
            Some(node.global[node.contract.stream(table)?])
        }));
        let fills_a_lookup = Vec::from_iter(
            causes.iter().map(|reached| looked_up.iter().any(|&table| reached[table])),
        );
        let feeds_a_join = causes.iter().zip(&fills_a_lookup).map(|(reached, &fills)| {
            fills || joins.iter().any(|&(writer, _)| source_tasks(reached, &nodes[writer]))
        });
        let feeds_a_join = feeds_a_join.collect();
        let minds_order = |index: usize| {
            nodes[index].spec.timers.iter().any(|timer| timer.kind == TimeKind::EventTime)
                || nodes[index].table_role() == TableRole::Lookup
                || joins.iter().any(|&(writer, reader)| index == writer || index == reader)
        };
        let leads_to = |from: &Node, to: &Node| {
            let mut outputs = from.contract.streams_in(Role::Output);
            outputs.any(|(local, _)| source_tasks(&causes[from.global[local]], to))
        };
        let keeps_step = Vec::from_iter(nodes.iter().enumerate().map(|(index, node)| {
            let mut minding = (0..nodes.len()).filter(|&other| minds_order(other));
            minding.any(|other| other == index || leads_to(node, &nodes[other]))
        }));

        let reads = streams
            .iter()
            .flat_map(|stream| stream.readers.iter().map(|&(reader, _)| (stream.writer, reader)));
        let mut branches = Vec::from_iter(0..nodes.len());
        for (a, b) in reads.chain(joins) {
            let kept = branches[a].min(branches[b]);
            let merged = branches[a].max(branches[b]);
            for branch in branches.iter_mut().filter(|branch| **branch == merged) {
                *branch = kept;
            }
        }
        Self { causes, branches, feeds_a_join, fills_a_lookup, keeps_step }
    }

    pub fn causes(&self, from: usize, to: usize) -> bool {
        self.causes[from][to]
    }

    /// A branch goes by the index of its first node.
    pub fn branch_of(&self, node: usize) -> usize {
        self.branches[node]
    }

    /// Whether a stream may, through any others, cause a change to a table that is joined.
    pub fn feeds_a_join(&self, stream: usize) -> bool {
        self.feeds_a_join[stream]
    }

    /// The same for the table of a `lookup`.
    pub fn fills_a_lookup(&self, stream: usize) -> bool {
        self.fills_a_lookup[stream]
    }

    /// Whether later rows must not overtake a node's calls: it has, or leads to, event-time timers
    /// or a join on a table that the pipeline writes.
    pub fn keeps_step(&self, node: usize) -> bool {
        self.keeps_step[node]
    }
}
