//! Decimals and hints, as handlers and connectors meet them.

use std::sync::mpsc;

use flow_runtime::Options;
use flow_runtime::connectors::{ConnectorContext, Encoder, Sink, SinkBatch, SinkConnector};
use flow_runtime::prelude::*;
use flow_runtime::testing::TestPipeline;

use crate::{Item, assert_fails, item};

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

#[flow_message(streams = ["stamps"])]
struct Stamp {
    #[column(unit = "ms")]
    time: Timestamp,
}

#[flow_computation(id = "stamp", key = ["key"])]
fn stamp(item: Item, stamps: Stream<Stamp>, out: &mut Output) {
    out.emit(stamps, &Stamp { time: Timestamp::from_secs(item.n.unsigned_abs()) });
}

/// Passes on its schema, then each row as JSON, unless it is broken.
struct Relay {
    lines: mpsc::Sender<String>,
    is_broken: bool,
}

/// Sends the schema first.
struct Introduced(Relay);

impl SinkConnector for Introduced {
    type Sink = Relay;

    fn open(self, context: &ConnectorContext, _: Option<&[u8]>) -> Result<Relay> {
        self.0.lines.send(serde_json::to_string(&context.schema())?)?;
        Ok(self.0)
    }
}

impl Sink for Relay {
    fn publish(&mut self, rows: &SinkBatch) -> Result {
        if self.is_broken {
            return Err(Error::new(ErrorKind::Permanent, "the sink is broken"));
        }
        rows.encode(&Encoder::json(), |line| {
            Ok(self.lines.send(String::from_utf8(line.into())?)?)
        })
    }
}

#[tokio::test]
async fn a_sink_sees_hints_and_output_that_waits_through_a_restart_keeps_them() -> Result {
    let folder = tempfile::tempdir()?;
    let (lines, relayed) = mpsc::channel();
    let start = |is_broken| {
        let sink = Relay { lines: lines.clone(), is_broken };
        let app = App::new().computation::<stamp>().sink("stamps", Introduced(sink));
        app.start(Options::new().data_dir(folder.path()))
    };

    let pipeline = start(true).await?;
    // The sink may end the run before the sender hears of its commit.
    _ = pipeline.sender::<Item>()?.send(&item("a", 7)).await;
    assert_fails(pipeline.wait().await, &["the sink is broken"]);
    assert!(pipeline.shutdown().await.is_err());
    start(false).await?.shutdown().await?;

    let relayed = Vec::from_iter(relayed.try_iter());
    assert!(relayed[0].contains(r#""hints":{"notation":"ms"}"#), "{relayed:?}");
    assert_eq!(relayed[2..], ["{\"time\":7000}\n"]);
    Ok(())
}
