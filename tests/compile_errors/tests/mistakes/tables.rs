use flow_runtime::prelude::*;

#[flow_message(streams = ["orders"], primary_key = ["id"])]
struct Order {
    id: i64,
    customer: String,
}

#[flow_message(streams = ["customers"], primary_key = ["id"])]
struct Customer {
    id: i64,
}

#[flow_message(streams = ["clicks"])]
struct Click {
    id: i64,
    #[event_time]
    time: Timestamp,
}

#[flow_message(streams = ["totals"], primary_key = ["customer"])]
#[derive(Default)]
struct Total {
    customer: String,
    orders: u64,
}

#[flow_message(streams = ["sketches"], primary_key = ["customer"])]
#[derive(Default)]
struct Sketch {
    customer: String,
    orders: ApproxDistinct,
}

#[flow_message(streams = ["counts"])]
#[derive(Default)]
struct Count {
    #[window(key)]
    id: i64,
}

#[flow_message(streams = ["misnamed"], primary_key = ["ib"])]
struct Misnamed {
    id: i64,
}

#[flow_computation(id = "a", key = ["id"])]
fn takes_a_table_as_rows(_: Order) {}

#[flow_computation(id = "b", key = ["id"])]
fn takes_changes_of_a_stream(_: Change<Click>) {}

#[flow_computation(id = "c", map)]
fn maps_a_stream(click: Click) -> Customer {
    Customer { id: click.id }
}

#[flow_computation(id = "d", map)]
fn maps_with_state(order: Order, #[state("seen")] _: &mut u64) -> Customer {
    Customer { id: order.id }
}

#[flow_computation(id = "e", join = tables(on = ["customer"]))]
fn joins_by_another_type(order: Order, _: Customer) -> Order {
    order
}

#[flow_computation(id = "f", group)]
fn groups_by_nothing(_: Order, #[group] _: &mut Total) {}

#[flow_computation(id = "g", key = ["id"], group)]
fn groups_by_another_key(_: Order, #[group] _: &mut Total) {}

#[flow_computation(id = "h", key = ["customer"], group)]
fn cannot_take_back(_: Order, #[group] _: &mut Sketch) {}

#[flow_computation(id = "i", key = ["id"], window = tumbling("1m", revise = "1h"))]
fn revises_a_stream(_: Click, #[window] _: &mut Count) {}

fn main() {}
