//! Telling an outage from a mistake.

use std::sync::Mutex;

use flow_connector_api::lock;
use flow_core::{Error, ErrorKind};
use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{DeliveryResult, ProducerContext};

/// What a client's own threads have met. A call that fails because of it says only that it timed out.
#[derive(Default)]
pub struct Events {
    trouble: Mutex<Option<Error>>,
}

/// What to do about an error that no wait would fix.
fn advice(code: Code) -> Option<&'static str> {
    Some(match code {
        Code::TopicAuthorizationFailed
        | Code::GroupAuthorizationFailed
        | Code::ClusterAuthorizationFailed
        | Code::TransactionalIdAuthorizationFailed => "grant the user that right",
        Code::SaslAuthenticationFailed | Code::UnsupportedSASLMechanism => SASL_ADVICE,
        Code::MessageSizeTooLarge | Code::MessageBatchTooLarge => {
            "set `message.max.bytes` in [kafka] to the topic's limit, so that such a row is rejected before it is sent"
        }
        Code::InvalidTopic => "check the topic's name",
        Code::InvalidTransactionTimeout => "lower `transaction.timeout.ms` in [kafka]",
        Code::InvalidRecord
        | Code::InvalidTimestamp
        | Code::InvalidReplicationFactor
        | Code::InvalidConfig
        | Code::PolicyViolation => "check the topic's settings",
        Code::BadCompression | Code::BadMessage => {
            "the records are damaged; run again, and if they still are, pass them with `rewind`"
        }
        Code::NotImplemented
        | Code::UnsupportedFeature
        | Code::UnsupportedVersion
        | Code::UnsupportedForMessageFormat => "this client and the broker do not fit",
        _ => return None,
    })
}

const SASL_ADVICE: &str = "check the SASL mechanism, user and password";

pub fn code_of(error: &KafkaError) -> Option<Code> {
    match error {
        KafkaError::Transaction(error) => Some(error.code()),
        other => other.rdkafka_error_code(),
    }
}

pub fn classify(error: impl Into<KafkaError>) -> Error {
    let error = error.into();
    match code_of(&error).and_then(advice) {
        Some(advice) => Error::new(ErrorKind::Permanent, format!("{error}; {advice}")),
        None => Error::new(ErrorKind::Network, error.to_string()),
    }
}

impl Events {
    /// The likeliest cause of a call's error. The client's events must have been served.
    pub fn explain(&self, error: KafkaError) -> Error {
        let own = classify(error);
        match lock(&self.trouble).take() {
            Some(trouble) if own.kind() != ErrorKind::Permanent => trouble,
            _ => own,
        }
    }

    fn note(&self, error: Error) {
        let mut trouble = lock(&self.trouble);
        if trouble.as_ref().is_none_or(|known| known.kind() != ErrorKind::Permanent) {
            *trouble = Some(error);
        }
    }
}

impl ClientContext for Events {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!("librdkafka: {facility}: {message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        let permanent = |advice| Error::new(ErrorKind::Permanent, format!("{reason}; {advice}"));
        match code_of(&error) {
            // These say less than the errors before them.
            Some(Code::AllBrokersDown | Code::PartitionEOF) => {}
            // A connection that is lost in a handshake has the same codes.
            Some(Code::Authentication)
                if !reason.contains("Local: ") && !reason.contains("isconnect") =>
            {
                self.note(permanent(SASL_ADVICE));
            }
            Some(Code::SSL) if reason.contains("certificate") => {
                self.note(permanent("check the broker's name and the CA's file"));
            }
            _ => self.note(Error::new(ErrorKind::Network, reason)),
        }
    }
}

impl ConsumerContext for Events {}

impl ProducerContext for Events {
    type DeliveryOpaque = ();

    /// A failure also fails its transaction, whose error may say less.
    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            self.note(classify(error.clone()));
        }
    }
}
