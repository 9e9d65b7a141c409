//! Gives each order the exchange rate of its time, and tells whether it was paid within 15 minutes.

use std::process::ExitCode;

use flow_runtime::jiff;
use flow_runtime::prelude::*;

#[flow_message(streams = ["orders"])]
struct Order<'a> {
    order_id: u64,
    currency: &'a str,
    #[column(decimal(18, 2))]
    amount: Decimal,
    #[event_time(out_of_orderness = "30s")]
    time: jiff::Timestamp,
}

#[flow_message(streams = ["rates"])]
struct Rate<'a> {
    currency: &'a str,
    #[column(decimal(18, 6))]
    rate: Decimal,
    #[event_time(out_of_orderness = "30s")]
    time: jiff::Timestamp,
}

#[flow_message(streams = ["payments"])]
struct Payment {
    order_id: u64,
    #[event_time(out_of_orderness = "30s")]
    time: jiff::Timestamp,
}

#[flow_message(streams = ["priced"])]
struct Priced {
    order_id: u64,
    #[column(decimal(18, 2))]
    amount: Decimal,
    #[column(decimal(18, 6))]
    rate: Option<Decimal>,
    #[event_time]
    time: jiff::Timestamp,
}

#[flow_message(streams = ["paid"])]
struct Paid {
    order_id: u64,
    #[column(decimal(18, 2))]
    amount: Decimal,
    #[column(decimal(18, 6))]
    rate: Option<Decimal>,
    paid_at: jiff::Timestamp,
}

#[flow_message(streams = ["unpaid"])]
struct Unpaid {
    order_id: u64,
    #[column(decimal(18, 2))]
    amount: Decimal,
}

#[flow_computation(id = "pricing", key = ["currency"], join = as_of, late = ["unpriced_orders", "late_rates"])]
fn price(order: Order<'_>, rate: Option<Rate<'_>>, priced: Stream<Priced>, out: &mut Output) {
    let Order { order_id, amount, time, .. } = order;
    out.emit(priced, &Priced { order_id, amount, rate: rate.map(|rate| rate.rate), time });
}

#[flow_computation(id = "settling", key = ["order_id"], join = interval("0s", "15m"), late = ["late_orders", "late_payments"])]
fn settle(
    order: Priced,
    payment: Option<Payment>,
    paid: Stream<Paid>,
    unpaid: Stream<Unpaid>,
    out: &mut Output,
) {
    let Priced { order_id, amount, rate, .. } = order;
    match payment {
        Some(payment) => out.emit(paid, &Paid { order_id, amount, rate, paid_at: payment.time }),
        None => out.emit(unpaid, &Unpaid { order_id, amount }),
    };
}

fn main() -> ExitCode {
    let sample = |name| format!("{}/samples/payments/{name}.csv", env!("CARGO_MANIFEST_DIR"));
    App::scan()
        .sample("orders", sample("orders"))
        .sample("rates", sample("rates"))
        .sample("payments", sample("payments"))
        .run()
}

#[test]
fn a_payment_counts_up_to_the_last_millisecond() -> Result {
    let mut pipeline = flow_runtime::testing::TestPipeline::new(App::scan())?;
    let at = |time| format!("2024-05-01T{time}Z").parse::<jiff::Timestamp>();
    pipeline.send(&Payment { order_id: 1, time: at("10:15:00")? })?;
    pipeline.send(&Payment { order_id: 2, time: at("10:15:00.001")? })?;
    for order_id in [1, 2] {
        let time = at("10:00:00")?;
        pipeline.send(&Order { order_id, currency: "EUR", amount: Decimal::TEN, time })?;
    }
    pipeline.crash_and_restart()?;
    pipeline.send(&Rate { currency: "EUR", rate: Decimal::TWO, time: at("10:00:00.001")? })?;
    pipeline.send(&Rate { currency: "EUR", rate: Decimal::ONE, time: at("10:00:00")? })?;
    pipeline.finish()?;

    let paid = pipeline.output::<Paid>()?.into_iter().map(|paid| (paid.order_id, paid.rate));
    assert_eq!(Vec::from_iter(paid), [(1, Some(Decimal::ONE))]);
    let unpaid = pipeline.output::<Unpaid>()?.into_iter().map(|unpaid| unpaid.order_id);
    assert_eq!(Vec::from_iter(unpaid), [2]);
    Ok(())
}
