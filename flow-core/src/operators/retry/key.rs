//! One key's inputs, run against its queue.

use std::time::Duration;

use super::queue::{Parked, PendingTimer, Queue, STATE};
use super::settings::{RetriedInput, Settings};
use crate::calls::KeyCalls;
use crate::error::Place;
use crate::function::Context;
use crate::operators::{KeyOperator, Progress, is_operator_timer};
use crate::record::{Binding, Record, Row};
use crate::retry::DeadLetter;
use crate::schema::Schema;
use crate::seam::{Emitted, FailedAttempt, Inherited, Input, Lineage, MessageId, NewTimer, Role};
use crate::spec::TimeKind;
use crate::time::Timestamp;
use crate::yson::{Map, Yson};
use crate::{BoxFuture, Error, Result};

#[derive(Clone)]
pub(super) struct KeyRetries<'j> {
    pub settings: &'j Settings,
    pub queue: Queue,
}

impl<'j> KeyOperator<'j> for KeyRetries<'j> {
    fn handle<'s>(
        &'s mut self,
        calls: &'s mut KeyCalls<'_>,
        index: u32,
    ) -> BoxFuture<'s, Result<Progress>> {
        let attempts = Attempts { settings: self.settings, queue: &mut self.queue, calls, index };
        Box::pin(attempts.run())
    }

    fn checkpoint(&self) -> Box<dyn KeyOperator<'j> + 'j> {
        Box::new(self.clone())
    }

    fn close(&self, calls: &mut KeyCalls<'_>) -> Result {
        let value = self.queue.encode().at(|| format!("state `{STATE}`"))?;
        calls.write_state(self.settings.state, value.as_deref());
        let batch = calls.batch();
        if batch.budget.is_some() {
            let key = batch.keys[calls.key as usize];
            self.settings.waiting_keys.note(key, !self.queue.messages().is_empty());
        }
        Ok(())
    }
}

/// The attempts that one input of the batch leads to.
struct Attempts<'s, 'a> {
    settings: &'s Settings,
    queue: &'s mut Queue,
    calls: &'s mut KeyCalls<'a>,
    /// The input, which is the parent of all output.
    index: u32,
}

