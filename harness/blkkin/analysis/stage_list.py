"""The stage catalogue, for the terminal and for the manual."""

from dataclasses import asdict
from itertools import groupby

from blkkin.catalogue import Stage, stages

_INTRODUCTION = """\
# Stages

Every span has one of these stages. `blkkin stages` lists them too. This page is made from \
`libblkkin/stages/` by `./blkkin stages --markdown > docs/stages.md`.

| Kind | The span's own time is spent |
|---|---|
| `work` | On a CPU, or ready to run |
| `wait` | In a queue, or on a lock, a limit or another request |
| `network` | Between two processes |
| `device` | In a disk |
| `group` | In none of its children. It counts as unexplained |

A *background* stage belongs to no request. Nobody waits for an *asynchronous* one. A *detour* \
is extra I/O that a plain request does not need.
"""


def rows(*, detailed: bool) -> list[dict[str, object]]:
    return [
        {"stage": stage.name, "layer": stage.layer, "kind": stage.kind, "means": stage.means}
        | (asdict(stage) if detailed else {})
        for stage in stages().values()
    ]


def _row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _stage_row(stage: Stage) -> str:
    traits = [name for name in ("background", "asynchronous", "detour") if getattr(stage, name)]
    hindrances = ", ".join(f"`{name}`" for name in stage.hindered_by)
    return _row(f"`{stage.name}`", ", ".join([stage.kind, *traits]), stage.means, hindrances)


def manual_page() -> str:
    lines = [_INTRODUCTION.rstrip()]
    for layer, members in groupby(stages().values(), lambda stage: stage.layer):
        heading = _row("Stage", "Kind", "What a long one means", "Hindered by")
        lines += ["", f"## {layer}", "", heading, "|---|---|---|---|", *map(_stage_row, members)]
    unprovoked = [_row(f"`{s.name}`", s.unprovoked) for s in stages().values() if s.unprovoked]
    if unprovoked:
        lines += ["", "## Stages that no test provokes", "", _row("Stage", "Reason"), "|---|---|"]
    return "\n".join(lines + unprovoked) + "\n"
