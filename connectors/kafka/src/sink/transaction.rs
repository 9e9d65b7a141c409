//! A transactional producer, whose calls fail once the brokers stop answering.
//!
//! After any failure it is dropped. The next one's start settles what it left open.

use std::time::{Duration, Instant};

use flow_connector_api::ConnectorContext;
use flow_core::{Error, Result};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer, PurgeConfig};

use crate::cluster::{Cluster, Properties};
use crate::errors::{Events, code_of};

/// How long nothing may move before an attempt fails, and how long once the run is to stop.
const PATIENCE: Duration = Duration::from_secs(10);
const PATIENCE_AT_STOP: Duration = Duration::from_secs(1);
const CALL_TIME: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(1);
const NAP: Duration = Duration::from_micros(500);
/// A producer is also fenced when an outage outlasts its transaction. If it was by another copy,
/// that one's mark must have time to appear, or starting again would fence it in turn.
const PAUSE_WHEN_FENCED: Duration = Duration::from_secs(2);
/// The most that librdkafka takes for `message.max.bytes`.
const MOST_MESSAGE_BYTES: usize = 1_000_000_000;

pub struct Transactions {
    producer: BaseProducer<Events>,
    context: ConnectorContext,
    /// When the open transaction began.
    began_at: Option<Instant>,
}

impl Transactions {
    /// Fences any other producer with this id, and ends its transaction.
    pub fn start(
        cluster: &Cluster,
        id: &str,
        defaults: Properties<'_>,
        record_bytes: usize,
        context: &ConnectorContext,
    ) -> Result<Self> {
        let record_bytes = record_bytes.clamp(1000, MOST_MESSAGE_BYTES).to_string();
        let fixed = [("transactional.id", id), ("message.max.bytes", &record_bytes)];
        let own = [("queue.buffering.max.kbytes", "32768"), ("linger.ms", "2")];
        let producer = cluster.client(&[&own, defaults].concat(), &fixed)?;
        let started = Self { producer, context: context.clone(), began_at: None };
        started.call(|| started.producer.init_transactions(CALL_TIME))?;
        Ok(started)
    }

    pub fn began_at(&self) -> Option<Instant> {
        self.began_at
    }

    /// Begins a transaction, unless one is open.
    pub fn begin(&mut self) -> Result {
        if self.began_at.is_none() {
            self.call(|| self.producer.begin_transaction())?;
            self.began_at = Some(Instant::now());
        }
        Ok(())
    }

    pub fn send(&self, mut record: BaseRecord<'_, [u8], [u8]>) -> Result {
        loop {
            match self.producer.send(record) {
                Ok(()) => return Ok(()),
                Err((KafkaError::MessageProduction(Code::QueueFull), unsent)) => {
                    self.drain_to(self.producer.in_flight_count() / 2)?;
                    record = unsent;
                }
                Err((error, _)) => return Err(self.explain(error)),
            }
        }
    }

    pub fn commit(&mut self) -> Result {
        self.drain_to(0)?;
        self.call(|| self.producer.commit_transaction(CALL_TIME))?;
        self.began_at = None;
        Ok(())
    }

    /// Serves the client's events, which would otherwise pile up while no rows come.
    pub fn idle(&self) {
        self.producer.poll(POLL);
    }

    fn has_waited_enough(&self, since: Instant) -> bool {
        since.elapsed() > if self.context.is_asked_to_stop() { PATIENCE_AT_STOP } else { PATIENCE }
    }

    /// Waits until no more than so many records are on their way.
    fn drain_to(&self, records: i32) -> Result {
        let mut left = self.producer.in_flight_count();
        let mut moved_at = Instant::now();
        while left > records {
            // Given any time, `poll` takes all of it, and spins through its last millisecond.
            self.producer.poll(Duration::ZERO);
            let now_left = self.producer.in_flight_count();
            if now_left < left {
                moved_at = Instant::now();
            } else if self.has_waited_enough(moved_at) {
                return Err(self.explain(KafkaError::Flush(Code::OperationTimedOut)));
            } else {
                std::thread::sleep(NAP);
            }
            left = now_left;
        }
        Ok(())
    }

    /// A call that has timed out goes on in the background, and calling again waits for it.
    fn call(&self, call: impl Fn() -> KafkaResult<()>) -> Result {
        let started = Instant::now();
        loop {
            match call() {
                Ok(()) => return Ok(()),
                Err(KafkaError::Transaction(error))
                    if error.is_retriable() && !self.has_waited_enough(started) => {}
                Err(error) => return Err(self.explain(error)),
            }
        }
    }

    fn explain(&self, error: KafkaError) -> Error {
        self.producer.poll(POLL);
        let fatal = self.producer.client().fatal_error().map(|(code, _)| code);
        let is_fenced =
            |code| matches!(code, Code::Fenced | Code::ProducerFenced | Code::InvalidProducerEpoch);
        if code_of(&error).into_iter().chain(fatal).any(is_fenced)
            && !self.context.is_asked_to_stop()
        {
            std::thread::sleep(PAUSE_WHEN_FENCED);
        }
        self.producer.context().explain(error)
    }
}

impl Drop for Transactions {
    /// An open transaction stalls the topic's readers, until the next start or its timeout.
    fn drop(&mut self) {
        if self.began_at.is_some() {
            self.producer.purge(PurgeConfig::default().queue().inflight());
            let aborted = self
                .producer
                .flush(CALL_TIME)
                .and_then(|()| self.producer.abort_transaction(CALL_TIME));
            if let Err(error) = aborted {
                tracing::debug!("a Kafka transaction is left open: {error}");
            }
        }
    }
}
