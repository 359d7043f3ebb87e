"""Real Zipkin, Prometheus and OTLP servers take what the collector gives them."""

import json
import os
import shutil
import socket
import subprocess
import time
import urllib.error
import urllib.parse
import urllib.request
from contextlib import contextmanager, suppress

import pytest
from playwright.sync_api import expect, sync_playwright

from blkkin import collector
from blkkin.bench import fio
from blkkin.build import root
from blkkin.cluster import playbook
from blkkin.errors import Failure
from blkkin.store import open_store
from blkkin.store.backends import send_to_zipkin
from faults import eventually
from load import SIZE, count, filled_export, frozen, query, running

OSDS = {"osd.0", "osd.1", "osd.2"}
PATIENCE_MS = 120_000


def get(url, **parameters):
    """None while the server does not have it."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with suppress(urllib.error.URLError, ConnectionError):
        return json.load(direct.open(f"{url}?{urllib.parse.urlencode(parameters)}", timeout=60))


def free_address(host="127.0.0.1"):
    with socket.create_server((host, 0)) as server:
        return f"{host}:{server.getsockname()[1]}"


@contextmanager
def in_build_root(*arguments):
    with subprocess.Popen(root.command(arguments), stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture(scope="module")
def image(make_module_image):
    return make_module_image()


@pytest.fixture(scope="module")
def export(cluster, image):
    with filled_export(cluster, image) as options:
        yield options


@pytest.fixture(scope="module")
def stored(cluster, export, recording):
    with recording("all") as store:
        fio.run(cluster, {**export, "rw": "randwrite", "bs": "4k", "size": SIZE, "number_ios": 200})
    with open_store(store) as opened:
        yield opened


def writes_in_zipkin(cluster, image, since_ns):
    """Zipkin's traces of the image's writes, each as its root and all its spans."""
    lookback = (time.time_ns() - since_ns) // 10**6
    search = {"annotationQuery": f"op=write and volume={image}", "lookback": lookback, "limit": 50}
    traces = get(f"{cluster.zipkin_url}/api/v2/traces", **search) or []
    return [(next(span for span in spans if "parentId" not in span), spans) for spans in traces]


def test_a_write_opens_in_zipkins_ui_while_fio_runs(cluster, image, export, recording):
    """BLKKIN_SCREENSHOT names a file for a picture of the page."""
    program = shutil.which("chromium")
    assert program, "This test needs Debian's chromium package."
    since_ns = time.time_ns()
    with sync_playwright() as playwright, recording("all") as store:
        browser = playwright.chromium.launch(executable_path=program)
        page = browser.new_page(viewport={"width": 1700, "height": 1950})
        with running(cluster, export, iodepth=1, rate_iops=20) as load:
            eventually(lambda: len(writes_in_zipkin(cluster, image, since_ns)) >= 8)
            found = writes_in_zipkin(cluster, image, since_ns)
            top, spans = min(found, key=lambda trace: trace[0]["duration"])
            page.goto(f"{cluster.zipkin_url}/zipkin/traces/{top['traceId']}", timeout=PATIENCE_MS)
            for text in (top["traceId"], top["name"], "rados.op", "msgr.network"):
                expect(page.get_by_text(text).first).to_be_visible(timeout=PATIENCE_MS)
            expect(page.get_by_text("bluestore.").first).to_be_attached(timeout=PATIENCE_MS)
            if picture := os.environ.get("BLKKIN_SCREENSHOT"):
                page.screenshot(path=picture)
            assert load.process.poll() is None

    in_store = query(store, f"SELECT stage, service FROM spans WHERE trace_id = '{top['traceId']}'")
    assert sorted((row["stage"], row["service"]) for row in in_store) == sorted(
        (span["name"], span["localEndpoint"]["serviceName"])
        for span in spans
        if span.get("kind") != "SERVER"
    )
    assert {row["service"] for row in in_store} > OSDS


def test_any_trace_is_sent_on_request_and_gives_the_true_dependencies(cluster, stored):
    api = f"{cluster.zipkin_url}/api/v2"
    writes = stored.rows("FROM traces WHERE op = 'write' ORDER BY duration_ns")
    write = next(row for row in writes if not get(f"{api}/trace/{row['trace_id']}"))
    url = send_to_zipkin(stored, write["trace_id"], cluster.zipkin_url)
    assert url == f"{cluster.zipkin_url}/zipkin/traces/{write['trace_id']}"
    spans = eventually(lambda: get(f"{api}/trace/{write['trace_id']}"))
    assert len(spans) == write["span_count"] + 3

    # Zipkin draws the graph from the traces that start in the millisecond that is asked for.
    start_ms = write["start_ns"] // 10**6
    links = get(f"{api}/dependencies", endTs=start_ms + 1, lookback=2)
    client = write["service"]
    primaries = stored.rows(
        f"SELECT DISTINCT peer FROM traces t JOIN spans s USING (trace_key) WHERE s.service ="
        f" '{client}' AND stage = 'msgr.network' AND abs(t.start_ns // 1000000 - {start_ms}) <= 1"
    )
    (primary,) = [
        span["peer"]
        for span in stored.trace(write["trace_id"])["spans"]
        if (span["stage"], span["service"]) == ("msgr.network", client)
    ]

    def calls(osd):
        return {(client, osd)} | {(osd, replica) for replica in OSDS - {osd}}

    possible = set().union(*(calls(row["peer"]) for row in primaries))
    assert calls(primary) <= {(link["parent"], link["child"]) for link in links} <= possible


def test_a_server_that_is_not_there_is_named(stored):
    (trace,) = stored.rows("SELECT trace_id FROM traces LIMIT 1")
    address = free_address()
    with pytest.raises(Failure, match=f"cannot send to zipkin at http://{address}"):
        send_to_zipkin(stored, trace["trace_id"], f"http://{address}")


@pytest.mark.full
def test_a_slow_or_stopped_zipkin_costs_the_store_nothing(cluster, image, export, recording):
    (node,) = [node.name for node in cluster.group("collector")]

    def dropped():
        return cluster.collector("status")["store"]["backends"]["zipkin"]["dropped"]

    def go_on_until_zipkin_misses_traces():
        missed, stored = dropped(), count(store, "traces")
        eventually(lambda: dropped() > missed and count(store, "traces") > stored + 100)

    with recording("all") as store, running(cluster, export) as load:
        with frozen(cluster, node, "blkkin-zipkin"):
            go_on_until_zipkin_misses_traces()
        cluster.run(node, ["systemctl", "stop", "blkkin-zipkin"])
        try:
            go_on_until_zipkin_misses_traces()
        finally:
            cluster.run(node, ["systemctl", "start", "blkkin-zipkin"])
        since_ns = time.time_ns()
        eventually(lambda: writes_in_zipkin(cluster, image, since_ns))
    assert query(
        store, "SELECT state, count(*) AS n FROM traces WHERE op = 'write' GROUP BY 1"
    ) == [{"state": "complete", "n": load.result.requests}]


@pytest.mark.full
def test_prometheus_scrapes_the_stages_and_the_pipelines_health(cluster, export, recording):
    root.prepare(["prometheus"])
    target, address = f"{cluster.group('collector')[0].address}:7391", free_address()
    job = {"job_name": "blkkin", "scrape_interval": "1s", "static_configs": [{"targets": [target]}]}
    script = (
        'cd /dev/shm && echo "$0" >prometheus.yml && exec prometheus --log.level=warn'
        ' --config.file=prometheus.yml --storage.tsdb.path=data --web.listen-address="$1"'
    )

    def value(expression):
        answer = get(f"http://{address}/api/v1/query", query=expression)
        results = answer["data"]["result"] if answer else []
        return float(results[0]["value"][1]) if results else 0

    writes = 'blkkin_request_duration_seconds_count{op="write"}'
    with in_build_root("sh", "-c", script, json.dumps({"scrape_configs": [job]}), address):
        eventually(lambda: value("up"))
        before = value(writes)
        with recording("1/4"):
            options = {"rw": "randwrite", "bs": "4k", "size": SIZE, "number_ios": 400}
            fio.run(cluster, {**export, **options})
        # A slow request makes the root trace each one for a while, which moves the count a little.
        eventually(lambda: abs(value(writes) - before - 400) <= 16)
        median = 'histogram_quantile(0.5, blkkin_stage_duration_seconds_bucket{stage="rados.op"})'
        assert 10e-6 < value(median) < 1
        assert value("sum(blkkin_stage_critical_seconds_total)") == pytest.approx(
            value("sum(blkkin_request_duration_seconds_sum)")
        )
        assert value("count(blkkin_clock_offset_seconds)") == len(cluster.nodes)
        assert value("count(blkkin_agent_spool_bytes)") == len(cluster.nodes)


@pytest.fixture(scope="module")
def otlp_receiver():
    """The OpenTelemetry Collector's. It prints each request that it accepts as a line."""
    root.prepare(["golang-go"])
    source = "/project/harness/tests/stack/programs/otlp_receiver"
    go = ["env", "GOPATH=/build/otlp/path", "GOCACHE=/build/otlp/cache", "go"]
    root.run(*go, "build", "-C", source, "-buildvcs=false", "-o", "/build/otlp/receiver")
    return "/build/otlp/receiver"


