"""The real recording in results/slow-replica, and the manual's queries on it."""

import re

import pytest

from blkkin.bench.queries import enlarge
from blkkin.paths import PROJECT
from simulated import output, rows

EXAMPLE = PROJECT / "results/slow-replica"
QUERIES = dict(
    re.findall(r"^## (.+)\n\n```sql\n([^`]+)```", (PROJECT / "docs/sql.md").read_text(), re.M)
)


def first_finding(store):
    finding = rows("why", store)[0]
    return finding["layer"], finding["kind"], finding["host"], finding["service"]


def test_why_names_the_slow_replica():
    assert first_finding(EXAMPLE) == ("bluestore", "device", "node2", "osd.1")


def test_the_report_names_it_too(tmp_path):
    output("report", EXAMPLE, "--out", tmp_path / "report.html")
    assert "on osd.1 (node2)" in (tmp_path / "report.html").read_text()


def test_no_query_of_the_manual_is_missed():
    assert len(QUERIES) == (PROJECT / "docs/sql.md").read_text().count("```sql")


@pytest.mark.parametrize("title", QUERIES)
def test_a_query_of_the_manual_has_an_answer(title):
    assert rows("sql", EXAMPLE, QUERIES[title])


def test_the_manual_and_the_commands_agree():
    layers = rows("sql", EXAMPLE, QUERIES["Each layer's share of the latency"])
    shares = {
        row["layer"]: 100 * row["share"] for row in rows("breakdown", EXAMPLE, "--by", "layer")
    }
    assert {row["layer"]: row["percent"] for row in layers} == pytest.approx(shares, abs=1)
    last = rows("sql", EXAMPLE, QUERIES["Which replica answers last"])
    assert last[0]["last_to_answer"] == "osd.1"


def test_the_benchmark_s_large_store_is_like_the_example(tmp_path):
    enlarge(EXAMPLE, 150_000, tmp_path)
    assert rows("sql", tmp_path, "SELECT count(*) AS n FROM spans")[0]["n"] >= 150_000
    assert first_finding(tmp_path) == first_finding(EXAMPLE)
