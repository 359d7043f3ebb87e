"""Commands that build packages and work on the patch series."""

from pathlib import Path
from typing import Annotated

import typer

from blkkin.cli.options import Json

commands = typer.Typer()
series_commands = typer.Typer(help="Turn a patch series into a git work tree, and back.")
commands.add_typer(series_commands, name="series", no_args_is_help=True)

SeriesName = Annotated[str, typer.Argument(metavar="SERIES", help="A folder of patches/.")]
Tree = Annotated[Path, typer.Argument(metavar="DIR", help="The work tree.")]


@commands.command()
def build(
    components: Annotated[list[str] | None, typer.Argument(help="Folders of recipes/.")] = None,
    as_json: Json = False,
) -> None:
    """Apply the series and build Debian packages.

    Example: blkkin build libblkkin qemu
    """
    from blkkin.build import builder
    from blkkin.output import print_table

    packages = builder.build(components or ())
    rows = [{"component": name, "package": str(path)} for name, path in packages.items()]
    print_table(rows, as_json=as_json)


@series_commands.command()
def checkout(name: SeriesName, tree: Tree) -> None:
    """Make a git work tree with one commit per patch.

    Example: blkkin series checkout qemu ~/qemu
    """
    from blkkin.build.series import Series

    Series.named(name).checkout(tree)


@series_commands.command()
def export(name: SeriesName, tree: Tree) -> None:
    """Write a work tree's commits back as the series.

    Example: blkkin series export qemu ~/qemu
    """
    from blkkin.build.series import Series

    print(*Series.named(name).export(tree), sep="\n")
