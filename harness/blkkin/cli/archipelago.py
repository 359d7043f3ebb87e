"""The command that measures Archipelago itself."""

from pathlib import Path
from typing import Annotated

import typer

from blkkin.cli.options import Inventory, Json
from blkkin.errors import BadInput

commands = typer.Typer()


@commands.command()
def archipelago_speed(
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder for the results.")],
    paths: Annotated[
        list[str] | None,
        typer.Option("--path", metavar="P", help="[default: archipelago-file, archipelago]"),
    ] = None,
    rounds: Annotated[int, typer.Option(min=1)] = 30,
    seconds: Annotated[float, typer.Option(min=0.1, help="Length of a round.")] = 0.5,
    inventory: Inventory = None,
    as_json: Json = False,
) -> None:
    """Compare Archipelago with QEMU's file and rbd drivers, all without tracing.

    Example: sudo blkkin archipelago-speed --out speed
    """
    from blkkin.bench import rivals
    from blkkin.cluster import require_running
    from blkkin.output import print_table

    names = [*dict.fromkeys(paths or rivals.RIVALS)]
    if not set(names) <= set(rivals.RIVALS):
        raise BadInput(f"Choose the paths from {', '.join(rivals.RIVALS)}.")
    if out.exists() and any(out.iterdir()):
        raise BadInput(f"{out} is not empty.")
    cluster = require_running(inventory)
    print_table(rivals.run(cluster, names, out, rounds, seconds), as_json=as_json)
