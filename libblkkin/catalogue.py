#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Turns the stage catalogue into C, for the library's build.

Usage: catalogue.py layers            the layers' names
       catalogue.py constants FILE    one layer's header
       catalogue.py names FILE...     the names that travel in a trace, and `on_thread`
"""

import json
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path


def entries(file: Path) -> Iterator[tuple[int, str, str]]:
    """Yields number, name and kind. An annotation's kind is `mark` or `key`."""
    for table, rows in tomllib.loads(file.read_text(encoding="utf-8")).items():
        for row in rows:
            yield row["number"], row["name"], row.get("kind", table)


def constants(file: Path) -> Iterator[str]:
    guard = f"BLKKIN_STAGES_{file.stem.upper()}_H"
    yield f"/* SPDX-License-Identifier: MIT */\n/* Generated from stages/{file.name}. */"
    yield f"#ifndef {guard}\n#define {guard}\n"
    if file.stem != "common":
        yield "#include <blkkin/stages/common.h>\n"
    for number, name, _ in entries(file):
        yield f"#define BLKKIN_{name.replace('.', '_').upper()} {number}"
    yield "\n#endif"


def names(files: list[Path]) -> Iterator[str]:
    yield "const char blkkin_names[] ="
    for file in files:
        for number, name, kind in entries(file):
            yield "\t" + json.dumps(f"{number} {name} {kind} {file.stem};")
    yield ";"
    yield "const _Bool blkkin_on_thread[2048] = {"
    for file in files:
        for stage in tomllib.loads(file.read_text(encoding="utf-8")).get("stage", []):
            if stage.get("on_thread"):
                yield f"\t[{stage['number']}] = 1,"
    yield "};"


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["layers"]:
            print(*sorted(file.stem for file in Path(__file__).parent.glob("stages/*.toml")))
        case ["constants", file]:
            print(*constants(Path(file)), sep="\n")
        case ["names", *files]:
            print(*names([Path(file) for file in files]), sep="\n")
        case _:
            sys.exit(__doc__)
