"""Commands that measure what tracing costs."""

import time
from pathlib import Path
from typing import Annotated, Any

import typer

from blkkin.cli.options import Inventory, Json
from blkkin.errors import GateFailed

commands = typer.Typer()

Paths = Annotated[
    list[str] | None,
    typer.Option("--path", metavar="P", help="The way that requests take. May be repeated."),
]

_WORKLOADS = ["paper", "randwrite-4k", "randread-4k"]
_MODES = "off,stopped,live"
_DEMO_WORKLOADS = {"rbd": _WORKLOADS, "archipelago": ["paper"]}
_DEMO_ROUNDS = 6
_DEMO_SECONDS = 2.0
_CLUSTER_MINUTES = 4
_CLUSTER_GIB = 3


def _conclude(out: Path, *, as_json: bool = False) -> dict[str, Any]:
    from blkkin import progress
    from blkkin.bench import summary, tables
    from blkkin.output import print_table, printable
    from blkkin.report import write_report

    figures = summary.rebuild(out)
    print_table(figures["rows"] if as_json else tables.overhead(figures).rows, as_json=as_json)
    for line in (*figures["notes"], f"Report: {write_report(out, figures).absolute()}"):
        (progress.note if as_json else print)(printable(line))
    return figures


def _gate(rows: list[dict[str, Any]], limit: float) -> None:
    from blkkin.bench.tables import mode_label

    over = [
        f"{row['path']} {row['workload']} {mode_label(row)} "
        f"({row['overhead_percent']:.1f}%, {row['verdict']})"
        for row in rows
        if row["baseline"] and row["overhead_percent"] > limit
    ]
    if over:
        raise GateFailed(f"The overhead is above {limit:g}% for {', '.join(over)}.")


@commands.command()
def demo(
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="[default: blkkin-demo/DATE-TIME]")
    ] = None,
    paths: Paths = None,
    keep: Annotated[bool, typer.Option("--keep", help="Leave the cluster and Zipkin up.")] = False,
) -> None:
    """Build, start a cluster, measure tracing off, stopped and live, and write the report.

    Example: sudo blkkin demo --keep
    """
    from blkkin import cluster as clusters
    from blkkin import host, progress
    from blkkin.bench import paths as io_paths
    from blkkin.bench import request, runner
    from blkkin.bench.folder import RunFolder
    from blkkin.build import builder
    from blkkin.paths import CACHE

    workloads = dict.fromkeys(paths, _WORKLOADS) if paths else _DEMO_WORKLOADS
    plan = request.plan(
        workloads, modes=_MODES, samples=["all"], rounds=_DEMO_ROUNDS, seconds=_DEMO_SECONDS
    )
    out = out or Path("blkkin-demo") / time.strftime("%Y%m%d-%H%M%S")
    RunFolder.check(out, plan)
    host.require_root("The demo")

    ceph = any(io_paths.named(path).needs_ceph for path in workloads)
    build_minutes, build_gib = builder.cost(clusters.components(ceph=ceph))
    bench_seconds, bench_gib = runner.cost(plan)
    minutes = build_minutes + _CLUSTER_MINUTES + bench_seconds / 60
    progress.note(
        f"On two cores this takes up to {minutes:.0f} minutes, {build_minutes:.0f} of them for "
        f"building. It needs {build_gib + _CLUSTER_GIB:.1f} GiB of disk in {CACHE} and "
        f"{bench_gib:.1f} GiB in {out}."
    )
    host.require_disk(CACHE, build_gib + _CLUSTER_GIB)
    host.require_disk(out, bench_gib)

    keep = keep or clusters.running() is not None
    try:
        cluster = clusters.up(ceph=ceph)
        runner.run(cluster, plan, out)
    finally:
        if not keep:
            clusters.down()
    _conclude(out)
    if keep:
        print(f"Zipkin: {cluster.zipkin_url}\nThe cluster runs until `blkkin down`.")


