"""Commands that measure what tracing costs."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from blkkin.cli.options import Inventory, Json
from blkkin.errors import BadInput, Failure, GateFailed

if TYPE_CHECKING:
    from blkkin.bench.plan import Plan

commands = typer.Typer()

Paths = Annotated[
    list[str] | None,
    typer.Option("--path", metavar="P", help="The way that requests take. May be repeated."),
]

_WORKLOADS = ["paper", "randwrite-4k", "randread-4k"]
_DEMO_WORKLOADS = {"rbd": _WORKLOADS, "archipelago": ["paper"]}
_DEMO_ROUNDS = 6
_DEMO_SECONDS = 2.0
_CLUSTER_MINUTES = 4
_CLUSTER_GIB = 3


def _plan(
    by_path: dict[str, list[str]], modes: str, samples: list[str], rounds: int, seconds: float
) -> "Plan":
    from blkkin.bench import paths, workloads
    from blkkin.bench.plan import Plan
    from blkkin.cluster.control import parse_sample

    return Plan(
        {
            paths.named(path).name: [workloads.named(name).name for name in dict.fromkeys(names)]
            for path, names in by_path.items()
        },
        [*dict.fromkeys(mode.strip() for mode in modes.split(","))],
        [*dict.fromkeys(map(parse_sample, samples))],
        rounds,
        seconds,
    )


def _conclude(out: Path, *, as_json: bool = False) -> dict[str, Any]:
    from blkkin import progress
    from blkkin.bench import summary
    from blkkin.output import print_table
    from blkkin.report import write_report

    figures = summary.rebuild(out)
    print_table(figures["rows"] if as_json else summary.table(figures), as_json=as_json)
    report = f"Report: {write_report(out, figures).absolute()}"
    (progress.note if as_json else print)(report)
    return figures


def _gate(rows: list[dict[str, Any]], limit: float) -> None:
    from blkkin.bench.summary import overhead_percent

    over = [
        f"{row['path']} {row['workload']} {row['mode']} ({overhead:.1f}%)"
        for row in rows
        if (overhead := overhead_percent(row["throughput_ratio"])) > limit and row["mode"] != "off"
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
    from blkkin.bench import runner
    from blkkin.bench.folder import RunFolder
    from blkkin.build import builder
    from blkkin.paths import CACHE

    workloads = dict.fromkeys(paths, _WORKLOADS) if paths else _DEMO_WORKLOADS
    plan = _plan(workloads, "off,stopped,live", ["all"], _DEMO_ROUNDS, _DEMO_SECONDS)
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
        typer.Option("--workload", metavar="W", help=f"[default: {', '.join(_WORKLOADS)}]"),
    ] = None,
    modes: Annotated[str, typer.Option(metavar="M,...")] = "off,stopped,live",
    samples: Annotated[
        list[str] | None,
        typer.Option("--sample", metavar="S", help="For live: all, 1/N or N/s.  [default: all]"),
    ] = None,
    rounds: int = 10,
    seconds: Annotated[float, typer.Option(help="Length of a round of a timed workload.")] = 3.0,
    max_overhead: Annotated[
        float | None,
        typer.Option(metavar="PERCENT", help="Exit with status 3 if an estimate is above it."),
    ] = None,
    inventory: Inventory = None,
    as_json: Json = False,
) -> None:
    """Measure the overhead on the running cluster, with the modes interleaved.

    Example: blkkin bench --out run --workload paper --sample all --sample 10/s
    """
    from blkkin import cluster as clusters
    from blkkin import host
    from blkkin.bench import runner
    from blkkin.bench.folder import RunFolder

    by_path = dict.fromkeys(paths or ["rbd"], workloads or _WORKLOADS)
    plan = _plan(by_path, modes, samples or ["all"], rounds, seconds)
    if max_overhead is not None and "off" not in plan.modes:
        raise BadInput("--max-overhead needs the mode off to compare with.")
    RunFolder.check(out, plan)
    if not inventory:
        host.require_root("The local cluster")
    cluster = clusters.running(inventory)
    if not cluster:
        raise Failure("No cluster is running. Start one with `blkkin up`.")
    runner.run(cluster, plan, out)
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
