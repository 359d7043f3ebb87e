"""Commands that each make one comparison, more finely than `bench` can."""

from pathlib import Path
from typing import Annotated

import typer

from blkkin.cli.options import Inventory, Json
from blkkin.errors import BadInput

commands = typer.Typer()

Out = Annotated[Path, typer.Option(metavar="DIR", help="A new folder for the results.")]
Rounds = Annotated[int, typer.Option(min=1, max=999)]
Seconds = Annotated[float, typer.Option(min=0.1, max=600, help="Each side's time in a round.")]


def _require_empty(out: Path) -> None:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise BadInput(f"{out} is not an empty folder.")


@commands.command()
def recording_cost(
    out: Out, rounds: Rounds = 10, seconds: Seconds = 4, as_json: Json = False
) -> None:
    """Compare the CPU time that recording adds with that of Ceph's own tracing.

    It runs on the local cluster, and ends a recording that is under way.

    Example: sudo blkkin recording-cost --out recording
    """
    from blkkin.bench import recording_cost, tenancy
    from blkkin.cluster import require_running
    from blkkin.output import print_table

    _require_empty(out)
    cluster = require_running(None)
    tenancy.provide_upstream(cluster)
    print_table(recording_cost.run(cluster, out, rounds, seconds), as_json=as_json)


@commands.command()
def kernel_cost(
    out: Out,
    sample: Annotated[str, typer.Option(metavar="S", help="all, 1/N or N/s.")] = "1/1000",
    rounds: Rounds = 120,
    as_json: Json = False,
) -> None:
    """Measure what --kernel adds to tracing, on random 4 KiB writes through QEMU.

    It runs on the local cluster, and ends a recording that is under way.

    Example: sudo blkkin kernel-cost --out kernel --sample all --rounds 20
    """
    from blkkin.bench import kernel_cost
    from blkkin.cluster import control, require_running
    from blkkin.output import print_table

    sample = control.parse_sample(sample)
    _require_empty(out)
    print_table(kernel_cost.run(require_running(None), out, sample, rounds), as_json=as_json)


@commands.command()
def archipelago_speed(
    out: Out,
    paths: Annotated[
        list[str] | None,
        typer.Option("--path", metavar="P", help="[default: archipelago-file, archipelago]"),
    ] = None,
    rounds: Rounds = 10,
    seconds: Seconds = 3,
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
    _require_empty(out)
    cluster = require_running(inventory)
    print_table(rivals.run(cluster, names, out, rounds, seconds), as_json=as_json)
