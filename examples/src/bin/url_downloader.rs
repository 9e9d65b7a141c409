//! Batching by the clock: each host's URLs are gathered for 5 s and then handled together.

use std::process::ExitCode;

use flow_runtime::prelude::*;
use serde::{Deserialize, Serialize};

#[flow_message(streams = ["urls"])]
struct Url {
    host: String,
    url: String,
}

#[flow_message(streams = ["processed_urls"])]
struct Processed {
    host: String,
    url: String,
    data: String,
}

#[derive(Serialize, Deserialize)]
struct Host {
    host: String,
    pending_urls: Vec<String>,
}

#[flow_computation(id = "url_downloader", key = ["host"])]
struct Downloader {
    #[state("host-state")]
    host: State<Host>,
    #[timer("timer", current_time, rearms)]
    timer: Timer,
    processed: Stream<Processed>,
}

impl RowFunction<Url> for Downloader {
    fn on_message(&self, message: Message<Url>, out: &mut Output, cx: &Context) -> Result {
        let Url { host, url } = message.into_inner();
        self.host
            .get(cx)?
            .get_or_insert(Host { host, pending_urls: Vec::new() })
            .pending_urls
            .push(url);
        out.set_timer(self.timer, cx.now() + Duration::from_secs(5));
        Ok(())
    }
}

impl TimerFunction for Downloader {
    fn on_timer(&self, _: Fired, out: &mut Output, cx: &Context) -> Result {
        let Some(Host { host, pending_urls }) = self.host.get(cx)?.take() else { return Ok(()) };
        for url in pending_urls {
            // A stand-in for the download.
            let digits = url.chars().filter(char::is_ascii_digit).count();
            let data = format!("length: {}, digits: {digits}", url.chars().count());
            out.emit(self.processed, &Processed { host: host.clone(), url, data });
        }
        Ok(())
    }
}

fn main() -> ExitCode {
    App::scan()
        .reader("url_reader", "urls")
        .sample("urls", concat!(env!("CARGO_MANIFEST_DIR"), "/samples/urls.tsv"))
        .run()
}

#[test]
fn urls_wait_five_seconds() -> Result {
    let mut pipeline = flow_runtime::testing::TestPipeline::new(App::scan())?;
    pipeline.send(&Url { host: "host_1".into(), url: "host_1/item_23".into() })?;
    pipeline.advance(Duration::from_secs(4))?;
    assert!(pipeline.output::<Processed>()?.is_empty());
    pipeline.advance(Duration::from_secs(1))?;
    assert_eq!(pipeline.output::<Processed>()?[0].data, "length: 14, digits: 3");
    Ok(())
}
