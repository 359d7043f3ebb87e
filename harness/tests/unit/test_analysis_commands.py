"""What all analysis commands have in common, and the small ones."""

import csv
import io
import json
import subprocess
import sys
from itertools import combinations

import pytest

from blkkin.catalogue import stages
from blkkin.errors import BadInput, Failure
from blkkin.paths import PROJECT
from simulated import HOSTILE, hostile_writes, output, rows
from stores import write_store

ON_REQUESTS = ["why", "breakdown", "slowest", "profile", "report"]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return write_store(tmp_path_factory.mktemp("hostile"), hostile_writes())


@pytest.mark.parametrize(
    "command",
    [
        ["why"],
        ["breakdown"],
        ["slowest"],
        ["show", "1"],
        ["top"],
        ["profile"],
        ["profile", "--fio"],
        ["sql", "SELECT volume FROM traces LIMIT 1"],
        ["sql", "SELECT volume FROM traces LIMIT 1", "--csv"],
    ],
    ids=" ".join,
)
def test_a_hostile_name_stays_text(store, command):
    text = output(command[0], store, *command[1:])
    assert "\\x1b[31m[bold]{{7*7}}\\nexec_prerun=x" in text
    assert all(line.isprintable() for line in text.split("\n"))


def test_a_hostile_name_can_be_selected_and_comes_back_whole(store):
    assert rows("slowest", store, "--volume", HOSTILE, "--host", HOSTILE)[0]["vm"] == HOSTILE


def test_csv_holds_no_formula_and_keeps_numbers(store):
    query = "SELECT volume AS \"=a\", -5 AS n, ' @x' AS n, NULL AS z FROM traces LIMIT 1"
    header, row = csv.reader(io.StringIO(output("sql", store, query, "--csv")))
    assert header == ["'=a", "n", "n_1", "z"]
    assert row[0].startswith("'=1+1 ")
    assert row[1:] == ["-5", "' @x", ""]


def test_json_is_json_whatever_the_types(store):
    query = "SELECT 1.5 AS a, 'nan'::DOUBLE AS b, [0.5] AS c, to_timestamp(0) AS d, 1, 1"
    (row,) = rows("sql", store, query)
    assert [*row.values()] == [1.5, None, [0.5], "1970-01-01 00:00:00+00:00", 1, 1]
    assert rows("sql", store, "FROM traces WHERE false") == []
    assert len(rows("sql", store, "FROM spans LIMIT 5000")) == 5000


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["sql", "SELEC 1"], "syntax error"),
        (["sql", "SELECT colour FROM spans"], "colour"),
        (["sql", "SELECT volume::INT FROM traces"], "Could not convert"),
        (["sql", " -- nothing"], "the query is empty"),
        (["sql", "SELECT", "1"], "Quote QUERY"),
        (["sql"], "QUERY is missing"),
        (["show", "abcdef"], "has no trace abcdef"),
        (["show", "slowest"], "is not a trace id"),
    ],
)
def test_bad_input_is_explained(store, arguments, message):
    with pytest.raises(BadInput, match=message) as error:
        output(arguments[0], store, *arguments[1:])
    assert "\x1b" not in str(error.value)


@pytest.mark.parametrize("command", ON_REQUESTS)
def test_a_wrong_path_an_empty_store_and_an_empty_selection_are_explained(tmp_path, store, command):
    with pytest.raises(BadInput, match="does not exist"):
        output(command, tmp_path / "missing")
    with pytest.raises(BadInput, match="neither a store nor a run folder"):
        output(command, tmp_path)
    with pytest.raises(Failure, match="holds no requests"):
        output(command, write_store(tmp_path))
    with pytest.raises(Failure, match="no request matches the filters"):
        output(command, store, "--vm", "other")


def test_top_shows_the_last_seconds(store):
    frame = rows("top", store)
    first = {
        view: next(row for row in frame if row["view"] == view) for view in ("volumes", "osds")
    }
    assert first["volumes"]["iops"] == first["osds"]["iops"] == 40
    assert (first["osds"]["service"], first["osds"]["mostly_in"]) == ("osd.1", "osd.apply")


def test_perfetto_gets_every_span_in_threads_that_nest(store, tmp_path):
    output("show", store, "1", "--perfetto", "--out", tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    slices = [event for event in events if event["ph"] == "X"]
    assert sorted(e["name"] for e in slices) == sorted(s["stage"] for s in rows("show", store, "1"))
    for first, second in combinations(slices, 2):
        end = first["ts"] + first["dur"]
        if first["tid"] == second["tid"] and second["ts"] < end - 1e-6:
            assert second["ts"] + second["dur"] <= end + 1e-6


def test_quick_commands_import_nothing_slow(store):
    script = (
        "import sys; from blkkin.cli import app\n"
        "for command in ('why', 'breakdown', 'slowest', 'profile', 'top'):\n"
        "    app([command, sys.argv[1]], standalone_mode=False)\n"
        "app(['diff', sys.argv[1], sys.argv[1]], standalone_mode=False)\n"
        "sys.exit(str({'numpy', 'scipy', 'altair', 'jinja2'} & sys.modules.keys()))"
    )
    command = [sys.executable, "-c", script, store]
    done = subprocess.run(command, cwd=PROJECT / "harness", capture_output=True, text=True)
    assert done.stderr == "set()\n"


def test_stages_lists_the_catalogue():
    assert [row["stage"] for row in rows("stages")] == list(stages())


def test_a_stage_is_hindered_only_by_background_stages():
    named = {name for stage in stages().values() for name in stage.hindered_by}
    assert named <= {name for name, stage in stages().items() if stage.background}


def test_the_manual_lists_the_catalogue():
    assert (PROJECT / "docs/stages.md").read_text() == output("stages", "--markdown"), (
        "Run: ./blkkin stages --markdown > docs/stages.md"
    )
