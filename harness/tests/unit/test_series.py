import shutil
import subprocess

import pytest

from blkkin.build import series as series_module
from blkkin.build.component import digest, resolve
from blkkin.build.series import Series
from blkkin.errors import BadInput, Failure


def git(tree, *arguments):
    identity = ["-c", "user.name=Tester", "-c", "user.email=tester@example.invalid"]
    subprocess.run(["git", *identity, *arguments], cwd=tree, check=True, capture_output=True)


@pytest.fixture
def series(tmp_path, monkeypatch):
    """One patch, made through a work tree, on a folder of the project."""
    monkeypatch.setattr(series_module, "PROJECT", tmp_path)
    (tmp_path / "code").mkdir()
    (tmp_path / "code/main.c").write_text("one\ntwo\n")
    (tmp_path / "patches/code").mkdir(parents=True)
    (tmp_path / "patches/code/upstream.toml").write_text('folder = "code"')
    (tmp_path / "patches/code/series").touch()
    series = Series.named("code")
    series.checkout(tmp_path / "first")
    (tmp_path / "first/main.c").write_text("one\n2\n")
    git(tmp_path / "first", "commit", "--all", "--message", "main: use a digit")
    series.export(tmp_path / "first")
    return series


def test_a_series_goes_to_a_work_tree_and_back_unchanged(series, tmp_path):
    before = {patch.name: patch.read_bytes() for patch in series.patches()}
    assert list(before) == ["0001-main-use-a-digit.patch"]
    series.checkout(tmp_path / "second")
    assert (tmp_path / "second/main.c").read_text() == "one\n2\n"
    assert {p.name: p.read_bytes() for p in series.export(tmp_path / "second")} == before


def test_a_patch_that_no_longer_applies_is_named_with_its_file(series, tmp_path):
    (tmp_path / "code/main.c").write_text("uno\ndos\n")
    shutil.copytree(tmp_path / "code", tmp_path / "copy")
    with pytest.raises(Failure, match=r"(?s)0001-main-use-a-digit\.patch does not apply.*main\.c"):
        series.apply(tmp_path / "copy", series.patches())


def test_uncommitted_work_is_not_exported(series, tmp_path):
    (tmp_path / "first/main.c").write_text("unsaved\n")
    with pytest.raises(BadInput, match="not committed"):
        series.export(tmp_path / "first")


def test_the_series_file_may_be_saved_on_windows(series):
    patches = series.patches()
    (series.directory / "series").write_bytes(f"\ufeff# x\r\n {patches[0].name} \r\n\r\n".encode())
    assert series.patches() == patches


def test_the_cache_key_follows_content_and_names_but_not_times(tmp_path):
    (tmp_path / "a").write_text("x")
    first = digest([tmp_path], tmp_path)
    (tmp_path / "a").write_text("x")
    assert digest([tmp_path], tmp_path) == first
    (tmp_path / "a").rename(tmp_path / "b")
    renamed = digest([tmp_path], tmp_path)
    (tmp_path / "b").write_text("y")
    assert len({first, renamed, digest([tmp_path], tmp_path)}) == 3


def test_components_come_after_those_they_need():
    assert [component.name for component in resolve(["ceph"])] == ["libblkkin", "ceph"]
    with pytest.raises(BadInput, match=r"Choose from .*ceph"):
        resolve(["cpeh"])
