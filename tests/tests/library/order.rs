//! Async calls keep the order that sync handlers have, against timers and against joins.

use std::path::Path;

use flow_runtime::Options;
use flow_runtime::prelude::*;
use flow_tests::{json_lines, sorted_lines};

use crate::{Note, note};

const ROWS: u64 = 5000;
const KEYS: u64 = 100;
const SESSION_SECS: u64 = 700;

#[flow_message(streams = ["raw_clicks"])]
struct RawClick {
    key: u64,
    #[event_time]
    time: u64,
}

#[flow_message(streams = ["clicks"])]
struct Click {
    key: u64,
    #[event_time]
    time: u64,
}

#[flow_message(streams = ["sessions"])]
struct Session {
    key: u64,
    end: u64,
    clicks: u64,
}

async fn call() {
    tokio::time::sleep(Duration::from_millis(1)).await;
}

fn session_end(click: &Click) -> Timestamp {
    Timestamp::from_secs((click.time / SESSION_SECS + 1) * SESSION_SECS)
}

/// Counts a key's clicks until a timer fires, so each count tells which rows came before that.
#[flow_computation(id = "sessions", key = ["key"])]
struct Sessions {
    #[state("clicks")]
    clicks: State<u64>,
    #[timer("end", event_time)]
    end: Timer,
    sessions: Stream<Session>,
}

impl RowFunction<Click> for Sessions {
    fn on_message(&self, click: Message<Click>, out: &mut Output, cx: &Context) -> Result {
        *self.clicks.get(cx)?.get_or_insert_default() += 1;
        out.set_timer(self.end, session_end(&click));
        Ok(())
    }
}

impl TimerFunction for Sessions {
    fn on_timer(&self, timer: Fired, out: &mut Output, cx: &Context) -> Result {
        let clicks = self.clicks.get(cx)?.take().unwrap_or_default();
        let end = timer.trigger().as_secs();
        out.emit(self.sessions, &Session { key: cx.key("key")?, end, clicks });
        Ok(())
    }
}

#[flow_computation(id = "sessions", key = ["key"], async, timeout = "1m")]
struct AsyncSessions {
    #[state("clicks")]
    clicks: State<u64>,
    #[timer("end", event_time)]
    end: Timer,
    sessions: Stream<Session>,
}

impl AsyncRowFunction<Click> for AsyncSessions {
    async fn on_message(
        &self,
        click: Message<Click>,
        out: &mut Output<'_>,
        cx: &Context<'_>,
    ) -> Result {
        call().await;
        *self.clicks.get(cx)?.get_or_insert_default() += 1;
        out.set_timer(self.end, session_end(&click));
        Ok(())
    }
}

impl AsyncTimerFunction for AsyncSessions {
    async fn on_timer(&self, timer: Fired, out: &mut Output<'_>, cx: &Context<'_>) -> Result {
        call().await;
        let clicks = self.clicks.get(cx)?.take().unwrap_or_default();
        let end = timer.trigger().as_secs();
        out.emit(self.sessions, &Session { key: cx.key("key")?, end, clicks });
        Ok(())
    }
}

#[flow_computation(id = "relay", key = ["key"], timeout = "1m")]
async fn relay(raw: RawClick, clicks: Stream<Click>, out: &mut Output<'_>) -> Result {
    call().await;
    out.emit(clicks, &Click { key: raw.key, time: raw.time });
    Ok(())
}

fn write_csv(path: &Path, header: &str, rows: impl Iterator<Item = String>) -> Result {
    let rows = String::from_iter(rows.map(|row| row + "\n"));
    Ok(std::fs::write(path, format!("{header}\n{rows}"))?)
}

/// Runs the pipeline to its end, and gives the stream's rows as sorted JSON lines.
async fn output_of(app: App, options: Options, stream: &str) -> Result<Vec<String>> {
    let folder = tempfile::tempdir()?;
    let output = folder.path().join("out.jsonl");
    let pipeline = app.start(options.output(stream, &output)).await?;
    pipeline.wait().await?;
    pipeline.shutdown().await?;
    Ok(sorted_lines(&std::fs::read_to_string(output)?))
}

async fn sessions_of(app: App, input: &str) -> Result<Vec<String>> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("in.csv");
    write_csv(&path, "key,time", (0..ROWS).map(|row| format!("{},{}", row % KEYS, 7000 + row)))?;
    output_of(app, Options::new().input(input, path), "sessions").await
}

async fn assert_sessions_as_if_sync(app: App, input: &str) -> Result {
    let expected = sessions_of(App::new().computation::<Sessions>(), "clicks").await?;
    let rows = json_lines(&expected.join("\n"));
    let counts = Vec::from_iter(rows.iter().filter_map(|row| row["clicks"].as_u64()));
    assert_eq!(counts.iter().sum::<u64>(), ROWS);
    assert!(counts.iter().all(|&count| count < ROWS / KEYS), "timers fire between the rows");

    let sessions = sessions_of(app, input).await?;
    assert_eq!(sessions.len(), expected.len());
    for (session, expected) in sessions.iter().zip(&expected) {
        assert_eq!(session, expected);
    }
    Ok(())
}

#[tokio::test]
async fn an_async_computations_timers_see_the_rows_that_a_sync_ones_do() -> Result {
    assert_sessions_as_if_sync(App::new().computation::<AsyncSessions>(), "clicks").await
}

#[tokio::test]
async fn an_async_step_upstream_does_not_change_the_rows_that_timers_see() -> Result {
    let app = App::new().computation::<relay>().computation::<Sessions>();
    assert_sessions_as_if_sync(app, "raw_clicks").await
}

#[flow_message(streams = ["offers"])]
struct Offer {
    product: u64,
    cents: u64,
}

#[flow_message(streams = ["purchases"])]
struct Purchase {
    product: u64,
}

#[derive(FlowType)]
struct Price {
    cents: u64,
}

#[flow_computation(id = "load", key = ["product"], timeout = "1m")]
async fn load(offer: Offer, #[external_state("/prices")] price: &mut Option<Price>) -> Result {
    call().await;
    *price = Some(Price { cents: offer.cents });
    Ok(())
}

#[flow_computation(id = "look_up", key = ["product"])]
fn look_up(
    purchase: Purchase,
    #[joined_state("/prices")] price: Option<&Price>,
    notes: Stream<Note>,
    out: &mut Output,
) {
    out.emit(notes, &note(format!("{} {:?}", purchase.product, price.map(|price| price.cents))));
}

#[tokio::test]
async fn a_join_finds_every_row_that_an_async_computation_loads_from_a_file() -> Result {
    const PRODUCTS: u64 = 2500;
    let folder = tempfile::tempdir()?;
    let [offers, purchases] = ["offers.csv", "purchases.csv"].map(|name| folder.path().join(name));
    write_csv(&offers, "product,cents", (0..PRODUCTS).map(|n| format!("{n},{}", n * 3)))?;
    // The last to be loaded is the first to be looked up.
    write_csv(&purchases, "product", (0..PRODUCTS).rev().map(|n| n.to_string()))?;

    let app = App::new().computation::<load>().computation::<look_up>();
    let options = Options::new().input("offers", offers).input("purchases", purchases);
    let found = output_of(app, options, "notes").await?;
    assert_eq!(found.iter().filter(|row| row.contains("None")).count(), 0, "joins with no row");
    let expected = (0..PRODUCTS).map(|n| format!("{{\"text\":\"{n} Some({})\"}}\n", n * 3));
    assert!(found == sorted_lines(&String::from_iter(expected)));
    Ok(())
}
