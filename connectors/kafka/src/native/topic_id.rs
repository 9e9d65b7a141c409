//! A topic's id, which tells it from an earlier one of its name.
//!
//! The `rdkafka` crate does not wrap librdkafka's call for it, and its metadata leaves the id out.

use std::ffi::CString;

use flow_core::Result;
use rdkafka::bindings as native;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::types::RDKafkaAdminOp;

use crate::cluster::{Consumer, REQUEST_TIME, explain};

pub type TopicId = [i64; 2];

/// One of librdkafka's objects, with the function that frees it.
struct Owned<T>(*mut T, unsafe extern "C" fn(*mut T));

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if !self.0.is_null() {
            // SAFETY: librdkafka has made the object, and nothing else frees it.
            unsafe { (self.1)(self.0) }
        }
    }
}

/// `None` from brokers before 2.8, which have no ids.
pub fn topic_id(consumer: &Consumer, topic: &str) -> Result<Option<TopicId>> {
    let failed = |code| explain(consumer, KafkaError::MetadataFetch(code));
    let answer = describe(consumer, &CString::new(topic)?);
    if answer.0.is_null() {
        return Err(failed(Code::OperationTimedOut));
    }
    Ok(Some(id_in(&answer).map_err(failed)?).filter(|id| *id != [0, 0]))
}

/// Null if no answer has come.
fn describe(consumer: &Consumer, topic: &CString) -> Owned<native::rd_kafka_event_t> {
    let client = consumer.client().native_ptr();
    let millis = REQUEST_TIME.as_millis() as i32;
    let mut names = [topic.as_ptr()];
    let mut problem = [0; 128];
    // SAFETY: the client and the name are borrowed for the whole block. The request copies the names
    // and the options, and counts its own reference to the queue, so a late answer does no harm.
    unsafe {
        let queue = Owned(native::rd_kafka_queue_new(client), native::rd_kafka_queue_destroy);
        let topics = Owned(
            native::rd_kafka_TopicCollection_of_topic_names(names.as_mut_ptr(), names.len()),
            native::rd_kafka_TopicCollection_destroy,
        );
        let options = Owned(
            native::rd_kafka_AdminOptions_new(
                client,
                RDKafkaAdminOp::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS,
            ),
            native::rd_kafka_AdminOptions_destroy,
        );
        native::rd_kafka_AdminOptions_set_request_timeout(
            options.0,
            millis,
            problem.as_mut_ptr(),
            problem.len(),
        );
        native::rd_kafka_DescribeTopics(client, topics.0, options.0, queue.0);
        Owned(native::rd_kafka_queue_poll(queue.0, 2 * millis), native::rd_kafka_event_destroy)
    }
}

fn id_in(answer: &Owned<native::rd_kafka_event_t>) -> Result<TopicId, Code> {
    // SAFETY: the event is not null, and is the answer to `DescribeTopics`, as its queue had no other
    // use. All that is read belongs to the event, and is checked for null or by its count first.
    unsafe {
        let code = Code::from(native::rd_kafka_event_error(answer.0));
        let result = native::rd_kafka_event_DescribeTopics_result(answer.0);
        if code != Code::NoError || result.is_null() {
            return Err(code);
        }
        let mut count = 0;
        let topics = native::rd_kafka_DescribeTopics_result_topics(result, &raw mut count);
        if count == 0 {
            return Err(Code::UnknownTopicOrPartition);
        }
        let error = native::rd_kafka_TopicDescription_error(*topics);
        if !error.is_null() {
            return Err(native::rd_kafka_error_code(error).into());
        }
        let id = native::rd_kafka_TopicDescription_topic_id(*topics);
        Ok([
            native::rd_kafka_Uuid_most_significant_bits(id),
            native::rd_kafka_Uuid_least_significant_bits(id),
        ])
    }
}
