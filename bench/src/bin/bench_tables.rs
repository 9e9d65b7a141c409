//! Keeps a table's rows in the data folder, to measure what reading them costs.

use flow_runtime::prelude::*;

#[flow_message(streams = ["orders"], primary_key = ["id"])]
struct Order<'a> {
    id: i64,
    customer_id: i64,
    #[column(decimal(18, 2))]
    amount: Decimal,
    status: &'a str,
}

#[flow_computation(id = "reader")]
fn read(_: Change<Order<'_>>) {}

fn main() -> std::process::ExitCode {
    flow_runtime::run()
}
