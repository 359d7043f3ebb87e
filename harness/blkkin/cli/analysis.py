"""Commands that read a store."""

import json
import shlex
import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from blkkin.cli.options import Inventory, Json
from blkkin.cli.selecting import Directory, Source, with_filters
from blkkin.errors import BadInput, GateFailed
from blkkin.output import print_table, printable
from blkkin.paths import PROJECT
from blkkin.progress import note

commands = typer.Typer()

_TABLE_ROWS = 1000


def _split(arguments: list[str], last: str) -> tuple[Path | None, str]:
    if len(arguments) > 2:
        raise BadInput(f"expected [DIR] {last}, but got {len(arguments)} arguments. Quote {last}.")
    if len(arguments) == 1 and len(arguments[0]) < 200 and Path(arguments[0] or "-").is_dir():
        raise BadInput(f"{last} is missing after the folder {printable(arguments[0])}.")
    return Path(arguments[0]) if len(arguments) == 2 else None, arguments[-1]


def _width() -> int:
    return shutil.get_terminal_size((120, 24)).columns


@commands.command()
@with_filters
def why(source: Source, directory: Directory = None, as_json: Json = False) -> None:
    """Say why requests are slow: the stage, the OSD or host, and what was in the way.

    Example: blkkin why --since 15m --volume rbd/disk
    """
    from blkkin.analysis.why import diagnose, words

    with source.select(directory) as selection:
        diagnosis = diagnose(selection)
    if as_json:
        print_table(words.json_rows(diagnosis), as_json=True)
        return
    where = (
        [str(directory)] if directory else ["-i", str(source.inventory)] * bool(source.inventory)
    )
    show_command = shlex.join(["blkkin", "show", *where])
    print(*words.lines(diagnosis, min(_width(), 100), show_command), sep="\n")


