use flow_runtime::prelude::*;

#[flow_message]
struct NoStreams {
    a: u8,
}

#[flow_message(stream = ["a"])]
struct UnknownOption {
    a: u8,
}

#[flow_message(streams = ["not an id"])]
struct BadId {
    a: u8,
}

#[flow_message(streams = ["b"])]
struct Tuple(u8);

#[flow_message(streams = ["c"])]
struct Generic<T> {
    a: T,
}

#[flow_message(streams = ["d"])]
struct Unsupported {
    a: std::net::IpAddr,
}

#[flow_message(streams = ["e"])]
struct TwoColumnsOfOneName {
    a: u8,
    #[column(rename = "a")]
    b: u8,
}

#[flow_message(streams = ["f"])]
struct NotATime {
    #[event_time]
    a: bool,
}

#[flow_message(streams = ["g"])]
struct BadDuration {
    #[event_time(out_of_orderness = "soon")]
    a: u64,
}

#[flow_message(streams = ["h"])]
struct TwoTimes {
    #[event_time]
    a: u64,
    #[event_time]
    b: u64,
}

#[derive(FlowType)]
enum WithData {
    A(u8),
}

fn main() {}