@pytest.mark.full
def test_the_playbook_points_the_collector_at_the_users_own_servers(
    cluster, image, export, recording, otlp_receiver
):
    def configure(**variables):
        options = "--limit=client --tags=packages,collector"
        playbook.run("site.yml", cluster.inventory, variables=variables, options=options)

    zipkin = f"http://{cluster.node('client').address}:9412"
    otlp = free_address(str(cluster.site.subnet[1]))
    java = "exec java -Xmx256m -XX:TieredStopAtLevel=1 -jar /usr/local/lib/blkkin/zipkin-*.jar"
    with (
        cluster.spawn("client", ["sh", "-c", f"{java} --server.port=9412"]),
        in_build_root(otlp_receiver, otlp) as receiver,
    ):
        try:
            configure(blkkin_zipkin_url=zipkin, collector_otlp_url=f"http://{otlp}")
            eventually(lambda: get(f"{zipkin}/health"))
            with recording("all") as store, running(cluster, export):
                resources = json.loads(receiver.stdout.readline())["resourceSpans"]
        finally:
            configure()
        spans = [span for resource in resources for span in resource["scopeSpans"][0]["spans"]]
        trace_id = spans[0]["traceId"]
        shown = eventually(lambda: get(f"{zipkin}/api/v2/trace/{trace_id}"))
    received = {span["spanId"] for span in spans if span["traceId"] == trace_id}
    assert received == {span["id"] for span in shown}
    stored = query(store, f"SELECT span_id FROM spans WHERE trace_id = '{trace_id[16:]}'")
    assert received >= {f"{row['span_id']:016x}" for row in stored} != set()
    assert not get(f"{cluster.zipkin_url}/api/v2/trace/{trace_id}")