@commands.command()
@with_filters
def breakdown(
    source: Source,
    directory: Directory = None,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMNS", help="Group by layer, stage, kind, host or service."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Show where requests spend their time, along the critical path.

    Example: blkkin breakdown run --op write --by layer
    """
    from blkkin.analysis import breakdown, view

    columns = breakdown.grouping(by or ())
    with source.select(directory) as selection:
        result = breakdown.breakdown(selection)
    if as_json:
        print_table(breakdown.json_rows(result, columns or breakdown.COLUMNS), as_json=True)
    else:
        view.print_blocks(breakdown.blocks(result, columns))


@commands.command()
@with_filters
def slowest(
    source: Source,
    directory: Directory = None,
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, max=10_000, help="How many.")] = 10,
    as_json: Json = False,
) -> None:
    """List the slowest requests, and show the first one's critical path.

    Example: blkkin slowest run -n 5
    """
    from blkkin.analysis import slowest, view, waterfall

    with source.select(directory) as selection:
        rows = slowest.slowest(selection, limit)
        if not rows:
            raise selection.absence()
        if as_json:
            print_table(rows, as_json=True)
            return
        fall = waterfall.waterfall(selection.store, rows[0]["trace_id"])
    view.print_blocks([slowest.table(rows)])
    print("", *waterfall.lines(fall, _width(), critical_only=True), sep="\n")


@commands.command()
def show(
    arguments: Annotated[list[str], typer.Argument(metavar="[DIR] TRACE")],
    critical: Annotated[bool, typer.Option("--critical", help="Only the critical path.")] = False,
    zipkin: Annotated[
        bool, typer.Option("--zipkin", help="Send it to Zipkin and print its address there.")
    ] = False,
    zipkin_url: Annotated[
        str | None, typer.Option(metavar="URL", help="That Zipkin. Default: the cluster's.")
    ] = None,
    perfetto: Annotated[
        bool, typer.Option("--perfetto", help="Write a file for Perfetto and print its name.")
    ] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="That file. Default: TRACE.perfetto.json.")
    ] = None,
    as_json: Json = False,
    inventory: Inventory = None,
) -> None:
    """Show one request as a waterfall.

    Example: blkkin show run 5c1e0f9a7b3d2468 --critical
    """
    from blkkin.analysis import waterfall
    from blkkin.analysis.perfetto import trace_events

    directory, trace_id = _split(arguments, "TRACE")
    if out and not perfetto:
        raise BadInput("--out names the file that --perfetto writes. Add --perfetto.")
    source = Source({}, inventory)
    with source.select(directory) as selection:
        fall = waterfall.waterfall(selection.store, trace_id)
        if zipkin or zipkin_url:
            from blkkin.store.backends import send_to_zipkin

            url = zipkin_url or source.cluster("Name a Zipkin with --zipkin-url").zipkin_url
            print(send_to_zipkin(selection.store, trace_id, url))
    if perfetto:
        out = out or Path(f"{fall.trace['trace_id']}.perfetto.json")
        out.write_text(json.dumps(trace_events(fall)))
        print(out)
    elif as_json:
        print_table(waterfall.json_rows(fall), as_json=True)
    elif not (zipkin or zipkin_url):
        print(*waterfall.lines(fall, _width(), critical_only=critical), sep="\n")


@commands.command()
@with_filters
def top(
    source: Source,
    directory: Directory = None,
    once: Annotated[bool, typer.Option("--once", help="Print one frame, as in a pipe.")] = False,
    interval: Annotated[float, typer.Option(min=0.1, max=3600, help="Seconds a frame.")] = 1,
    as_json: Json = False,
) -> None:
    """Watch volumes, OSDs, stages and stuck requests. Ctrl-C ends it.

    Example: blkkin top --interval 2
    """
    import contextlib
    import io
    import time

    from blkkin.analysis import top, view

    def draw() -> None:
        with source.select(directory) as selection:
            views, now_ns = top.frame(selection), selection.store.now_ns
        if as_json:
            print_table(top.json_rows(views), as_json=True)
        else:
            view.print_blocks(top.blocks(views, now_ns, shutil.get_terminal_size((120, 50)).lines))

    if once or as_json or not sys.stdout.isatty():
        draw()
        return

    from rich.live import Live
    from rich.text import Text

    with contextlib.suppress(KeyboardInterrupt), Live(screen=True, auto_refresh=False) as live:
        while True:
            with contextlib.redirect_stdout(io.StringIO()) as text:
                draw()
            live.update(Text(text.getvalue(), no_wrap=True, overflow="crop"), refresh=True)
            time.sleep(interval)


def _range(text: str | None) -> dict[str, str | None]:
    if text is None:
        return {}
    since, dots, until = text.partition("..")
    if not dots:
        raise BadInput(f"{text!r} is not a range. Write 30m..15m, +10s.. or ..14:30.")
    return {name: time for name, time in (("since", since), ("until", until)) if time.strip()}


@commands.command()
@with_filters
def diff(
    source: Source,
    directories: Annotated[list[Path] | None, typer.Argument(metavar="[DIR [DIR]]")] = None,
    before: Annotated[
        str | None, typer.Option(metavar="RANGE", help="The first side's time, as 30m..15m.")
    ] = None,
    after: Annotated[
        str | None, typer.Option(metavar="RANGE", help="The second side's time, as 15m..")
    ] = None,
    tolerance: Annotated[
        float, typer.Option(metavar="PERCENT", min=0, help="How much slower a stage may get.")
    ] = 0,
    as_json: Json = False,
) -> None:
    """Compare two runs, or two ranges of time, stage by stage. Exits with 3 if one got slower.

    Example: blkkin diff old-run new-run --tolerance 5
    """
    from blkkin.analysis import diff, view

    folders: list[Path | None] = [*directories] if directories else [None]
    if len(folders) > 2 or (len(folders) == 1 and not (before and after)):
        raise BadInput("name two folders, or give --before and --after to compare within one.")
    sides = []
    for folder, times in ((folders[0], _range(before)), (folders[-1], _range(after))):
        with source.select(folder, **times) as selection:
            sides.append(diff.measure(selection))
    changes = diff.compare(*sides)
    if as_json:
        print_table(diff.json_rows(changes), as_json=True)
    else:
        view.print_blocks(diff.blocks(changes))
    if slower := [f"{c.stage} for {c.op}" for c in changes if c.exceeds(tolerance)]:
        raise GateFailed(printable(f"slower than before: {', '.join(slower)}"))


@commands.command()
@with_filters
def profile(
    source: Source,
    directory: Directory = None,
    fio: Annotated[bool, typer.Option("--fio", help="Print a fio job that imitates it.")] = False,
    as_json: Json = False,
) -> None:
    """Describe each volume's workload.

    Example: blkkin profile run --volume rbd/disk --fio
    """
    from blkkin.analysis import imitation, profile, view

    if fio and as_json:
        raise BadInput("choose one of --fio and --json.")
    with source.select(directory) as selection:
        volumes = profile.profile(selection)
        if fio:
            print(imitation.job_file(selection.store, volumes), end="")
        elif as_json:
            print_table(volumes, as_json=True)
        else:
            view.print_blocks(profile.blocks(volumes))


@commands.command()
@with_filters
def sql(
    source: Source,
    arguments: Annotated[list[str], typer.Argument(metavar="[DIR] QUERY")],
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV with a header.")] = False,
    as_json: Json = False,
) -> None:
    """Run a DuckDB query on the views traces, spans, annotations, links and others.

    Example: blkkin sql run "SELECT op, count(*) FROM traces GROUP BY op"
    """
    from blkkin.analysis import query

    if as_csv and as_json:
        raise BadInput("choose one of --csv and --json.")
    directory, text = _split(arguments, "QUERY")
    with source.select(directory) as selection:
        result = query.run(selection, text)
        if as_csv or as_json:
            (query.write_csv if as_csv else query.write_json)(result, sys.stdout)
            return
        rows = list(result.records(_TABLE_ROWS + 1))
    print_table(rows[:_TABLE_ROWS])
    if not rows:
        note("No rows.")
    elif len(rows) > _TABLE_ROWS:
        note(f"These are the first {_TABLE_ROWS:,} rows. --csv and --json print all.")


@commands.command()
def querybench(
    spans: Annotated[int, typer.Option(min=1, help="The size of the large store.")] = 100_000_000,
    like: Annotated[
        Path, typer.Option(metavar="DIR", help="The small store, of which it holds copies.")
    ] = PROJECT / "results/slow-replica",
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Keep the trials here.")] = None,
    as_json: Json = False,
) -> None:
    """Time the analysis commands on a small store and on a large one.

    Example: blkkin querybench --like run --spans 10000000
    """
    from blkkin.bench import queries

    print_table(queries.run(like, spans, out), as_json=as_json)


@commands.command()
def stages(
    markdown: Annotated[bool, typer.Option("--markdown", help="Print docs/stages.md.")] = False,
    as_json: Json = False,
) -> None:
    """List the stage catalogue.

    Example: blkkin stages --json
    """
    from blkkin.analysis import stage_list

    if markdown:
        print(stage_list.manual_page(), end="")
    else:
        print_table(stage_list.rows(detailed=as_json), as_json=as_json)


@commands.command()
@with_filters
def report(
    source: Source,
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="A run folder or a store.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Default: DIR/report.html.")
    ] = None,
) -> None:
    """Write one HTML file about a benchmark or any other recording, and print its name.

    Example: blkkin report run --out report.html
    """
    from blkkin.analysis.filters import Filters
    from blkkin.report import write_report

    summary = None
    if (directory / "raw").is_dir():
        from blkkin.bench.summary import rebuild

        summary = rebuild(directory)
    print(write_report(directory, summary, filters=Filters(**source.filters), out=out))
