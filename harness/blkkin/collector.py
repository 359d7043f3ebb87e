"""Running the `blkkin-collector` program on this machine, which may be older than Debian 13."""

import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from blkkin import host, progress
from blkkin.build import builder, root
from blkkin.errors import BadInput, Failure
from blkkin.output import printable

_INSTALLED = Path("/opt/blkkin/bin/blkkin-collector")
_PREFIX = "blkkin-collector: "


@contextmanager
def program() -> Iterator[list[str]]:
    """The start of a command: the installed program, or else the one that was built last."""
    if _INSTALLED.exists():
        yield [str(_INSTALLED)]
        return
    package = builder.PACKAGES / "blkkin-collector.deb"
    if not package.exists():
        builder.build(["collector"])
    # The build root's loader and libraries, without entering the root, which only root can do.
    loader = next(root.ROOT.glob("usr/lib/*-linux-gnu/ld-linux*.so.?"), None)
    libraries = [str(loader), "--library-path", str(loader.parent)] if loader else []
    with tempfile.TemporaryDirectory(prefix="blkkin-") as scratch:
        host.run(["dpkg-deb", "--extract", package, scratch])
        yield [*libraries, f"{scratch}{_INSTALLED}"]


def run(arguments: Sequence[str | Path], *, input: str = "") -> str:
    """Returns standard output. Progress and warnings pass through, and an error is raised."""
    with (
        program() as command,
        tempfile.TemporaryFile("w+") as out,
        tempfile.TemporaryFile("w+") as given,
    ):
        given.write(input)
        given.seek(0)
        error = ""
        with subprocess.Popen(
            [*command, *arguments],
            stdin=given,
            stdout=out,
            stderr=subprocess.PIPE,
            errors="replace",
        ) as process:
            try:
                for line in process.stderr or ():
                    text = printable(line.rstrip("\n"))
                    if error or text.startswith(_PREFIX):
                        error = f"{error} {text.removeprefix(_PREFIX)}".strip()
                    else:
                        progress.note(text)
            except BaseException:
                process.kill()
                raise
        if process.returncode != 0:
            kind = BadInput if process.returncode == BadInput.status else Failure
            raise kind(error or f"blkkin-collector ended with status {process.returncode}.")
        out.seek(0)
        return out.read()
