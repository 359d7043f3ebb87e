"""The main job from an installed wheel, with no checkout."""

import json

import pytest

from command import blkkin, install, wheel


@pytest.mark.full
def test_the_demo_runs_from_an_empty_folder(tmp_path, monkeypatch):
    installed = install(wheel(tmp_path / "dist"), tmp_path / "site-packages")
    empty = tmp_path / "empty"
    empty.mkdir()
    monkeypatch.chdir(empty)

    blkkin("demo", "--path", "archipelago-file", **installed)

    (run,) = empty.glob("blkkin-demo/*")
    rows = json.loads((run / "summary.json").read_text())["rows"]
    live = [row for row in rows if row["mode"] == "live"]
    assert live and all(row["traces_complete"] > 0 for row in live)
    assert "archipelago-file" in (run / "report.html").read_text()
