//! The service's proto2 messages. Ids, keys and payloads are `Bytes`, which borrow from the request.

use std::fmt;

use bytes::Bytes;

/// Declares messages as `tag name: Type = (prost's options)`.
macro_rules! messages {
    ($($name:ident $(: $($derive:ident),+)? { $($tag:literal $field:ident: $ty:ty = ($($options:tt)*),)* })*) => {$(
        #[derive(Clone, PartialEq, prost::Message $($(, $derive)+)?)]
        pub struct $name {
            $(#[prost($($options)*, tag = $tag)] pub $field: $ty,)*
        }
    )*};
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
pub enum ResponseStatus {
    Ok = 0,
    Failed = 1,
    JobNotFound = 2,
    ResourceNotInitialized = 4,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
pub enum ResourceCommand {
    Init = 0,
    Unload = 1,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
pub enum ResourceStatus {
    Ok = 0,
    Failed = 1,
    NotFound = 2,
    NotInitialized = 3,
    Unsupported = 4,
    Stale = 5,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
pub enum SuffixMode {
    SequenceNumber = 0,
    PayloadHash = 1,
    UserDefined = 2,
}

messages! {
    Guid: Copy, Eq, Hash {
        1 first: u64 = (fixed64, required),
        2 second: u64 = (fixed64, required),
    }
    ErrorInfo {
        1 code: i32 = (int32, required),
        2 message: Option<String> = (string, optional),
    }
    Envelope {
        1 message_id: Bytes = (bytes = "bytes", required),
        2 system_timestamp: u64 = (uint64, required),
        4 payload: Bytes = (bytes = "bytes", required),
        5 stream_spec_id: i64 = (int64, required),
        6 event_timestamp: Option<u64> = (uint64, optional),
    }
    KeyedMessage {
        1 message: Envelope = (message, required),
        2 key: Bytes = (bytes = "bytes", required),
    }
    Wakeup {
        1 message_id: Bytes = (bytes = "bytes", required),
        2 system_timestamp: u64 = (uint64, required),
        3 event_timestamp: Option<u64> = (uint64, optional),
        4 stream_id: Bytes = (bytes = "bytes", required),
        5 key: Bytes = (bytes = "bytes", required),
        6 trigger_timestamp: Option<u64> = (uint64, optional),
    }
    StateItem {
        1 key: Bytes = (bytes = "bytes", required),
        2 reset: bool = (bool, required),
        3 state: Option<Bytes> = (bytes = "bytes", optional),
    }
    State {
        1 name: String = (string, required),
        2 schema: Option<Bytes> = (bytes = "bytes", optional),
        3 items: Vec<StateItem> = (message, repeated),
        4 format: Option<i32> = (int32, optional),
        5 proto_type: Option<String> = (string, optional),
    }
    Stream {
        1 stream_id: String = (string, required),
        2 stream_spec_id: i64 = (int64, required),
        3 schema: Vec<u8> = (bytes = "vec", required),
    }
    ResourceReference {
        1 resource_id: String = (string, required),
        2 incarnation_id: Guid = (message, required),
        3 configuration_generation: u64 = (uint64, required),
        4 alias: Option<String> = (string, optional),
    }
    JobInfo {
        1 spec: Bytes = (bytes = "bytes", required),
        2 dynamic_spec: Bytes = (bytes = "bytes", required),
        3 streams: Vec<Stream> = (message, repeated),
        4 resources: Vec<ResourceReference> = (message, repeated),
    }
    Watermark {
        1 stream_id: String = (string, required),
        2 watermark: u64 = (uint64, required),
    }
    NewTimer {
        1 trigger_timestamp: u64 = (uint64, required),
        2 event_timestamp: Option<u64> = (uint64, optional),
        3 stream_id: Option<Bytes> = (bytes = "bytes", optional),
    }
    Suffix {
        1 mode: Option<i32> = (enumeration = "SuffixMode", optional),
        2 user_defined: Option<Vec<u8>> = (bytes = "vec", optional),
    }
    Metrics {
        1 allocated_bytes: i64 = (int64, required),
        2 cpu_time_ns: i64 = (int64, required),
    }
    Group {
        1 messages: Vec<Envelope> = (message, repeated),
        2 timers: Vec<NewTimer> = (message, repeated),
        3 parent_ids: Vec<Bytes> = (bytes = "bytes", repeated),
        4 distribute: Vec<bool> = (bool, repeated, packed = "false"),
        5 suffixes: Vec<Suffix> = (message, repeated),
    }
    BatchData {
        1 output: Vec<Group> = (message, repeated),
        2 internal_states: Vec<State> = (message, repeated),
        3 external_states: Vec<State> = (message, repeated),
    }
    BatchRequest {
        1 request_id: Guid = (message, required),
        2 job_id: Guid = (message, required),
        3 computation_id: String = (string, required),
        4 job_info: Option<JobInfo> = (message, optional),
        5 streams: Vec<Stream> = (message, repeated),
        6 messages: Vec<KeyedMessage> = (message, repeated),
        7 timers: Vec<Wakeup> = (message, repeated),
        8 internal_states: Vec<State> = (message, repeated),
        9 external_states: Vec<State> = (message, repeated),
        10 watermarks: Vec<Watermark> = (message, repeated),
        11 visits: Vec<Wakeup> = (message, repeated),
        12 joined_states: Vec<State> = (message, repeated),
    }
    BatchReply {
        1 request_id: Guid = (message, required),
        2 job_id: Guid = (message, required),
        3 data: Option<BatchData> = (message, optional),
        4 metrics: Metrics = (message, required),
        5 status: i32 = (enumeration = "ResponseStatus", required),
    }
    InfoReply {
        1 payload: Vec<u8> = (bytes = "vec", required),
        2 status: i32 = (enumeration = "ResponseStatus", required),
    }
    PutJobRequest {
        1 request_id: Guid = (message, required),
        2 job_id: Guid = (message, required),
        3 computation_id: String = (string, required),
        4 job_info: JobInfo = (message, required),
    }
    PutJobReply {
        1 request_id: Guid = (message, required),
        2 job_id: Guid = (message, required),
        3 metrics: Metrics = (message, required),
        4 status: i32 = (enumeration = "ResponseStatus", required),
    }
    RemoveJobRequest {
        1 request_id: Guid = (message, required),
        2 job_id: Guid = (message, required),
    }
    RemoveJobReply {
        1 request_id: Guid = (message, required),
        2 job_id: Guid = (message, required),
        3 status: i32 = (enumeration = "ResponseStatus", required),
    }
    ListJobsRequest {
        1 request_id: Guid = (message, required),
    }
    ListJobsReply {
        1 request_id: Guid = (message, required),
        2 job_ids: Vec<Guid> = (message, repeated),
        3 process_id: i64 = (int64, required),
        4 status: i32 = (enumeration = "ResponseStatus", required),
    }
    ResourceRequest {
        1 request_id: Guid = (message, required),
        2 resource_id: String = (string, required),
        3 command: i32 = (enumeration = "ResourceCommand", required),
        4 argument: Option<Vec<u8>> = (bytes = "vec", optional),
    }
    ResourceReply {
        1 request_id: Guid = (message, required),
        2 status: i32 = (enumeration = "ResourceStatus", required),
        3 error: Option<ErrorInfo> = (message, optional),
    }
    JfrReply {
        1 status: i32 = (enumeration = "ResponseStatus", required),
        3 error_message: Option<String> = (string, optional),
    }
}

impl fmt::Display for Guid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{:x}-{:x}-{:x}-{:x}",
            self.second >> 32,
            self.second as u32,
            self.first >> 32,
            self.first as u32
        )
    }
}
