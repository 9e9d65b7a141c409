//! A step flow per order: reserve, charge and ship over HTTP, and undo the first two if the last fails.
//!
//! With `--data-dir`, a run that is killed goes on from the step that it had reached.

mod shop;
mod steps;

use std::process::ExitCode;

use flow_runtime::DataDir;
use flow_runtime::prelude::*;
use flow_runtime::steps::{FileStore, Flow, FlowExecutor};
use shop::ShopConfig;
use steps::{Charge, Client, Reserve, Ship};

#[flow_message(streams = ["orders"])]
struct Order {
    order_id: u64,
    item: String,
    cents: u64,
    address: String,
}

#[flow_message(streams = ["outcomes"])]
struct Outcome {
    order_id: u64,
    is_shipped: bool,
    receipts: Vec<String>,
    error: Option<String>,
}

#[flow_component]
async fn executor(shop: Arc<ShopConfig>, data: Arc<DataDir>) -> Result<FlowExecutor> {
    let policy =
        RetryPolicy::builder().max_attempts(4).initial_delay(Duration::from_millis(50)).build()?;
    let executor = FlowExecutor::new()
        .retry_policy(policy)
        .check_interval(Duration::from_millis(100))
        .component("shop", Arc::new(Client::new(shop::start(&shop, data.path()).await?)?))
        .listener(|flow, step, event| eprintln!("{flow} {}: {event:?}", step.unwrap_or("flow")));
    Ok(match data.path() {
        Some(folder) => executor.store(Arc::new(FileStore::open(folder.join("flows"))?)),
        None => executor,
    })
}

// The whole flow must fit the timeout. If the handler runs again, the flow's id gives it the same
// idempotency keys.
#[flow_computation(id = "fulfilment", key = ["order_id"], timeout = "30s", concurrency = 8)]
async fn fulfil(
    order: Order,
    executor: &Arc<FlowExecutor>,
    outcomes: Stream<Outcome>,
    out: &mut Output<'_>,
) -> Result {
    let flow = Flow::new(format!("order-{}", order.order_id))
        .step("reserve", Reserve { item: order.item })
        .step("charge", Charge { cents: order.cents })
        .step("ship", Ship { address: order.address });
    let result = executor.run(flow).await?;
    let receipts = result.receipts().into_iter().map(String::from).collect();
    let error = result.error().map(|error| error.to_string());
    out.emit(
        outcomes,
        &Outcome { order_id: order.order_id, is_shipped: result.is_success(), receipts, error },
    );
    Ok(())
}

fn main() -> ExitCode {
    App::scan().sample("orders", concat!(env!("CARGO_MANIFEST_DIR"), "/samples/orders.csv")).run()
}

#[test]
fn an_order_with_no_address_fails_at_its_last_step() -> Result {
    let mut fulfilment = flow_runtime::testing::TestComputation::new::<fulfil>(App::scan())?;
    let order = Order { order_id: 1, item: "kettle".into(), cents: 2500, address: String::new() };
    let outcome = fulfilment.send(&order)?.output::<Outcome>()?.remove(0);
    assert_eq!((outcome.is_shipped, outcome.receipts.len()), (false, 2));
    assert!(outcome.error.is_some_and(|error| error.starts_with("step `ship`")));
    Ok(())
}
