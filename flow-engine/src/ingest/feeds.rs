//! All sources, and the choice of which partition to read next.

use std::collections::BTreeMap;

use flow_core::Result;

use super::feed::{Feed, Opening, SourceBinding};
use super::marks::FeedMark;
use super::source_time::SourceTime;
use crate::plan::Plan;
use crate::store::Commit;

pub struct Feeds {
    pub all: Vec<Feed>,
    /// No source is read in this run, and none has ended for that.
    pub are_paused: bool,
    /// Counts reads, to take turns by.
    tick: u64,
}

/// A partition, by its feed and its index there.
#[derive(Clone, Copy)]
pub struct Pick {
    pub feed: usize,
    pub partition: usize,
}

/// Which source is read first: the least.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    /// Tables are filled before what joins them.
    is_after_joined: bool,
    /// Whichever is furthest behind.
    time: u64,
    /// Whichever has waited longest.
    tick: u64,
}

impl Feeds {
    pub fn open(
        bindings: Vec<SourceBinding>,
        marks: &BTreeMap<String, FeedMark>,
        opening: &Opening<'_>,
    ) -> Result<Self> {
        let open = |mut binding: SourceBinding| {
            binding.name = stored_name(&binding, marks, opening.plan);
            let mark = marks.get(&binding.name).cloned().unwrap_or_default();
            Feed::open(binding, mark, opening)
        };
        Ok(Self {
            all: bindings.into_iter().map(open).collect::<Result<_>>()?,
            are_paused: false,
            tick: 0,
        })
    }

    /// Whether all that this run will read is in files, and has been looked at.
    pub fn are_foreseen(&self) -> bool {
        !self.are_paused && self.all.iter().all(Feed::is_foreseen)
    }

    pub fn receive(&mut self) -> Result {
        for feed in &mut self.all {
            feed.receive()?;
        }
        Ok(())
    }

    pub fn have_ended(&self) -> bool {
        !self.are_paused && self.all.iter().all(Feed::has_ended)
    }

    pub fn are_read(&self) -> bool {
        self.all.iter().all(Feed::is_read)
    }

    /// Moves each source's watermark. An idle one keeps up with the others of its branch, so that
    /// it holds none of them back.
    pub fn advance(&mut self, plan: &Plan, now: u64) {
        for feed in &mut self.all {
            feed.advance(now);
        }
        for index in 0..self.all.len() {
            if !self.all[index].time.as_ref().is_some_and(SourceTime::is_idle) {
                continue;
            }
            let branch = plan.topology.branch_of(self.all[index].node);
            let peers = self.of_branch(plan, branch).map(|(_, feed)| feed);
            let dated = peers.filter(|feed| plan.nodes[feed.node].spec.generator.is_some());
            let times =
                dated.filter(|feed| !feed.has_ended()).filter_map(|feed| feed.time.as_ref());
            let (idle, busy): (Vec<_>, Vec<_>) = times.partition(|time| time.is_idle());
            let watermark = |time: &&SourceTime| time.mark.watermark;
            let reached = busy.iter().map(watermark).min().or(idle.iter().map(watermark).max());
            if let Some((time, reached)) = self.all[index].time.as_mut().zip(reached) {
                time.drift_to(reached, now);
            }
        }
    }

    /// Whether no source is in the middle of a transaction or of a sweep.
    pub fn are_between_transactions(&self) -> bool {
        self.all.iter().all(|feed| self.is_whole(feed))
    }

    fn is_whole(&self, feed: &Feed) -> bool {
        feed.sweep.is_none()
            && feed.transactions.as_ref().is_none_or(|own| self.is_between_transactions(own))
    }

    /// Whether a source is not to be read until others have got further.
    pub fn must_wait(&self, plan: &Plan, feed: &Feed) -> bool {
        if let Some(own) = &feed.transactions {
            return self.is_ahead(own);
        }
        // A message that came before its table would find no row there.
        let fills = |feed: &Feed| plan.topology.fills_a_lookup(feed.stream);
        let mut peers = self.of_branch(plan, plan.topology.branch_of(feed.node));
        !fills(feed)
            && peers
                .any(|(_, peer)| fills(peer) && !(self.is_whole(peer) && peer.has_caught_up_once()))
    }

