//! Decimals and time formats, on the test kit.

use flow_runtime::prelude::*;
use flow_runtime::testing::TestPipeline;

use crate::assert_fails;

#[flow_message(streams = ["prices"])]
struct Price {
    #[column(decimal(9, 2))]
    amount: Decimal,
}

#[flow_message(streams = ["halves"])]
#[derive(Debug, PartialEq)]
struct Half {
    #[column(decimal(9, 2))]
    half: Decimal,
}

#[flow_computation(id = "halve", key = ["amount"])]
fn halve(price: Price, #[state("sum")] sum: &mut Decimal, halves: Stream<Half>, out: &mut Output) {
    *sum += price.amount;
    out.emit(halves, &Half { half: price.amount / Decimal::TWO });
}

#[test]
fn equal_decimals_are_one_key_whatever_their_scale() -> Result {
    let mut pipeline = TestPipeline::new(App::new().computation::<halve>())?;
    pipeline.send(&Price { amount: "19.9".parse()? })?;
    pipeline.send(&Price { amount: "19.9000".parse()? })?;

    let sum: Option<Decimal> = pipeline.state("halve", "sum", Decimal::new(199, 1))?;
    assert_eq!(sum.map(|sum| sum.to_string()).as_deref(), Some("39.80"));
    assert_eq!(pipeline.output::<Half>()?[0], Half { half: "9.95".parse()? });
    Ok(())
}

#[test]
fn an_output_is_never_rounded() -> Result {
    let mut pipeline = TestPipeline::new(App::new().computation::<halve>())?;
    let outcome =
        pipeline.send(&Price { amount: "0.01".parse()? }).and_then(|()| pipeline.finish());
    assert_fails(outcome, &["column `half`", "0.005", "round it"]);
    Ok(())
}

#[flow_message(streams = ["syslog"])]
struct Yearless {
    #[column(format = "%b %d %H:%M:%S")]
    time: Timestamp,
}

#[flow_computation(id = "yearless", key = ["time"])]
fn yearless(_: Yearless) {}

#[test]
fn a_format_that_gives_no_date_stops_start_up() {
    let started = TestPipeline::new(App::new().computation::<yearless>());
    assert_fails(started, &["column `time`", "%b %d", "give it a year"]);
}