@pytest.mark.full
def test_the_opentelemetry_collectors_receiver_accepts_a_trace(stored, otlp_receiver):
    (write,) = stored.rows("FROM traces WHERE op = 'write' LIMIT 1")
    trace, address = stored.trace(write["trace_id"]), free_address()
    text = json.dumps({**trace, "now_ns": stored.now_ns})

    def send():
        with suppress(Failure):
            return collector.run(["export", "--otlp", f"http://{address}"], input=text)

    with in_build_root(otlp_receiver, address) as receiver:
        eventually(send)
        resources = json.loads(receiver.stdout.readline())["resourceSpans"]

    def service(resource):
        pairs = {pair["key"]: pair["value"] for pair in resource["resource"]["attributes"]}
        return pairs["service.name"]["stringValue"]

    spans = [(service(r), span) for r in resources for span in r["scopeSpans"][0]["spans"]]
    assert {span["traceId"] for _, span in spans} == {write["trace_id"].zfill(32)}
    assert {name for name, span in spans if span["kind"] == 2} == OSDS
    assert sorted(
        (name, span["name"], int(span["startTimeUnixNano"]), int(span["endTimeUnixNano"]))
        for name, span in spans
        if span["kind"] != 2
    ) == sorted(
        (span["service"], span["stage"], span["start_ns"], span["start_ns"] + span["duration_ns"])
        for span in trace["spans"]
    )
    parents = {span.get("parentSpanId") or None for _, span in spans}
    assert parents - {span["spanId"] for _, span in spans} == {None}
