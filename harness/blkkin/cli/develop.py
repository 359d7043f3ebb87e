"""The command that checks the project itself."""

from typing import Annotated

import typer

commands = typer.Typer()


@commands.command()
def test(
    parts: Annotated[
        list[str] | None,
        typer.Argument(help="Only these: lint, unit, stack, or a folder of recipes/."),
    ] = None,
    full: Annotated[
        bool, typer.Option("--full", help="Add the long fault, guest and upstream suites.")
    ] = False,
) -> None:
    """Build, then run the linters and the tests, also on a real cluster.

    Example: sudo blkkin test
    """
    from blkkin import checks

    checks.run(parts or [], full=full)
