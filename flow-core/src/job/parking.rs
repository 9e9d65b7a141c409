//! Durable retries, made of nothing but a key's internal state and timers.

use super::lane::Lane;
use super::parked::{Parked, PendingTimer, Queue};
use crate::definition::{Instance, Retries};
use crate::error::Place;
use crate::function::Context;
use crate::record::{Binding, Record, Row};
use crate::retry::{self, DeadLetter, RetryPolicy};
use crate::schema::Schema;
use crate::seam::{
    Contract, Emitted, Failure, Input, Lineage, MessageId, NewTimer, Role, Settled, StateKind,
    catch_panic,
};
use crate::spec::TimeKind;
use crate::time::Timestamp;
use crate::yson::{self, Map, Yson};
use crate::{Error, Result};

/// A job's retry policy, with its state and timers resolved.
pub(super) struct Parking {
    policy: RetryPolicy,
    retries: Retries,
    state: usize,
    /// Each input with its retry timer.
    inputs: Vec<(u32, u32)>,
}

impl Parking {
    pub fn new(retries: Retries, contract: &Contract, instance: &Instance) -> Result<Self> {
        let missing = |name: &str| {
            format!("retries need `{name}`, which the spec does not list; run `check`")
        };
        let inputs = contract.streams_in(Role::Input).map(|(input, stream)| {
            let timer = retry::timer_of(&stream.id);
            Ok((input as u32, contract.stream(&timer).ok_or_else(|| missing(&timer))? as u32))
        });
        Ok(Self {
            policy: catch_panic(|| (retries.policy)(instance)).at(|| "`retry`")?,
            state: contract
                .state(retry::STATE, StateKind::Internal)
                .ok_or_else(|| missing(retry::STATE))?,
            inputs: inputs.collect::<Result<_>>()?,
            retries,
        })
    }

    pub fn timers(&self) -> impl Iterator<Item = usize> {
        self.inputs.iter().map(|&(_, timer)| timer as usize)
    }

    pub async fn run(&self, lane: &mut Lane<'_>, inputs: &[u32]) -> Result<(), Failure> {
        let (contract, batch) = (&lane.scope.job.contract, lane.scope.batch);
        let broken = |error: Error| {
            contract.blame(
                batch,
                inputs.first().copied(),
                error.context(format!("state `{}`", retry::STATE)),
            )
        };
        let stored =
            batch.states[self.state].get(lane.key as usize).map(yson::from_slice).transpose();
        let queue = stored.map_err(|error| broken(error.into()))?.unwrap_or_default();
        let mut turn = Turn { parking: self, lane, queue };
        for &index in inputs {
            let input = &batch.inputs[index as usize];
            let outcome = match self
                .inputs
                .iter()
                .find(|(stream, timer)| [stream, timer].contains(&&input.stream))
            {
                Some(&(stream, timer)) if stream == input.stream => {
                    turn.on_message(index, input, timer).await
                }
                Some(&(stream, timer)) => turn.on_retry(index, stream, timer).await,
                None if contract.streams[input.stream as usize].role == Role::Timer => {
                    turn.on_timer(index, input).await
                }
                None => turn.call(index, input).await,
            };
            outcome.or_else(|error| turn.lane.fail(index, error))?;
        }
        let Turn { lane, queue, .. } = turn;
        let value = (!queue.messages.is_empty() || !queue.timers.is_empty())
            .then(|| yson::to_binary(&queue));
        lane.write_state(
            self.state,
            value.transpose().map_err(|error| broken(error.into()))?.as_deref(),
        );
        Ok(())
    }
}

/// One key's inputs, run against its queue.
struct Turn<'t, 'a> {
    parking: &'t Parking,
    lane: &'t mut Lane<'a>,
    queue: Queue,
}

