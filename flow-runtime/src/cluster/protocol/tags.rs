//! The tags of the fields that are read or written without prost, in a module for each message.

pub mod batch_request {
    pub const MESSAGES: u64 = 6;
    pub const TIMERS: u64 = 7;
    pub const INTERNAL_STATES: u64 = 8;
    pub const EXTERNAL_STATES: u64 = 9;
    pub const VISITS: u64 = 11;
    pub const JOINED_STATES: u64 = 12;
}

pub mod keyed_message {
    pub const MESSAGE: u64 = 1;
    pub const KEY: u64 = 2;
}

pub mod envelope {
    pub const MESSAGE_ID: u64 = 1;
    pub const SYSTEM_TIMESTAMP: u64 = 2;
    pub const PAYLOAD: u64 = 4;
    pub const STREAM_SPEC_ID: u64 = 5;
    pub const EVENT_TIMESTAMP: u64 = 6;
}

pub mod wakeup {
    pub const MESSAGE_ID: u64 = 1;
    pub const SYSTEM_TIMESTAMP: u64 = 2;
    pub const EVENT_TIMESTAMP: u64 = 3;
    pub const STREAM_ID: u64 = 4;
    pub const KEY: u64 = 5;
    pub const TRIGGER_TIMESTAMP: u64 = 6;
}

pub mod state {
    pub const NAME: u64 = 1;
    pub const ITEMS: u64 = 3;
    pub const FORMAT: u64 = 4;
    pub const PROTO_TYPE: u64 = 5;
}

pub mod state_item {
    pub const KEY: u64 = 1;
    pub const RESET: u64 = 2;
    pub const STATE: u64 = 3;
}

pub mod batch_reply {
    pub const DATA: u64 = 3;
}

pub mod batch_data {
    pub const OUTPUT: u64 = 1;
    pub const INTERNAL_STATES: u64 = 2;
    pub const EXTERNAL_STATES: u64 = 3;
}

pub mod group {
    pub const MESSAGES: u64 = 1;
    pub const TIMERS: u64 = 2;
    pub const PARENT_IDS: u64 = 3;
    pub const DISTRIBUTE: u64 = 4;
    pub const SUFFIXES: u64 = 5;
}

pub mod new_timer {
    pub const TRIGGER_TIMESTAMP: u64 = 1;
    pub const EVENT_TIMESTAMP: u64 = 2;
    pub const STREAM_ID: u64 = 3;
}

pub mod suffix {
    pub const MODE: u64 = 1;
    pub const USER_DEFINED: u64 = 2;
}
