import re
import tomllib

from blkkin import catalogue
from blkkin.paths import PROJECT

ENTRIES = [
    row
    for file in PROJECT.glob("libblkkin/stages/*.toml")
    for rows in tomllib.loads(file.read_text()).values()
    for row in rows
]


def constant(name):
    return name.replace(".", "_").upper()


def added_lines():
    for patch in PROJECT.glob("patches/*/*.patch"):
        yield from (
            line for line in patch.read_text().splitlines() if re.match(r"\+(?!\+\+)", line)
        )


def test_numbers_and_constants_are_unique_and_fit_a_record():
    assert len({row["number"] for row in ENTRIES}) == len(ENTRIES)
    assert len({constant(row["name"]) for row in ENTRIES}) == len(ENTRIES)
    assert all(0 < row["number"] < 2048 for row in ENTRIES)


def test_every_stage_has_a_kind_and_a_sentence():
    for stage in catalogue.stages().values():
        assert stage.kind in ("work", "wait", "network", "device", "group"), stage
        assert stage.means[0].isalnum() and stage.means.endswith("."), stage


def test_the_series_hold_200_tracepoints():
    site = re.compile(
        r"\b(ZTRACE_(BEGIN|NEXT|END|BACKGROUND|SCOPE|MARK|LINK)(_AT)?"
        r"|blkkin_(begin|next|end|mark|link|request_begin|request_end))\("
    )
    assert sum(bool(site.search(line)) for line in added_lines() if "#define" not in line) >= 200
