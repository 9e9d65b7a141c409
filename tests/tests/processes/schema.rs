//! `schema` prints a message that compiles, and that reads the file.

use flow_runtime::Options;
use flow_runtime::prelude::*;

use crate::sandbox;

include!("schema_printed.rs");

const BOOKINGS: &str = r#"{"bookingID":1,"zip":"01067","price":19.90,"at":"2024-05-01 10:00:00+02","type":"2024-05-02","guests":[],"extra":1}
{"bookingID":2,"zip":"80331","price":5.00,"at":"1969-05-01T10:00:00Z","guests":[{"id":"67e55044-10b1-426f-9247-bb680e5fe0c8","share":0.5}],"extra":[]}
{"bookingID":3,"zip":"","price":0.25,"at":"2024-05-01T10:00:00Z","guests":[{"id":"67e55044-10b1-426f-9247-bb680e5fe0c9"}]}
"#;

#[flow_computation(id = "guests", key = [])]
fn count(booking: Booking, #[state("count")] count: &mut usize) {
    *count += booking.guests.len();
}

#[tokio::test]
async fn the_message_for_json_reads_it() -> Result {
    let run = sandbox("sums");
    run.write("bookings.jsonl", BOOKINGS);
    assert_eq!(run.ok("schema bookings.jsonl").out, include_str!("schema_printed.rs"));
    let options =
        Options::new().input("bookings", run.path("bookings.jsonl")).data_dir(run.path("data"));
    App::new().computation::<count>().start(options).await?.wait().await?;
    assert_eq!(run.state("guests", "count")[0]["value"], 2);
    Ok(())
}

#[test]
fn a_spreadsheets_export_gives_the_same_message_as_a_clean_file() {
    let run = sandbox("sums");
    run.write("a/sales.csv", "Shop Id,code,total,paid\n1,007,1.50,true\n2,012,2.25,\n");
    run.write(
        "b/sales.csv",
        "\u{feff}Sales in May\r\n\r\nShop Id;code;total;paid\r\n1;007;1,50;TRUE\r\n2;012;2,25;\r\n",
    );
    let printed = run.ok("schema a/sales.csv").out;
    assert_eq!(run.ok("schema b/sales.csv").out, printed);
    for field in
        ["struct Sale {", "shop_id: i64", "code: String", "total: Decimal", "paid: Option<bool>"]
    {
        assert!(printed.contains(field), "{printed}");
    }
    run.fails("schema missing.csv", 1, &["missing.csv", "no such file"]);
}

#[test]
#[cfg(feature = "parquet")]
fn a_parquet_file_says_its_own_types() {
    let run = sandbox("kinds");
    run.write("in.jsonl", "{\"id\": 1}\n");
    run.ok("--input kinds=in.jsonl --output echoed=kinds.parquet");
    let printed = run.ok("schema kinds.parquet").out;
    for field in [
        "id: u64",
        "list: Option<Vec<u64>>",
        "BTreeMap<String, i64>>",
        "point: Option<Point>",
        "x: i32",
        "span: Option<flow_runtime::jiff::SignedDuration>",
    ] {
        assert!(printed.contains(field), "{printed}");
    }
}
