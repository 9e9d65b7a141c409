"""The live page, in Chromium."""

import json
import re
import shutil
import subprocess

from playwright.sync_api import expect, sync_playwright
from programs import BUILT

HOSTILE = "<script>window.ran = 1</script><img src=x onerror='window.ran = 1'>"


def test_the_page_draws_counts_and_looks_up_and_text_stays_text(tmp_path):
    def send(*rows):
        with open(tmp_path / "in.jsonl", "a") as file:
            file.writelines(json.dumps({"key": key, "n": n}) + "\n" for key, n in rows)

    send((HOSTILE, 2), ("a", HOSTILE), ("a", 3))
    command = [BUILT / "fixture", "--input", "items=in.jsonl", "--dead-letter", "dead.jsonl", "--follow", "--listen", "0"]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, env={"PIPELINE": "cycle"}, **pipes) as pipeline, sync_playwright() as driver:
        try:
            url = re.search(r"http://\S+", pipeline.stderr.readline())[0]
            page, asked = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page(), []
            expect.set_options(timeout=30_000)
            page.on("request", lambda request: asked.append(request.url))
            page.goto(url)
            expect(page.locator("#graph .node .title")).to_have_text(["items_reader", "asker", "answerer"])
            assert {"answers", "questions", "later"} <= set(page.locator("#graph .edge text").all_text_contents())
            handled = page.locator("[data-id=answerer] dd").first
            expect(handled).to_have_text("2")
            send(*[("a", 2 * n) for n in range(2, 42)])
            expect(handled).to_have_text("42")
            expect(page.locator("[data-id=items_reader] .errors")).to_contain_text("<script>")
            page.select_option("#state", label="asker: sums")
            page.fill("#key input", HOSTILE)
            page.click("#lookup button")
            expect(page.locator("#value")).to_contain_text(HOSTILE)
            expect(page.locator("#value")).to_contain_text('"value": 2')
            assert page.evaluate("window.ran") is None and all(request.startswith(url) for request in asked)
        finally:
            pipeline.kill()
