//! The sources, and the choice of which partition to read next.

mod feed;
mod parse;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

pub use feed::{Feed, FeedMark};
use flow_core::error::Place;
use flow_core::seam::Role;
use flow_core::{Result, bail};
pub use parse::parse;

use super::plan::Plan;
use crate::connectors::Source;
use crate::connectors::random::{self, RandomSource};

pub struct Sources {
    pub feeds: Vec<Feed>,
    /// Counts reads, to take turns by.
    tick: u64,
    next_listing: Instant,
    next_poll: Instant,
}

impl Sources {
    /// `given` has the sources that replace the spec's, by computation.
    pub fn new(
        plan: &Plan,
        mut given: BTreeMap<String, Box<dyn Source>>,
        follow: bool,
    ) -> Result<Self> {
        let mut feeds = Vec::new();
        for (index, node) in plan.nodes.iter().enumerate() {
            let (name, mut streams) = (
                node.source_name(),
                node.contract.streams_in(Role::Source).zip(&node.spec.sources),
            );
            if let Some(source) = given.remove(&node.spec.id) {
                feeds.extend(streams.next().map(|((local, _), _)| {
                    Feed::new(name.to_owned(), plan, index, local, source, follow)
                }));
                continue;
            }
            for ((local, _), connector) in streams {
                match connector.class_name.as_str() {
                    random::CLASS => {}
                    "" => bail!("nothing feeds `{name}`; pass --input {name}=PATH"),
                    class => bail!(
                        "`{}` reads a {class}, which only a cluster has; pass --input {name}=PATH to run here",
                        node.spec.id
                    ),
                }
                let source = RandomSource::new(&connector.parameters)
                    .at(|| format!("{}/source_streams/{}", node.spec.path(), connector.id))?;
                feeds.push(Feed::new(
                    format!("{name}/{}", connector.id),
                    plan,
                    index,
                    local,
                    Box::new(source),
                    follow,
                ));
            }
        }
        Ok(Self { feeds, tick: 0, next_listing: Instant::now(), next_poll: Instant::now() })
    }

    pub fn have_ended(&self) -> bool {
        self.feeds.iter().all(|feed| feed.has_ended)
    }

    /// Has the partitions that were waiting asked again.
    pub fn wake(&mut self) {
        self.next_poll = Instant::now() + super::POLL;
        self.feeds.iter_mut().for_each(Feed::wake);
    }

    /// Looks for new partitions if it is time, and says whether it was.
    pub fn relist(&mut self) -> Result<bool> {
        let started = Instant::now();
        if started < self.next_listing {
            return Ok(false);
        }
        self.feeds.iter_mut().try_for_each(Feed::list)?;
        // A folder of very many files is looked at less often.
        self.next_listing = Instant::now() + Duration::from_millis(40).max(started.elapsed() * 100);
        Ok(true)
    }

    /// The feed and partition to read: tables before what joins them, then whichever is furthest behind.
    pub fn pick(&mut self, now: u64) -> Option<(usize, usize, u64)> {
        if Instant::now() >= self.next_poll {
            self.wake();
        }
        let candidates = self.feeds.iter().enumerate().filter_map(|(index, feed)| {
            let furthest = feed.alignment.as_ref().map_or(u64::MAX, |alignment| {
                let group = self.feeds.iter().filter(|other| {
                    other.alignment.as_ref().is_some_and(|other| other.group == alignment.group)
                });
                group
                    .map(|other| other.watermark(now))
                    .min()
                    .unwrap_or(now)
                    .saturating_add(alignment.drift_bound)
            });
            feed.candidate(now, furthest).map(|(rank, partition)| (rank, index, partition))
        });
        let (_, feed, partition) = candidates.min()?;
        self.tick += 1;
        Some((feed, partition, self.tick))
    }
}
