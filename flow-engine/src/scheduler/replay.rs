//! Rounds that begin with dead letters. Each is marked as replayed in the commit that has its effects.

use flow_core::Result;

use super::attempt::{Cost, round};
use super::stages::{Epoch, Origins, Stages};
use crate::budget::Budget;
use crate::dead_letters::{Addressee, DeadLetterRow, Posted, Restored, restore};
use crate::execute::{Halt, Round, RoundLimit};
use crate::messages::{Header, Messages};

/// What the metrics call the letters' source.
const SOURCE: &str = "dead letters";
const MOST_BYTES: usize = 4 << 20;

/// Letters that follow each other, and have one addressee.
pub struct Replay {
    waiting: Vec<(Posted, Restored)>,
    bytes: usize,
    budget: Budget,
    /// How many have taken effect, or become dead letters again.
    pub count: u64,
}

impl Replay {
    pub fn new() -> Self {
        Self { waiting: Vec::new(), bytes: 0, budget: Budget::first(false), count: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub fn read(stages: &Stages, posted: &Posted) -> Result<Restored> {
        let restored = restore(&stages.plan, posted, stages.time.clock.now())?;
        match restored.to {
            Addressee::Sink { stream } if !stages.outputs.has_sink(stream) => {
                Err(format!("this run has no sink for `{}`", posted.letter.stream).into())
            }
            _ => Ok(restored),
        }
    }

    /// Whether the letter may share a round with those that wait.
    pub fn has_room_for(&self, next: &Restored) -> bool {
        let is_full = self.waiting.len() >= self.budget.get() || self.bytes >= MOST_BYTES;
        self.waiting.first().is_none_or(|(_, first)| first.to == next.to && !is_full)
    }

    pub fn push(&mut self, posted: Posted, restored: Restored) {
        self.bytes += restored.payload.len();
        self.waiting.push((posted, restored));
    }

    /// A letter that cannot be read is a bad row like any other.
    pub fn set_aside(
        &mut self,
        stages: &mut Stages,
        posted: Posted,
        error: flow_core::Error,
    ) -> Result {
        if !stages.outputs.takes_dead_letters() {
            let advice = &stages.advice.dead_letter;
            let error = format!("{error} (fix the letter, or set it aside again with {advice})");
            return Err(flow_core::Error::from(error).context(&posted.location));
        }
        let letter = DeadLetterRow { cause: error.to_string(), ..posted.letter_with_row()? };
        stages.outputs.push_dead_letter(&letter, stages.time.clock.now());
        if let Some(node) = letter.computation.as_ref().and_then(|id| stages.plan.node(id).ok()) {
            stages.count_dead_letter(node, letter.incident(Some(posted.location.to_string())));
        } else {
            tracing::warn!("{}: {error}", posted.location);
        }
        self.checkpoint(stages, &posted);
        Ok(())
    }

    fn checkpoint(&mut self, stages: &mut Stages, posted: &Posted) {
        stages.replayed.push(posted.stored_key());
        stages.epoch = Epoch::Dirty;
        stages.stats.lock().sources.entry(SOURCE.to_owned()).or_default().rows += 1;
        self.count += 1;
    }

    /// Runs a round of the first letters, unless what they would cause has no room. Says whether it did.
    pub fn run_a_round(&mut self, stages: &mut Stages) -> Result<bool> {
        let Some((_, Restored { to, .. })) = self.waiting.first() else { return Ok(false) };
        let (Addressee::Node { stream, .. } | Addressee::Sink { stream }) = *to;
        if stages.is_held_back(stream) {
            return Ok(false);
        }
        let (count, failure) = match to.clone() {
            Addressee::Node { node, stream, partition } => {
                self.deliver(stages, (node, stream), &partition)?
            }
            Addressee::Sink { stream } => {
                stages
                    .outputs
                    .push_to_sink(&self.messages(self.waiting.len()).deliver_to(stream))?;
                (self.waiting.len(), None)
            }
        };
        for (posted, restored) in Vec::from_iter(self.waiting.drain(..count)) {
            self.bytes -= restored.payload.len();
            self.checkpoint(stages, &posted);
        }
        failure.map_or(Ok(true), Err)
    }

    fn messages(&self, count: usize) -> Messages {
        let mut messages = Messages::default();
        for (origin, (_, restored)) in (0..).zip(&self.waiting[..count]) {
            messages.push(&restored.payload, Header { origin, ..restored.header });
        }
        messages
    }

    /// Returns how many have taken effect, and the failure of the next if that ends the run.
    fn deliver(
        &mut self,
        stages: &mut Stages,
        (node, stream): (usize, usize),
        partition: &[u8],
    ) -> Result<(usize, Option<flow_core::Error>)> {
        let now = stages.advance();
        let mut count = self.waiting.len().min(self.budget.get());
        let mut failure = None;
        while count > 0 {
            let limit = RoundLimit::new(None, count);
            let round = Round { partition, only_reader: Some(node), ..round!(stages, now, &limit) };
            let ran = stages
                .executor
                .run(round, |_, _| Ok(vec![self.messages(count).deliver_to(stream)]));
            if let Err(Halt::Rejected(reject)) = ran {
                let origin = reject.header.origin as usize;
                failure = Some(reject.error.context(&self.waiting[origin].0.location));
                // Running the earlier letters again would repeat their calls.
                count = if stages.plan.nodes[reject.node].calls_out() { 0 } else { origin };
                continue;
            }
            let dead_letters =
                Vec::from_iter(self.waiting[..count].iter().map(|(posted, _)| posted));
            let origins = Origins::Letters { dead_letters: &dead_letters, stream };
            let Some(mut output) =
                Cost::of(&limit).charge(&mut self.budget, count, ran, origins)?
            else {
                return Ok((0, None));
            };
            stages.time.timers.set_all(std::mem::take(&mut output.timers));
            stages.keep(output, origins)?;
            break;
        }
        Ok((count, failure))
    }
}
