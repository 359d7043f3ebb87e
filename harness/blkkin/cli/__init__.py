"""The `blkkin` command.

Each module here declares a group of commands and imports what they need only when
they run, so that a quick command starts quickly.
"""

import signal
import sys
from typing import Annotated

import typer

from blkkin import __version__
from blkkin.cli import analysis, bench, build, cluster, compare, develop, offline
from blkkin.errors import Failure

app = typer.Typer(
    help="Trace block requests from QEMU to Ceph's BlueStore.",
    no_args_is_help=True,
    context_settings={"max_content_width": 120},
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for group in (bench, compare, build, cluster, analysis, offline, develop):
    app.add_typer(group.commands)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"blkkin {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


def main() -> None:
    # Termination runs the same clean-up as Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="blkkin")
    except Failure as failure:
        print(f"blkkin: {failure}", file=sys.stderr)
        sys.exit(failure.status)
    except OSError as error:
        print(f"blkkin: {error}", file=sys.stderr)
        sys.exit(Failure.status)
