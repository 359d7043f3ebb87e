"""Reads fio's job file format: sections, global sections, includes and variables."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from blkkin.errors import BadInput
from blkkin.output import printable

_MAX_BYTES = 2**20
_VARIABLE = re.compile(r"\$\{([^}]*)\}")


@dataclass(frozen=True)
class Option:
    name: str
    value: str | None
    place: str
    unset: tuple[str, ...] = ()
    """Environment variables that it uses and that have no value."""


@dataclass(frozen=True)
class Section:
    """A job. Its options begin with those of the global sections before it."""

    name: str
    place: str
    options: list[Option]
    inherited: int
    """How many of them come from there."""


def refusal(place: str, reason: str) -> BadInput:
    return BadInput(printable(f"{place}: {reason}"))


def _text(file: Path) -> str:
    try:
        with file.open(encoding="utf-8-sig", errors="replace") as stream:
            text = stream.read(_MAX_BYTES + 1)
    except OSError as error:
        raise refusal(str(file), f"{error.strerror}.") from None
    if len(text) > _MAX_BYTES:
        raise refusal(str(file), "this is too large for a fio job file.")
    if "\0" in text:
        raise refusal(str(file), "this is not text in UTF-8. Save it as that.")
    return text


def _lines(file: Path, includers: tuple[Path, ...] = ()) -> Iterator[tuple[str, str]]:
    """Each line that says something, after its place, with includes replaced by their lines."""
    reading = (*includers, file.resolve())
    for number, whole in enumerate(_text(file).split("\n"), 1):
        place, line = f"{file}, line {number}", re.split("[;#]", whole)[0].strip()
        if include := re.fullmatch(r"include\s+(.+)", line):
            # fio, too, looks in the current folder first.
            included = Path(include[1]) if os.path.exists(include[1]) else file.parent / include[1]
            if not os.path.isfile(included):
                raise refusal(place, f"there is no file {include[1]} to include.")
            if included.resolve() in reading:
                raise refusal(place, f"{include[1]} includes itself.")
            yield from _lines(included, reading)
        elif line.startswith("[") and includers:
            raise refusal(place, "fio allows no section in an included file.")
        elif line:
            yield place, line


def _option(place: str, line: str) -> Option:
    unset = tuple(name for name in _VARIABLE.findall(line) if name not in os.environ)
    expanded = _VARIABLE.sub(lambda match: os.environ.get(match[1], ""), line)
    name, equals, value = expanded.partition("=")
    return Option(name.strip(), value.strip() if equals else None, place, unset)


def read(file: Path) -> list[Section]:
    jobs: list[Section] = []
    inherited: list[Option] = []
    options = None
    for place, line in _lines(file):
        if not line.startswith("["):
            if options is None:
                raise refusal(place, "a fio job file must begin with a section, such as [job].")
            options.append(_option(place, line))
        elif not line.endswith("]") or not (name := line[1:-1].strip()):
            raise refusal(place, "a section needs a name between [ and ].")
        elif name.startswith("global"):
            options = inherited
        else:
            options = list(inherited)
            jobs.append(Section(name, place, options, len(inherited)))
    if not jobs:
        raise refusal(str(file), "it has no job. Add a section other than [global].")
    return jobs