    pub fn next_tick(&mut self) -> u64 {
        self.tick += 1;
        self.tick
    }

    fn of_branch<'f>(
        &'f self,
        plan: &'f Plan,
        branch: usize,
    ) -> impl Iterator<Item = (usize, &'f Feed)> {
        self.all
            .iter()
            .enumerate()
            .filter(move |(_, feed)| plan.topology.branch_of(feed.node) == branch)
    }

    /// The partition of a branch whose bundle is under way.
    pub fn in_bundle(&self, plan: &Plan, branch: usize) -> Option<Pick> {
        self.of_branch(plan, branch)
            .find_map(|(index, feed)| Some(Pick { feed: index, partition: feed.in_bundle()? }))
    }

    /// A partition with rows in hand that could not be read again.
    pub fn irreplaceable(&self) -> Option<Pick> {
        let mut feeds = self.all.iter().enumerate();
        feeds.find_map(|(index, feed)| Some(Pick { feed: index, partition: feed.irreplaceable()? }))
    }

    /// The partition of a branch to read next, among the feeds that are not `passed_over`.
    pub fn pick(
        &self,
        plan: &Plan,
        branch: usize,
        now: u64,
        passed_over: impl Fn(&Feed) -> bool,
    ) -> Option<Pick> {
        let candidates = self.of_branch(plan, branch).filter(|(_, feed)| !passed_over(feed));
        let ranked = candidates.filter_map(|(index, feed)| {
            let turn = feed.next_turn(now, self.furthest(feed, now))?;
            let time = match feed.bundles {
                Some(_) => turn.time.min(now),
                None if feed.takes_turns => now,
                None => 0,
            };
            let rank = Rank {
                is_after_joined: !plan.topology.feeds_a_join(feed.stream),
                time,
                tick: if feed.takes_turns && time == now { turn.tick } else { 0 },
            };
            Some((rank, Pick { feed: index, partition: turn.partition }))
        });
        ranked.min_by(|(a, _), (b, _)| a.cmp(b)).map(|(_, pick)| pick)
    }

    /// The watermark past which a feed waits for the others of its group.
    fn furthest(&self, feed: &Feed, now: u64) -> u64 {
        // Input that has an end must get there, though a file that it has read holds the watermark.
        let Some(alignment) = feed.alignment.as_ref().filter(|_| feed.takes_turns) else {
            return u64::MAX;
        };
        let is_in_group = |other: &&Feed| {
            other.alignment.as_ref().is_some_and(|other| other.group == alignment.group)
        };
        let slowest = self.all.iter().filter(is_in_group).map(|other| other.watermark(now)).min();
        slowest.unwrap_or(now).saturating_add(alignment.drift_bound)
    }

    pub fn save(&mut self, commit: &mut Commit, marks: &mut BTreeMap<String, FeedMark>) -> Result {
        for feed in &mut self.all {
            marks.insert(feed.name.to_string(), feed.save(commit)?);
        }
        Ok(())
    }
}

/// A config's source is stored under `INPUT/SOURCE`, and one that replaces it under `INPUT`. An input
/// that goes from one to the other keeps its name, or it would read the same partitions again.
fn stored_name(binding: &SourceBinding, marks: &BTreeMap<String, FeedMark>, plan: &Plan) -> String {
    let node = &plan.nodes[binding.node];
    let input = node.source_name();
    let is_own = |name: &&String| name.split('/').next() == Some(input);
    match (&node.spec.sources[..], &Vec::from_iter(marks.keys().filter(is_own))[..]) {
        ([_], [only]) if *only == input || binding.name == input => (*only).clone(),
        _ => binding.name.clone(),
    }
}
