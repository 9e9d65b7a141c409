"""The live page's graph."""

import pytest
from live_page import assert_legible, open_page
from pipeline import Pipeline
from playwright.sync_api import expect
from servers import PASSWORD, POSTGRES_PORT, sql, unique

EXAMPLES = ["http_enrich", "shuffle", "static_table_join", "payments", "page_stats", "revenue", "retryable_async_request"]

# How many pairs of edges cross or touch.
TANGLES = """() => {
  const pointsOf = (path) => Array.from({ length: path.getTotalLength() }, (_, length) => path.getPointAtLength(length));
  const edges = [...document.querySelectorAll("#graph .edge path")].map(pointsOf);
  const meet = (one, other) => one.some((a) => other.some((b) => Math.hypot(a.x - b.x, a.y - b.y) < 1));
  return edges.flatMap((edge, index) => edges.slice(index + 1).filter((later) => meet(edge, later))).length;
}"""


@pytest.mark.parametrize("example", EXAMPLES)
def test_each_graph_is_whole_and_legible(page, tmp_path, example):
    with Pipeline(tmp_path, "", example) as pipeline:
        open_page(page, pipeline, "--follow")
        assert_legible(page)
        if example != "payments" or page.viewport_size["width"] > 1000:
            assert page.evaluate(TANGLES) == 0
        if example == "static_table_join":
            expect(page.locator(".edge.join")).to_have_count(1)


def test_an_output_has_its_stream_and_its_place_but_no_password(page, tmp_path, postgres):
    table = unique("minutes")
    database = f"postgres://flow:{PASSWORD}@127.0.0.1:{POSTGRES_PORT}/flow?table={table}"
    with Pipeline(tmp_path, "", "page_stats") as stats:
        run = open_page(page, stats, "--follow", "--output", f"per_minute={database}", "--output", "per_hour=hours.csv")
        for stream, place in [
            ("per_minute", f"postgres://127.0.0.1:{POSTGRES_PORT}/flow?table={table}"),
            # A computation reads this one too.
            ("per_hour", "hours.csv"),
            ("top_pages", "standard output"),
        ]:
            expect(page.locator(f"[data-node='output:{stream}']")).to_have_text(stream + place)
            expect(page.locator(f"[data-sink={stream}] .wrap")).to_have_text(place)
        assert_legible(page)
        assert PASSWORD not in page.request.get(page.url + "page/metrics").text()
        run.stop()
    sql(f"DROP TABLE IF EXISTS {table}")