@commands.command()
def bench(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The run folder. A run in it resumes.")],
    paths: Paths = None,
    workloads: Annotated[
        list[str] | None,
        typer.Option(
            "--workload",
            metavar="W",
            help=f"A built-in name or a fio job file.  [default: {', '.join(_WORKLOADS)}]",
        ),
    ] = None,
    guest: Annotated[bool, typer.Option("--guest", help="Run the tool in a Debian guest.")] = False,
    kernel: Annotated[
        bool, typer.Option("--kernel", help="In live, trace the kernel too.")
    ] = False,
    modes: Annotated[
        str, typer.Option(metavar="M,...", help="Of off, stopped, live and upstream.")
    ] = _MODES,
    samples: Annotated[
        list[str] | None,
        typer.Option(
            "--sample",
            metavar="S",
            help="For live: all, 1/N, N/s, or sweep for all to 1/1024.  [default: all]",
        ),
    ] = None,
    rounds: int = 10,
    seconds: Annotated[
        float | None,
        typer.Option(help="Length of a round.  [default: 3, and for a job file its own]"),
    ] = None,
    precision: Annotated[
        float | None,
        typer.Option(metavar="PERCENT", help="Add rounds until each overhead is known to ± this."),
    ] = None,
    time_limit: Annotated[
        float | None,
        typer.Option(
            metavar="MINUTES", help="Begin no round after it.  [default: 30 with --precision]"
        ),
    ] = None,
    max_overhead: Annotated[
        float | None,
        typer.Option(
            metavar="PERCENT", help="The budget. Exit with status 3 if an estimate is above it."
        ),
    ] = None,
    volume_size: Annotated[str | None, typer.Option(metavar="SIZE", help="[default: 256M]")] = None,
    max_iops: Annotated[
        int | None,
        typer.Option(min=10, help="Load cap.  [default: 500 on Ceph that BlkKin did not make]"),
    ] = None,
    max_mb_per_s: Annotated[
        int | None, typer.Option(min=2, help="Load cap.  [default: 50 there]")
    ] = None,
    inventory: Inventory = None,
    as_json: Json = False,
) -> None:
    """Measure the overhead on the running cluster, with the modes interleaved.

    Example: blkkin bench --out run --workload paper --sample all --sample 10/s
    """
    from blkkin import cluster as clusters
    from blkkin import progress
    from blkkin.bench import request, runner, stopping, tenancy
    from blkkin.bench.folder import RunFolder
    from blkkin.bench.plan import UPSTREAM
    from blkkin.output import printable

    plan = request.plan(
        dict.fromkeys(paths or ["rbd"], workloads or _WORKLOADS),
        modes=modes,
        samples=samples or ["all"],
        rounds=rounds,
        seconds=seconds,
        guest=guest,
        kernel=kernel,
        volume_size=volume_size,
        budget=max_overhead,
    )
    limits = stopping.Limits(precision, time_limit)
    compares = max_overhead is not None or precision is not None
    if compares:
        request.check_comparable(plan)
    RunFolder.exists(out)
    cluster = clusters.require_running(inventory)
    plan = tenancy.adapt(cluster, plan, max_iops, max_mb_per_s)
    if compares:
        request.check_comparable(plan)
    for note in plan.notes:
        progress.note(printable(note))
    if UPSTREAM in plan.modes:
        tenancy.provide_upstream(cluster)
    runner.run(cluster, plan, out, limits)
    figures = _conclude(out, as_json=as_json)
    if max_overhead is not None:
        _gate(figures["rows"], max_overhead)


@commands.command()
def microbench(
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Keep the trials here.")] = None,
    trials: Annotated[int, typer.Option(min=1, max=1000, help="Of each tracer and shape.")] = 7,
    as_json: Json = False,
) -> None:
    """Time one span in libblkkin, Ceph's own blkin library, plain LTTng events and fastrace.

    Example: sudo blkkin microbench
    """
    from blkkin.bench import micro
    from blkkin.output import print_table

    print_table(micro.run(out, trials), as_json=as_json)


@commands.command()
def wsgibench(
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Keep the trials here.")] = None,
    rounds: Annotated[int, typer.Option(min=1)] = 8,
    as_json: Json = False,
) -> None:
    """Time the WSGI middleware and OpenTelemetry's, at sampling rates from all to 1/1024.

    Example: sudo blkkin wsgibench
    """
    from blkkin.bench import wsgi
    from blkkin.output import print_table

    print_table(wsgi.run(out, rounds), as_json=as_json)
