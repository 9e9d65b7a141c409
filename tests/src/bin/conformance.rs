//! Puts a server's connector through the conformance kit: `conformance source|sink URL`.
//!
//! It asks for `down`, `up` and the delivered `rows` on its output, and waits for a line in answer.

use std::collections::BTreeMap;

use flow_connector_api::{AnySink, AnySource, Override, Url};
use flow_kafka::{KafkaInput, KafkaOutput, sink_options, source_options};
use flow_postgres::PostgresOutput;
use flow_runtime::Record;
use flow_runtime::prelude::*;
use flow_runtime::testing::{SinkCheck, SourceCheck};
use flow_yt::queue::{QueueInput, QueueOutput, SinkOptions, SourceOptions};

#[flow_message(streams = ["numbers"])]
struct Number {
    n: i64,
}

fn ask(question: &str) -> String {
    println!("{question}");
    std::io::stdin().lines().next().unwrap().unwrap()
}

fn main() -> Result {
    let [_, side, url] = &Vec::from_iter(std::env::args())[..] else {
        return Err("give a side and a URL".into());
    };
    let url = Url::parse(url.as_ref())?.ok_or("that is no URL")?;
    let schema = Number::TYPE.schema().unwrap();
    let rows = Vec::from_iter((0..100).map(|n| Number { n }));
    let set_down = |is_down| _ = ask(if is_down { "down" } else { "up" });

    if side == "source" {
        let source = move || -> AnySource {
            match url.scheme.as_str() {
                "kafka" => KafkaInput::new(
                    source_options(&url, &BTreeMap::new(), &schema).unwrap(),
                    Override::default(),
                )
                .into(),
                _ => QueueInput::new(SourceOptions::of_url(&url).unwrap(), Override::default())
                    .into(),
            }
        };
        return SourceCheck::new(source).outage(set_down).run(&rows);
    }
    let sink = move || -> AnySink {
        match url.scheme.as_str() {
            "kafka" => KafkaOutput::new(
                sink_options(&url, &BTreeMap::new(), &schema).unwrap(),
                Override::default(),
            )
            .into(),
            "yt" => {
                QueueOutput::new(SinkOptions::of_url(&url, &schema).unwrap(), Override::default())
                    .into()
            }
            _ => {
                PostgresOutput::new(&url, ("numbers", &schema), Override::default()).unwrap().into()
            }
        }
    };
    SinkCheck::new(sink).outage(set_down).run(&rows, || {
        Ok(serde_json::from_str::<Vec<i64>>(&ask("rows"))?
            .into_iter()
            .map(|n| Number { n })
            .collect())
    })
}