impl<'a> Attempts<'_, 'a> {
    async fn run(mut self) -> Result<Progress> {
        let input = &self.calls.batch().inputs[self.index as usize];
        let role = self.calls.contract().streams[input.stream as usize].role;
        let mut inputs = self.settings.inputs.iter();
        match inputs.find(|retried| [retried.stream, retried.timer].contains(&input.stream)) {
            Some(&retried) if role == Role::Timer => return self.on_retry(retried).await,
            Some(&retried) => return self.on_message(input, retried).await,
            None if role == Role::Timer => self.on_timer(input).await?,
            None => self.call(input).await?,
        }
        Ok(Progress::Done)
    }

    async fn on_message(&mut self, input: &Input<'_>, retried: RetriedInput) -> Result<Progress> {
        if self.queue.messages().is_empty() {
            self.attempt(input, retried).await?;
            return Ok(Progress::Done);
        }

        let parked = self.parked(input, 0, 0)?;
        match self.lacks_room(&parked)? {
            None => self.park(parked, retried)?,
            Some(_) if self.make_room(retried).await? => return Ok(Progress::Unfinished),
            Some(reason) => self.give_up(input, parked.columns.into(), 0, reason.into())?,
        }
        Ok(Progress::Done)
    }

    /// Calls the handler for a message that has none ahead of it. One that fails is parked, unless
    /// a worker could not keep it: then it waits here, which holds the worker back.
    async fn attempt(&mut self, input: &Input<'_>, retried: RetriedInput) -> Result {
        let mut attempts = 0;
        let mut due = 0;
        while self.calls.may_call_after(self.time_until(due)).await {
            let Err(error) = self.call(input).await else { return Ok(()) };
            attempts = u32::saturating_add(attempts, 1);
            let Some(next) = self.next_attempt(&error, attempts, self.calls.now()) else {
                return self.give_up(input, self.columns(input)?.into(), attempts, error);
            };
            due = next;

            let parked = self.parked(input, attempts, due)?;
            let is_crowded = self.is_under_worker() && self.settings.waiting_keys.is_full();
            if !is_crowded && self.lacks_room(&parked)?.is_none() {
                return self.park(parked, retried);
            }
        }
        self.park(self.parked(input, attempts, due)?, retried)
    }

    /// Why the queue cannot take the message.
    fn lacks_room(&self, parked: &Parked) -> Result<Option<String>> {
        let waiting = self.queue.messages().len();
        let fix = if waiting >= self.settings.max_parked {
            "raise `max_parked`"
        } else if self.is_under_worker() && !self.queue.fits_in_a_cell(parked)? {
            "they fill the 16 MiB that a cluster stores per key"
        } else {
            return Ok(None);
        };
        Ok(Some(format!("{waiting} messages of this key are already waiting; {fix}")))
    }

    /// Runs the head of a full queue without its timer, which a worker under a backlog fires too
    /// late. `false` if the batch has no time to wait until it is due.
    async fn make_room(&mut self, retried: RetriedInput) -> Result<bool> {
        let Some((first, due)) = self.first(retried).filter(|_| self.is_under_worker()) else {
            return Ok(false);
        };
        let delay = self.time_until(due);
        let is_worth_it = delay.is_zero() || self.calls.has_time_after(delay);
        if !is_worth_it || !self.calls.may_call_after(delay).await {
            return Ok(false);
        }
        self.retry(first, retried.stream).await?;
        Ok(true)
    }

    /// Runs the head of the queue, if it belongs to this timer's input.
    async fn on_retry(&mut self, retried: RetriedInput) -> Result<Progress> {
        if let Some((first, due)) = self.first(retried)
            && due <= self.calls.now()
            && self.calls.has_time_after(Duration::ZERO)
            && self.calls.may_call().await
        {
            if let Err(error) = self.retry(first, retried.stream).await {
                self.arm(retried);
                return Err(error);
            }
            return Ok(Progress::Unfinished);
        }
        self.arm(retried);
        Ok(Progress::Done)
    }

    async fn retry(&mut self, position: usize, stream: u32) -> Result {
        let parked = self.queue.remove(position)?;
        let mut input = Input {
            stream,
            key: self.calls.key,
            id: MessageId::Text(parked.id.as_bytes()),
            event_time: parked.event_time,
            system_time: parked.system_time,
            trigger: 0,
            payload: &[],
        };
        let payload;
        let outcome = match parked.payload(self.schema(stream)?) {
            Ok(row) => {
                payload = row;
                input.payload = &payload;
                self.call(&input).await
            }
            Err(error) => Err(error),
        };
        let Err(error) = outcome else { return Ok(()) };

        let attempts = parked.attempts.saturating_add(1);
        match self.next_attempt(&error, attempts, self.calls.now()) {
            Some(due) => self.queue.insert(0, Parked { attempts, due, ..parked }),
            None => self.give_up(&input, parked.columns.into(), attempts, error),
        }
    }

    async fn on_timer(&mut self, fired: &Input<'_>) -> Result {
        let name = self.name(fired.stream);
        let is_due =
            |timer: &mut PendingTimer| timer.stream == name && timer.fires_at == fired.trigger;
        let mut due = Vec::from_iter(self.queue.timers.extract_if(.., is_due));
        if due.is_empty() {
            due.push(PendingTimer::new(name, fired.trigger));
        }
        let now = match self.calls.contract().streams[fired.stream as usize].clock {
            Some(TimeKind::EventTime) => {
                Context::new(self.calls.scope, None).watermark().as_secs().max(fired.trigger)
            }
            _ => self.calls.now(),
        };

        let mut outcome = Ok(());
        for timer in due {
            outcome = outcome.and(self.fire(timer, fired, now).await);
        }
        outcome
    }

    /// Calls the timer's handler, or sets the timer again. `now` is in the timer's kind of time.
    async fn fire(&mut self, mut timer: PendingTimer, fired: &Input<'_>, now: u64) -> Result {
        timer.fires_at = now.saturating_add(1);
        if self.calls.may_call().await {
            let input = Input { trigger: timer.trigger, ..*fired };
            let Err(error) = self.call(&input).await else { return Ok(()) };

            timer.attempts = timer.attempts.saturating_add(1);
            let Some(time) = self.next_attempt(&error, timer.attempts, now) else {
                if is_operator_timer(&self.calls.contract().streams[fired.stream as usize]) {
                    let attempts = timer.attempts;
                    return Err(format!("{error} (gave up after {attempts} attempts)").into());
                }
                let message = Map::from_iter([("trigger", timer.trigger)]).into();
                return self.give_up(&input, message, timer.attempts, error);
            };
            timer.fires_at = time;
        }
        self.set_timer(fired.stream, timer.fires_at, fired.event_time);
        self.queue.timers.push(timer);
        Ok(())
    }

    /// Calls the handler, and notes the timers that it sets.
    async fn call(&mut self, input: &Input<'_>) -> Result {
        let before = self.calls.effects.timers.len();
        self.calls.call(self.index, input).await?;

        for set in &self.calls.effects.timers[before..] {
            let pending = PendingTimer::new(self.name(set.stream), set.trigger);
            if !self.queue.timers.contains(&pending) {
                self.queue.timers.push(pending);
            }
        }
        Ok(())
    }

    /// When to try again, counting from `now`; `None` to give up.
    fn next_attempt(&mut self, error: &Error, attempts: u32, now: u64) -> Option<u64> {
        let policy = &self.settings.policy;
        if !policy.should_retry(error, attempts) {
            return None;
        }
        let attempt =
            FailedAttempt { key: self.key_json(), cause: format!("attempt {attempts}: {error}") };
        let counts = &mut self.calls.effects.counts;
        counts.retries += 1;
        counts.last_retry = Some(attempt);
        let due = Timestamp::from_secs(now) + policy.delay_after(attempts);
        Some(due.as_secs().max(now.saturating_add(1)))
    }

    fn parked(&self, input: &Input<'_>, attempts: u32, due: u64) -> Result<Parked> {
        Ok(Parked {
            stream: self.name(input.stream).to_owned(),
            id: input.id.to_string(),
            event_time: input.event_time,
            system_time: input.system_time,
            columns: self.columns(input)?,
            attempts,
            due,
        })
    }

    fn park(&mut self, parked: Parked, retried: RetriedInput) -> Result {
        self.queue.insert(self.queue.messages().len(), parked)?;
        self.arm(retried);
        Ok(())
    }

    /// Keeps a timer pending for as long as the input has parked messages.
    fn arm(&mut self, retried: RetriedInput) {
        let name = self.name(retried.stream);
        let own = self.queue.messages().iter().filter(|parked| parked.stream == name);
        let least_event_time = own.map(|parked| parked.event_time).min();
        if let (Some(event_time), Some(head)) = (least_event_time, self.queue.messages().front()) {
            let trigger = head.due.max(self.calls.batch().now.saturating_add(1));
            self.set_timer(retried.timer, trigger, event_time);
        }
    }

    fn set_timer(&mut self, stream: u32, trigger: u64, event_time: u64) {
        self.calls.effects.timers.push(NewTimer {
            stream,
            trigger,
            lineage: Lineage::One(self.index),
            event_time,
            inherited: Inherited::default(),
        });
    }

    fn give_up(&mut self, input: &Input<'_>, message: Yson, attempts: u32, error: Error) -> Result {
        let Some(output) = self.settings.dead_letters else {
            let message = serde_json::to_string(&message)?;
            return Err(format!("{error} (gave up after {attempts} attempts on {message}; `dead_letters = \"stream\"` would keep it)").into());
        };
        let contract = self.calls.contract();
        let batch = self.calls.batch();
        let letter = DeadLetter {
            computation: contract.id.clone(),
            message_id: input.id.to_string(),
            failed_at: Timestamp::from_secs(batch.now),
            stream: self.name(input.stream).to_owned(),
            key: self.key_json(),
            message,
            cause: error.to_string(),
            attempts,
        };

        let (stream, binding) = &self.calls.scope.bindings.outputs[output];
        let effects = &mut self.calls.effects;
        let start = effects.bytes.len();
        binding.encode(&letter, None, &mut effects.bytes)?;
        effects.messages.push(Emitted {
            event_time: input.event_time,
            ..Emitted::new(*stream, start..effects.bytes.len(), Lineage::One(self.index))
        });

        let cause = match attempts {
            0 => letter.cause,
            _ => format!("attempt {attempts}: {}", letter.cause),
        };
        effects.counts.add_dead_letter(FailedAttempt { key: letter.key, cause });
        Ok(())
    }

    fn key_json(&self) -> String {
        self.calls.contract().key_json(self.calls.batch().keys[self.calls.key as usize])
    }

    fn first(&self, retried: RetriedInput) -> Option<(usize, u64)> {
        self.queue.first(self.calls.contract(), self.name(retried.stream))
    }

    fn time_until(&self, due: u64) -> Duration {
        Duration::from_secs(due.saturating_sub(self.calls.now()))
    }

    fn is_under_worker(&self) -> bool {
        self.calls.batch().budget.is_some()
    }

    fn name(&self, stream: u32) -> &'a str {
        &self.calls.contract().streams[stream as usize].id
    }

    fn schema(&self, stream: u32) -> Result<&'a Schema> {
        let schema = &self.calls.contract().streams[stream as usize].schema;
        Ok(schema.as_ref().ok_or("the stream has no schema")?)
    }

    fn columns(&self, input: &Input<'_>) -> Result<Map> {
        let untyped = Binding::reader(Row::TYPE, self.schema(input.stream)?)?;
        Ok(untyped.decode::<Row>(input.payload)?.0)
    }
}
