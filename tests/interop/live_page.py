"""What the tests of the live page share. Its fixtures are in conftest.py."""

import itertools

from pipeline import DURABLE
from playwright.sync_api import expect

HOSTILE = "<script>window.ran = 1</script><img src=x onerror='window.ran = 1'>"
FOLLOW = ["--follow", "--stuck-after", "1s"]
SUMS = ["--input", "items=in.jsonl", *FOLLOW]

# The edges that pass under a box, or under another edge's label, or that miss their own boxes.
MISLEADING_EDGES = """() => [...document.querySelectorAll("#graph .edge")].filter((edge) => {
  const path = edge.querySelector("path");
  const isIn = ({ x, y }, rect, margin) => {
    const box = rect.getBBox();
    return x > box.x - margin && x < box.x + box.width + margin && y > box.y - margin && y < box.y + box.height + margin;
  };
  const boxOf = (id) => [...document.querySelectorAll(".node")].find((node) => node.dataset.node === id).querySelector("rect");
  const points = Array.from({ length: path.getTotalLength() }, (_, length) => path.getPointAtLength(length));
  const others = [...document.querySelectorAll("#graph rect")].filter((rect) => rect.parentNode !== edge);
  return points.some((point) => others.some((rect) => isIn(point, rect, -1)))
    || !isIn(points[0], boxOf(edge.dataset.from), 3) || !isIn(points.at(-1), boxOf(edge.dataset.to), 3);
}).map((edge) => `${edge.dataset.from} to ${edge.dataset.to}`)"""


def open_page(page, pipeline, *arguments, port=0, **variables):
    run = pipeline.start(*arguments, "--listen", str(port), **variables)
    page.goto(run.logged("monitoring at "))
    return run


def fact(page, card, name):
    return page.locator(f"{card} dl div").filter(has=page.get_by_text(name, exact=True)).locator("dd")


def look_up(page, key, state=None):
    if state:
        page.select_option("#state", label=state)
    page.fill("#key input", key)
    page.click("#lookup button")
    return page.locator("#value")


def status(pipeline, folder=DURABLE):
    return pipeline.run("status", *folder).log.with_suffix(".out").read_text()


def assert_legible(page):
    """Every box and label is on the screen, in letters of a fair size, and clear of the others."""
    expect(page.locator("#graph .node").first).to_be_visible()
    boxes = [shape.bounding_box() for shape in page.locator("#graph .node rect, #graph .edge text").all()]
    for box in boxes:
        assert 0 <= box["x"] <= page.viewport_size["width"] - box["width"] and box["height"] >= 9
    for a, b in itertools.combinations(boxes, 2):
        gaps = [max(a[at] - b[at] - b[size], b[at] - a[at] - a[size]) for at, size in [("x", "width"), ("y", "height")]]
        assert max(gaps) > -2, (a, b)
    assert page.evaluate(MISLEADING_EDGES) == []
