"""The report: one HTML file that opens offline."""

from pathlib import Path
from typing import Any

from blkkin.analysis.filters import Filters
from blkkin.errors import BadInput
from blkkin.report import content, page
from blkkin.store import find_store, open_store


def _has_store(directory: Path) -> bool:
    try:
        find_store(directory)
    except BadInput:
        return False
    return True


def write_report(
    directory: Path,
    summary: dict[str, Any] | None,
    *,
    filters: Filters | None = None,
    out: Path | None = None,
) -> Path:
    """`summary` is a benchmark's. With one, the folder needs no store."""
    cases = []
    if summary is None or _has_store(directory):
        with open_store(directory) as store:
            cases = content.cases(store, filters or Filters(), required=summary is None)
    overhead = content.overhead(summary) if summary else None
    html = page.render(directory.resolve().name, overhead, cases)
    out = out or directory / "report.html"
    try:
        out.write_text(html, encoding="utf-8", errors="replace")
    except OSError as error:
        raise BadInput(
            f"cannot write {out}: {error.strerror}. Choose another file with --out."
        ) from error
    return out
