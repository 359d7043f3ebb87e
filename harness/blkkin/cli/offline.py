"""Commands that read finished LTTng recordings, and those that measure collection."""

from pathlib import Path
from typing import Annotated

import typer

from blkkin.cli.options import Inventory, Json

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


@commands.command()
def replay(
    folders: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[CTF_DIR]...",
            help="Without any, 10 s of 4 KiB requests are recorded on the running cluster.",
            exists=True,
            file_okay=False,
        ),
    ] = None,
    nodes: Annotated[int, typer.Option(min=1, max=1000, help="How many nodes to play.")] = 100,
    minutes: Annotated[float, typer.Option(min=0, max=10_000, help="For how long.")] = 1,
    iops: Annotated[int, typer.Option(min=1, help="The rate of the recorded requests.")] = 800,
    inventory: Inventory = None,
    as_json: Json = False,
) -> None:
    """Measure a scratch collector on this machine while a recording is played to it.

    Example: sudo blkkin replay --nodes 100 --minutes 20
    """
    import tempfile

    from blkkin import cluster
    from blkkin.output import print_table
    from blkkin.replay import measure, record

    with tempfile.TemporaryDirectory(prefix="blkkin-") as scratch:
        if not folders:
            record(cluster.require_running(inventory), Path(scratch), iops)
        figures = measure(folders or [Path(scratch)], nodes, minutes * 60)
    rows = [{"figure": name, "value": value} for name, value in figures.items()]
    print_table([figures] if as_json else rows, as_json=as_json)


@commands.command()
def delay(
    seconds: Annotated[int, typer.Option(min=1, max=600, help="How long to write for.")] = 30,
    as_json: Json = False,
) -> None:
    """Measure on the local cluster how soon after its end a request is in the store and in Zipkin.

    Example: sudo blkkin delay --seconds 60
    """
    from blkkin import cluster
    from blkkin.delay import measure
    from blkkin.output import print_table

    print_table(measure(cluster.require_running(None), seconds), as_json=as_json)