impl<'a> Turn<'_, 'a> {
    fn contract(&self) -> &'a Contract {
        &self.lane.scope.job.contract
    }

    fn name(&self, stream: u32) -> &'a str {
        &self.contract().streams[stream as usize].id
    }

    fn schema(&self, stream: u32) -> Result<&'a Schema> {
        Ok(self.contract().streams[stream as usize]
            .schema
            .as_ref()
            .ok_or("the stream has no schema")?)
    }

    /// Calls the handler, and notes the timers that it sets.
    async fn call(&mut self, index: u32, input: &Input<'_>) -> Result {
        let before = self.lane.effects.timers.len();
        self.lane.call(index, input).await?;
        for set in &self.lane.effects.timers[before..] {
            let pending = PendingTimer {
                stream: self.name(set.stream).to_owned(),
                fires_at: set.trigger,
                trigger: set.trigger,
                attempts: 0,
            };
            if !self.queue.timers.contains(&pending) {
                self.queue.timers.push(pending);
            }
        }
        Ok(())
    }

    /// When to try again, counting from `now`; `None` to give up.
    fn next_attempt(&mut self, error: &Error, attempts: u32, now: u64) -> Option<u64> {
        let (policy, counts) = (&self.parking.policy, &mut self.lane.effects.counts);
        counts.last_error = Some(format!("attempt {attempts}: {error}"));
        policy.should_retry(error, attempts).then(|| {
            counts.retries += 1;
            (Timestamp::from_secs(now) + policy.delay_after(attempts))
                .as_secs()
                .max(now.saturating_add(1))
        })
    }

    fn set_timer(&mut self, index: u32, stream: u32, trigger: u64, event_time: u64) {
        self.lane.effects.timers.push(NewTimer {
            stream,
            trigger,
            lineage: Lineage::One(index),
            event_time,
            settled: Settled::default(),
        });
    }

    /// Keeps a timer pending for as long as the input has parked messages.
    fn arm(&mut self, index: u32, stream: u32, timer: u32) {
        let own = self.queue.messages.iter().filter(|parked| parked.stream == self.name(stream));
        if let (Some(least), Some(head)) =
            (own.map(|parked| parked.event_time).min(), self.queue.messages.front())
        {
            self.set_timer(index, timer, head.due.max(self.lane.scope.batch.now + 1), least);
        }
    }

    fn give_up(
        &mut self,
        index: u32,
        input: &Input<'_>,
        message: Yson,
        attempts: u32,
        error: Error,
    ) -> Result {
        let (job, batch) = (self.lane.scope.job, self.lane.scope.batch);
        let Some(output) = self.parking.retries.dead_letters else {
            let message = serde_json::to_string(&message)?;
            return Err(format!("{error} (gave up after {attempts} attempts on {message}; `dead_letters = \"stream\"` would keep it)").into());
        };
        let key = job.contract.key_json(batch.keys[self.lane.key as usize]);
        let letter = DeadLetter {
            computation: job.contract.id.clone(),
            message_id: input.id.to_string(),
            failed_at: Timestamp::from_secs(batch.now),
            stream: self.name(input.stream).to_owned(),
            key,
            message,
            cause: error.to_string(),
            attempts,
        };
        let ((stream, binding), effects) = (&job.outputs[output], &mut self.lane.effects);
        let start = effects.bytes.len();
        binding.encode(&letter, None, &mut effects.bytes)?;
        effects.messages.push(Emitted {
            event_time: input.event_time,
            ..Emitted::new(*stream, start..effects.bytes.len(), Lineage::One(index))
        });
        effects.counts.dead_letters += 1;
        Ok(())
    }

    async fn on_message(&mut self, index: u32, input: &Input<'_>, timer: u32) -> Result {
        let (mut attempts, mut due, mut last_error) = (0, 0, None);
        let limit = self.parking.retries.max_parked;
        if self.queue.messages.is_empty() && self.lane.has_time() {
            let Err(error) = self.call(index, input).await else { return Ok(()) };
            attempts = 1;
            match self.next_attempt(&error, attempts, self.lane.scope.batch.now) {
                Some(time) => due = time,
                None => last_error = Some(error),
            }
        } else if self.queue.messages.len() >= limit {
            last_error = Some(
                format!("{limit} messages of this key are already waiting; raise `max_parked`")
                    .into(),
            );
        }
        let untyped = Binding::reader(Row::TYPE, self.schema(input.stream)?)?;
        let columns = untyped.decode::<Row>(input.payload)?.0;
        if let Some(error) = last_error {
            return self.give_up(index, input, columns.into(), attempts, error);
        }
        let (stream, id) = (self.name(input.stream).to_owned(), input.id.to_string());
        self.queue.messages.push_back(Parked {
            stream,
            id,
            event_time: input.event_time,
            system_time: input.system_time,
            columns,
            attempts,
            due,
        });
        self.arm(index, input.stream, timer);
        Ok(())
    }

    /// Runs the head of the queue for as long as it belongs to this timer's input.
    async fn on_retry(&mut self, index: u32, stream: u32, timer: u32) -> Result {
        let (batch, name, schema) =
            (self.lane.scope.batch, self.name(stream), self.schema(stream)?);
        let (contract, mut outcome) = (self.contract(), Ok(()));
        // A message of an input that the code no longer has cannot run, and must not block the rest.
        let next = |queue: &Queue| {
            queue.messages.iter().position(|parked| contract.stream(&parked.stream).is_some())
        };
        while outcome.is_ok() && self.lane.has_time() {
            let ready = next(&self.queue).filter(|&at| {
                self.queue.messages[at].stream == name && self.queue.messages[at].due <= batch.now
            });
            let Some(mut parked) = ready.and_then(|at| self.queue.messages.remove(at)) else {
                break;
            };
            let mut payload = Vec::new();
            let encoded = parked.payload(schema).map(|row| payload = row);
            let (id, event_time, system_time) =
                (MessageId::Text(parked.id.as_bytes()), parked.event_time, parked.system_time);
            let input = Input {
                stream,
                key: self.lane.key,
                id,
                event_time,
                system_time,
                trigger: 0,
                payload: &payload,
            };
            let called = if encoded.is_ok() { self.call(index, &input).await } else { encoded };
            let Err(error) = called else { continue };
            parked.attempts += 1;
            match self.next_attempt(&error, parked.attempts, batch.now) {
                Some(due) => self.queue.messages.push_front(Parked { due, ..parked }),
                None => {
                    outcome = self.give_up(
                        index,
                        &input,
                        parked.columns.clone().into(),
                        parked.attempts,
                        error,
                    )
                }
            }
        }
        self.arm(index, stream, timer);
        outcome
    }

    async fn on_timer(&mut self, index: u32, fired: &Input<'_>) -> Result {
        let name = self.name(fired.stream);
        let mut due = Vec::from_iter(
            self.queue
                .timers
                .extract_if(.., |timer| timer.stream == name && timer.fires_at == fired.trigger),
        );
        if due.is_empty() {
            due.push(PendingTimer {
                stream: name.to_owned(),
                fires_at: fired.trigger,
                trigger: fired.trigger,
                attempts: 0,
            });
        }
        let now = match self.contract().streams[fired.stream as usize].clock {
            Some(TimeKind::EventTime) => {
                Context::new(self.lane.scope, None).watermark().as_secs().max(fired.trigger)
            }
            _ => self.lane.scope.batch.now,
        };
        let mut outcome = Ok(());
        for mut timer in due {
            let input = Input { trigger: timer.trigger, ..*fired };
            timer.fires_at = now.saturating_add(1);
            if self.lane.has_time() {
                let Err(error) = self.call(index, &input).await else { continue };
                timer.attempts += 1;
                let Some(time) = self.next_attempt(&error, timer.attempts, now) else {
                    let message = Map::from_iter([("trigger", timer.trigger)]).into();
                    outcome =
                        outcome.and(self.give_up(index, &input, message, timer.attempts, error));
                    continue;
                };
                timer.fires_at = time;
            }
            self.set_timer(index, fired.stream, timer.fires_at, fired.event_time);
            self.queue.timers.push(timer);
        }
        outcome
    }
}
