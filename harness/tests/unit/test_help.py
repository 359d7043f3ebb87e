"""What the command says of itself."""

import shlex

import pytest
import typer

from blkkin import __version__
from blkkin.cli import app
from blkkin.paths import PROJECT
from command import blkkin


def leaves(command, words=()):
    if not hasattr(command, "commands"):
        return {" ".join(words): command}
    return {
        name: leaf
        for word, child in command.commands.items()
        for name, leaf in leaves(child, (*words, word)).items()
    }


COMMANDS = leaves(typer.main.get_command(app))


@pytest.mark.parametrize("name", COMMANDS)
def test_the_help_has_an_example_that_the_command_accepts(name):
    command = COMMANDS[name]
    example = command.get_help(typer.Context(command)).partition("Example: ")[2].split("\n\n")[0]
    before, found, arguments = " ".join(example.split()).partition(f"blkkin {name}")
    assert found and before in ("", "sudo "), f"Add `Example: blkkin {name} ...` to its docstring."
    command.make_context(name, shlex.split(arguments))


def test_the_version_is_in_the_changelog():
    assert blkkin("--version").stdout == f"blkkin {__version__}\n"
    assert f"\n## {__version__}\n" in (PROJECT / "CHANGELOG.md").read_text()


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("blkkin dem", ["demo"]), ("blkkin trace start --keep", ["--keep-slower-than"])],
)
def test_bash_completes_commands_and_options(typed, offered):
    position = str(typed.count(" "))
    done = blkkin(_BLKKIN_COMPLETE="complete_bash", COMP_WORDS=typed, COMP_CWORD=position)
    assert done.stdout.split() == offered
