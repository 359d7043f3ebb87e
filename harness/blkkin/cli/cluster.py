"""Commands that start, use and check a cluster, and control tracing on it."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from blkkin.cli.options import Inventory, Json

commands = typer.Typer()
trace_commands = typer.Typer(help="Start, stop and watch tracing. Nothing restarts.")
commands.add_typer(trace_commands, name="trace", no_args_is_help=True)


@commands.command()
def up(
    inventory: Inventory = None,
    build: Annotated[
        bool, typer.Option(help="With --no-build, install the packages that were built last.")
    ] = True,
    ceph: Annotated[bool, typer.Option(help="With --no-ceph, set up only tracing.")] = True,
) -> None:
    """Start the cluster, or bring a running one up to date.

    Example: blkkin up -i hosts.ini
    """
    from blkkin import cluster as clusters

    cluster = clusters.up(inventory, build=build, ceph=ceph)
    print(f"Nodes: {', '.join(cluster.nodes)}\nZipkin: {cluster.zipkin_url}")


@commands.command()
def down() -> None:
    """Remove the local cluster, with its pools and its own store.

    Recordings made with `trace start --out` stay.

    Example: sudo blkkin down
    """
    from blkkin import cluster as clusters

    clusters.down()


@commands.command()
def status(inventory: Inventory = None, as_json: Json = False) -> None:
    """List each node's services, OSD builds and VMs, and Ceph's health.

    Example: blkkin status -i hosts.ini
    """
    from blkkin import cluster as clusters
    from blkkin.cluster import health
    from blkkin.output import print_table

    print_table(health.status(health.observe(clusters.require_running(inventory))), as_json=as_json)


@commands.command()
def doctor(inventory: Inventory = None, as_json: Json = False) -> None:
    """Check this machine and the cluster, changing nothing. Each problem comes with its remedy.

    Example: blkkin doctor -i hosts.ini
    """
    from blkkin.cluster.doctor import PROBLEM, examine
    from blkkin.errors import Failure
    from blkkin.output import print_table

    findings = examine(inventory)
    print_table([finding._asdict() for finding in findings], as_json=as_json)
    if count := sum(finding.result == PROBLEM for finding in findings):
        raise Failure(f"Found {count} problem{'s' * (count > 1)}.")


@commands.command()
def box(out: Annotated[Path, typer.Argument(metavar="FILE")]) -> None:
    """Make a Debian 13 box for Vagrant's libvirt provider, in place of the public one.

    Example: sudo blkkin box debian13.box
    """
    from blkkin.cluster import box as boxes

    boxes.make(out)


@commands.command(name="exec")
def execute(
    node: Annotated[str, typer.Argument(metavar="NODE", help="Such as client or node1.")],
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...")],
    inventory: Inventory = None,
    stock: Annotated[bool, typer.Option("--stock", help="Use Debian's QEMU and Ceph.")] = False,
) -> None:
    """Run a command on a node, as root with Ceph's admin key.

    Example: blkkin exec client -- rbd create --size 256M rbd/disk
    """
    from blkkin import cluster as clusters

    terminal = sys.stdin.isatty() and sys.stdout.isatty()
    ssh = clusters.require_running(inventory).attached(node, command, stock=stock, tty=terminal)
    os.execvp(ssh[0], ssh)


@trace_commands.command()
def start(
    sample: Annotated[
        str, typer.Option(metavar="S", help="all, 1/N, or N/s for each volume.")
    ] = "10/s",
    keep_slower_than: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Also store each request that is slower, such as 5ms."),
    ] = None,
    volume: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Trace only this volume. Repeatable.")
    ] = None,
    vm: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Trace only this VM. Repeatable.")
    ] = None,
    kernel: Annotated[
        bool,
        typer.Option("--kernel", help="Add system calls, time off the CPU and block I/O."),
    ] = False,
    root: Annotated[
        str,
        typer.Option(metavar="client|osd", help="With osd, stock clients' traces begin at OSDs."),
    ] = "client",
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Record here, not in the cluster's store.")
    ] = None,
    inventory: Inventory = None,
) -> None:
    """Start tracing, or change its settings.

    Example: blkkin trace start --sample 1/100 --keep-slower-than 5ms --out run
    """
    from blkkin import cluster as clusters
    from blkkin.cluster import control

    control.render(sample, keep_slower_than, volume or (), vm or (), root)
    cluster = clusters.require_running(inventory)
    cluster.start_tracing(
        sample,
        out=out,
        keep_slower_than=keep_slower_than,
        volumes=volume or (),
        vms=vm or (),
        kernel=kernel,
        root=root,
    )
    print(f"Tracing until `blkkin trace stop`. Zipkin: {cluster.zipkin_url}")


@trace_commands.command()
def stop(inventory: Inventory = None) -> None:
    """Stop tracing, and return once all is in the store.

    Example: sudo blkkin trace stop
    """
    from blkkin import cluster as clusters

    clusters.require_running(inventory).stop_tracing()


@trace_commands.command(name="status")
def trace_status(inventory: Inventory = None, as_json: Json = False) -> None:
    """Show each node's sampling, backlog, losses and clock.

    Example: sudo blkkin trace status
    """
    from blkkin import cluster as clusters
    from blkkin.output import print_table

    print_table(clusters.require_running(inventory).tracing_status(), as_json=as_json)
