"""Commands that work on finished LTTng recordings."""

from pathlib import Path
from typing import Annotated

import typer

from blkkin.cli.options import Json

commands = typer.Typer()


@commands.command("import")
def import_(
    folders: Annotated[
        list[Path],
        typer.Argument(metavar="CTF_DIR...", help="Folders with LTTng traces in or below them."),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder for the store.")],
    skip_damaged: Annotated[
        bool, typer.Option("--skip-damaged", help="Go on past damaged packets, and count them.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Build a store from plain LTTng recordings, with no agent or collector running.

    Example: blkkin import client/ node1/ node2/ node3/ --out store
    """
    import json

    from blkkin import collector
    from blkkin.output import print_table

    options = [f"--out={out}", *["--skip-damaged"] * skip_damaged]
    summary = json.loads(collector.run(["import", *options, "--", *folders]))
    row = {"store": summary["store_dir"], "batches": summary["batches"], **summary["lost"]}
    print_table([row], as_json=as_json)
