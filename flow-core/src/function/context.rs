use super::{Cause, Fired, KeyRow, Message, Scope, Timer, Visit, Visitor};
use crate::record::{FlowType, Record};
use crate::seam::{Input, Role};
use crate::time::Timestamp;
use crate::wording::choices;
use crate::{Error, ErrorKind, Result, bail};

/// The clock, the watermarks, and the key of what is being handled. State is reached through it.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub(crate) scope: &'a Scope<'a>,
    /// `None` in a batch function.
    input: Option<(u32, &'a Input<'a>)>,
}

impl<'a> Context<'a> {
    #[inline]
    pub(crate) fn new(scope: &'a Scope<'a>, input: Option<u32>) -> Self {
        Self { scope, input: input.map(|index| (index, &scope.batch.inputs[index as usize])) }
    }

    /// The context of `input`, which stands in for the batch's input number `index`.
    pub(crate) fn standing_in(scope: &'a Scope<'a>, index: u32, input: &'a Input<'a>) -> Self {
        Self { scope, input: Some((index, input)) }
    }

    #[inline]
    pub(crate) fn input(&self) -> Result<(u32, &'a Input<'a>)> {
        self.input.ok_or_else(|| "a batch mixes keys; pick one with `cx.of(&message)`".into())
    }

    /// The context of one message or timer of a batch.
    ///
    /// # Panics
    ///
    /// May panic if `cause` was kept from an earlier call.
    pub fn of(&self, cause: &impl Cause) -> Self {
        Self::new(self.scope, Some(cause.input()))
    }

    /// The clock. Unlike the system's, it follows `--fast-forward` and a test's virtual time.
    pub fn now(&self) -> Timestamp {
        Timestamp::from_secs(self.scope.batch.now)
    }

    /// The least watermark of the inputs. A message with an earlier event time is late.
    pub fn watermark(&self) -> Timestamp {
        let watermarks =
            self.scope.bindings.feeds.iter().map(|&stream| self.scope.batch.watermarks[stream]);
        Timestamp::from_secs(watermarks.min().unwrap_or(0))
    }

    /// The watermark of one input or timer stream.
    pub fn watermark_of(&self, stream: &str) -> Result<Timestamp> {
        let contract = &self.scope.bindings.contract;
        let known = contract
            .streams
            .iter()
            .filter(|known| known.role != Role::Output)
            .map(|known| known.id.as_str());
        match contract.stream(stream).filter(|&index| contract.streams[index].role != Role::Output)
        {
            Some(index) => Ok(Timestamp::from_secs(self.scope.batch.watermarks[index])),
            None => bail!("`{stream}` is not an input or a timer; {}", choices(stream, known)),
        }
    }

    /// One column of the current key.
    pub fn key<T: FlowType<'a>>(&self, column: &str) -> Result<T> {
        self.key_row()?.get(column)
    }

    pub(crate) fn key_row(&self) -> Result<KeyRow<'a>> {
        let encoded = self.scope.batch.keys[self.input()?.1.key as usize];
        Ok(KeyRow { schema: &self.scope.bindings.contract.key, encoded })
    }

    /// The stream that the current message, timer or visit came from.
    pub fn stream(&self) -> Result<&'a str> {
        let contract = &self.scope.bindings.contract;
        Ok(crate::definition::unkeyed(
            &contract.streams[self.input()?.1.stream as usize].id,
            &contract.id,
        ))
    }

    /// The id of the current message, timer or visit. It is the same on every replay.
    pub fn message_id(&self) -> Result<String> {
        Ok(self.input()?.1.id.to_string())
    }

    #[inline]
    pub(crate) fn message<R: Record>(&self) -> Result<Message<R::At<'a>>> {
        let (index, input) = self.input()?;
        let binding = self.scope.bindings.inputs[input.stream as usize]
            .as_ref()
            .ok_or("the stream has no schema")?;
        let value = binding
            .decode::<R>(input.payload)
            .map_err(|error| Error::new(ErrorKind::Permanent, error))?;
        Ok(Message {
            value,
            input: index,
            event_time: input.event_time,
            system_time: input.system_time,
        })
    }

    pub(crate) fn fired(&self) -> Result<Fired> {
        let (index, input) = self.input()?;
        let timer =
            self.scope.bindings.timers.iter().position(|&stream| stream == input.stream).map(Timer);
        Ok(Fired { input: index, timer, trigger: input.trigger, event_time: input.event_time })
    }

    pub(crate) fn visit(&self) -> Result<Visit> {
        let (index, input) = self.input()?;
        let visitor = self
            .scope
            .bindings
            .visitors
            .iter()
            .position(|&stream| stream == input.stream)
            .map(Visitor);
        Ok(Visit { input: index, visitor })
    }
}
