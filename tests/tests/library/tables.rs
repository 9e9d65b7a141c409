//! Tables on the test kit: streams that look them up, computed keys, and rules for all keys.

use flow_runtime::prelude::*;
use flow_runtime::testing::TestPipeline;

use crate::{Item, Note, assert_fails, item, note, texts};

#[flow_message(streams = ["prices", "repriced"], primary_key = ["product"])]
#[derive(Debug, PartialEq)]
struct Price {
    product: String,
    cents: u64,
}

fn price(product: &str, cents: u64) -> Price {
    Price { product: product.into(), cents }
}

#[flow_computation(id = "doubler", map, output = "repriced")]
fn double(#[input("prices")] price: Price) -> Option<Price> {
    (price.cents > 0).then_some(Price { cents: price.cents * 2, ..price })
}

#[test]
fn the_kit_takes_changes_and_shows_a_table() -> Result {
    let mut pipeline = TestPipeline::new(App::new().computation::<double>())?;
    for row in [price("tea", 3), price("jam", 5), price("oil", 7)] {
        pipeline.send_to("prices", &row)?;
    }
    assert_eq!(pipeline.table_of::<Price>("repriced")?.len(), 3);
    pipeline.send_to("prices", &price("tea", 4))?;
    pipeline.send_to("prices", &price("oil", 0))?;
    pipeline.delete_from("prices", &price("jam", 0))?;
    pipeline.crash_and_restart()?;
    assert_eq!(pipeline.table_of::<Price>("repriced")?, [price("tea", 8)]);
    assert!(
        pipeline
            .output_of::<Change<Price>>("repriced")?
            .contains(&Change::Delete(price("jam", 10)))
    );
    Ok(())
}

#[flow_computation(id = "renamer", map, output = "repriced")]
fn rename(#[input("prices")] row: Price) -> Price {
    price("all", row.cents)
}

#[test]
fn a_map_may_not_give_a_row_another_key() -> Result {
    let mut pipeline = TestPipeline::new(App::new().computation::<rename>())?;
    pipeline.send_to("prices", &price("tea", 3))?;
    assert_fails(pipeline.finish(), &[r#"{"product":"tea"}"#, "use `group`"]);
    Ok(())
}

#[flow_computation(id = "till", join = lookup(on = ["key"]))]
fn till(
    item: Item,
    #[input("prices")] price: Option<Price>,
    notes: Stream<Note>,
    out: &mut Output,
) {
    out.emit(notes, &note(format!("{} {:?}", item.key, price.map(|price| price.cents))));
}

#[test]
fn a_stream_gets_the_row_that_a_table_has_now() -> Result {
    let mut pipeline = TestPipeline::new(App::new().computation::<till>())?;
    pipeline.send(&item("tea", 1))?;
    for cents in [3, 4] {
        pipeline.send_to("prices", &price("tea", cents))?;
        pipeline.send(&item("tea", 1))?;
    }
    pipeline.delete_from("prices", &price("tea", 0))?;
    pipeline.send(&item("tea", 1))?;
    assert_eq!(texts(pipeline.output()?), ["tea None", "tea Some(3)", "tea Some(4)", "tea None"]);
    Ok(())
}

#[flow_message(streams = ["rates"], primary_key = ["code"])]
struct Rate {
    code: String,
    rate: u64,
    #[event_time(out_of_orderness = "1h")]
    since: Timestamp,
}

#[flow_message(streams = ["trades"])]
struct Trade {
    currency: String,
    #[event_time(out_of_orderness = "1h")]
    time: Timestamp,
}

#[flow_computation(id = "converter", join = as_of(on = ["currency"]))]
fn convert(_: Trade, rate: Option<Rate>, notes: Stream<Note>, out: &mut Output) {
    out.emit(notes, &note(format!("{:?}", rate.map(|rate| rate.rate))));
}

#[test]
fn a_stream_gets_the_row_that_a_table_had_at_its_time() -> Result {
    let at = |seconds: u64| Timestamp::from_secs(1_714_521_600 + seconds);
    let rate = |rate, since| Rate { code: "EUR".into(), rate, since: at(since) };
    let trade = |time| Trade { currency: "EUR".into(), time: at(time) };
    let mut pipeline = TestPipeline::new(App::new().computation::<convert>())?;
    pipeline.send(&rate(1, 10))?;
    pipeline.send(&rate(2, 20))?;
    [5, 15, 25].into_iter().try_for_each(|time| pipeline.send(&trade(time)))?;
    pipeline.advance_watermark(at(30))?;
    pipeline.delete(&rate(0, 0))?;
    pipeline.send(&trade(35))?;
    pipeline.finish()?;
    assert_eq!(texts(pipeline.output()?), ["None", "Some(1)", "Some(2)", "None"]);
    Ok(())
}

#[flow_computation(id = "folded", key = ["lower" = |item| item.key.to_lowercase()])]
fn fold(item: Item, #[state("sum")] sum: &mut i64) {
    *sum += item.n;
}

#[test]
fn a_key_may_be_a_function_of_the_message() -> Result {
    let mut pipeline = TestPipeline::new(App::new().computation::<fold>())?;
    [item("Tea", 1), item("TEA", 2), item("jam", 4)]
        .iter()
        .try_for_each(|item| pipeline.send(item))?;
    assert_eq!(pipeline.state::<i64>("folded", "sum", "tea")?, Some(3));
    assert_eq!(pipeline.key_count("folded", "sum")?, 2);
    Ok(())
}

#[derive(Default, FlowType)]
struct Limit {
    most: i64,
}

#[flow_computation(id = "limiter", key = [])]
fn set_limit(
    #[input("prices")] change: Change<Price>,
    #[external_state("/limit")] limit: &mut Limit,
) {
    limit.most = change.after().map_or(0, |price| price.cents as i64);
}

#[flow_computation(id = "guard", key = ["key"])]
fn guard(
    item: Item,
    #[joined_state("/limit", key = [])] limit: Option<&Limit>,
    notes: Stream<Note>,
    out: &mut Output,
) {
    if limit.is_some_and(|limit| item.n > limit.most) {
        out.emit(notes, &note(item.key));
    }
}

#[test]
fn a_rule_holds_for_all_keys_and_may_change() -> Result {
    let mut pipeline =
        TestPipeline::new(App::new().computation::<set_limit>().computation::<guard>())?;
    for most in [5, 1] {
        pipeline.send_to("prices", &price("limit", most))?;
        pipeline.advance(Duration::from_secs(1))?;
        [item("a", 3), item("b", 7)].iter().try_for_each(|item| pipeline.send(item))?;
        pipeline.advance(Duration::from_secs(1))?;
    }
    assert_eq!(texts(pipeline.output()?), ["b", "a", "b"]);
    Ok(())
}
