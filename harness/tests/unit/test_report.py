"""The report, in a real browser that has no network."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from blkkin.bench.plan import MODES, Plan
from blkkin.bench.summary import summarise
from blkkin.output import printable
from blkkin.report import write_report
from runs import made_run
from simulated import HOSTILE, SECOND, hostile_writes, output, writes
from stores import EPOCH_NS, Span, Trace, write_store

PATIENCE_MS = 120_000


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium")
    assert program, "These tests need Debian's chromium package."
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@contextmanager
def opened(browser, report, width=1200, scheme="light"):
    """Fails if the page reports an error, or asks for anything but itself."""
    viewport = {"width": width, "height": 800}
    page = browser.new_page(viewport=viewport, color_scheme=scheme, offline=True)
    page.set_default_timeout(PATIENCE_MS)
    errors, requests = [], []
    page.on("pageerror", errors.append)
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(report.as_uri())
    page.wait_for_selector("body[data-drawn]")
    yield page
    page.close()
    assert (errors, requests) == ([], [report.as_uri()])


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    store = write_store(tmp_path_factory.mktemp("recording"), hostile_writes())
    assert output("report", store) == f"{store / 'report.html'}\n"
    return store / "report.html"


def summary(folder):
    def requests(trial):
        return {"all": 960 + 5 * trial.round, "1/4": 990}.get(trial.mode.sample, 1000)

    plan = Plan({"rbd": ["paper"]}, list(MODES), ["all", "1/4", "1/16"], 3, 1.0, notes=[HOSTILE])
    return summarise(made_run(folder, plan, requests, environment={"cpu": HOSTILE}))


def test_a_recording_has_its_diagnosis_charts_and_waterfalls(browser, recording):
    with opened(browser, recording) as page:
        expect(page.locator(".findings b").first).to_contain_text("osd.apply on osd.1 (node2)")
        expect(page.locator(".chart svg.marks")).to_have_count(3)
        heat_map = page.locator(".chart").first
        assert heat_map.locator(".mark-rect.role-mark path").count() > 100

        ring = heat_map.locator('path[aria-label*="label: Median"]')
        median = page.locator("details", has_text="Median.")
        expect(median.locator("table")).to_be_hidden()
        ring.dispatch_event("click")
        expect(median.locator("tbody tr").first).to_be_in_viewport()
        assert median.locator("tbody tr", has_text="bluestore.kv_sync").count() == 3


def test_a_hostile_name_stays_text(browser, recording):
    with opened(browser, recording) as page:
        page.locator('.mark-symbol.role-mark path[aria-label*="volume"]').last.hover()
        expect(page.locator("#vg-tooltip-element")).to_contain_text("<img src=x")
        assert printable(HOSTILE) in page.locator("main").inner_text()
        assert page.locator("img").count() == 0
        assert page.evaluate("window.hit") is None


def test_it_fits_a_phone_and_follows_the_dark_scheme(browser, recording):
    with opened(browser, recording, width=380, scheme="dark") as page:
        assert page.evaluate("document.documentElement.scrollWidth") <= 380
        label = page.locator(".role-axis-label text").first
        assert label.evaluate("text => getComputedStyle(text).color") == "rgb(226, 230, 235)"
        assert label.get_attribute("fill") == "currentColor"


def test_a_benchmark_has_its_overhead_and_a_part_for_each_workload(browser, tmp_path):
    rounds = [
        {"path": "rbd", "workload": name, "round": 1, "mode": "live"}
        | {"start_ns": EPOCH_NS + start * SECOND, "end_ns": EPOCH_NS + (start + 5) * SECOND}
        for name, start in (("paper", 0), ("randwrite-4k", 5))
    ]
    figures = summary(tmp_path)
    write_store(tmp_path / "store", writes(), rounds=rounds)
    with opened(browser, write_report(tmp_path, figures)) as page:
        headings = ["Overhead", "paper on rbd", "randwrite-4k on rbd", "Environment"]
        expect(page.locator("h2")).to_have_text(headings)
        expect(page.locator("#overhead tr", has_text="live all").first).to_contain_text(
            "1.6 to 4.3"
        )
        expect(page.locator("#overhead .mark-symbol.role-mark path")).to_have_count(5 + 3)
        assert page.locator("img").count() == 0
        expect(page.locator("#case-1 .waterfall").first).to_be_visible()


def test_a_benchmark_needs_no_store(tmp_path):
    assert "1.6 to 4.3" in write_report(tmp_path, summary(tmp_path)).read_text()


def test_a_recording_of_nothing_but_a_stuck_request(tmp_path):
    stuck = Trace(Span("rados.attempt", 0, None, peer="osd.2"), state="in_flight")
    store = write_store(tmp_path, [stuck], now_ns=EPOCH_NS + 9 * SECOND)
    assert "osd.2 does not answer" in write_report(store, None).read_text()
