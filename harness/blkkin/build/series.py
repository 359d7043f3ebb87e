"""Patch series: their pinned upstream source, and the way to a work tree and back."""

import shutil
import tempfile
import tomllib
from dataclasses import dataclass
from pathlib import Path

from blkkin import host, progress
from blkkin.build import root
from blkkin.errors import BadInput, Failure
from blkkin.paths import CACHE, PROJECT

UPSTREAM_TAG = "upstream"

# No setting of the user's may change how patches apply or how they are written.
_PLAIN_GIT = {
    "GIT_CONFIG_GLOBAL": "/dev/null",
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{role}_NAME": "BlkKin developers" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "blkkin@example.invalid" for role in ("AUTHOR", "COMMITTER")},
}


def _git(tree: Path, *arguments: str | Path) -> str:
    env = {**_PLAIN_GIT, "GIT_CEILING_DIRECTORIES": str(tree.absolute().parent)}
    return host.run(["git", *arguments], cwd=tree, env=env)


@dataclass(frozen=True)
class Series:
    """Its upstream is a Debian source `package` at a `version`, or a project `folder`."""

    directory: Path
    package: str = ""
    version: str = ""
    folder: str = ""

    @staticmethod
    def named(name: str) -> "Series":
        known = sorted(file.parent.name for file in PROJECT.glob("patches/*/upstream.toml"))
        if name not in known:
            raise BadInput(f"There is no series {name!r}. Choose from {', '.join(known)}.")
        directory = PROJECT / "patches" / name
        return Series(directory, **tomllib.loads((directory / "upstream.toml").read_text()))

    def patches(self) -> list[Path]:
        lines = (self.directory / "series").read_text(encoding="utf-8-sig").splitlines()
        names = [name for line in lines if (name := line.partition("#")[0].strip())]
        for name in names:
            if not (self.directory / name).is_file():
                raise BadInput(f"{self.directory / 'series'} lists {name}, which does not exist.")
        return [self.directory / name for name in names]

    def upstream(self) -> Path:
        """The unpatched source, which is downloaded on first use."""
        if self.folder:
            return PROJECT / self.folder
        source = root.WORK / "upstream" / f"{self.package}-{self.version.rpartition(':')[2]}"
        root.prepare()
        with host.exclusive(CACHE / f"{self.package}-source.lock", "another download"):
            if not source.exists():
                with progress.step(f"Fetching the source of {self.package} {self.version}", 60):
                    self._fetch(source)
        return source

    def _fetch(self, source: Path) -> None:
        """Takes Debian's newest revision of the pinned version, with Debian's patches."""
        root.run("apt-get", "-qq", "update")
        rows = [
            row.split("|") for row in root.run("apt-cache", "madison", self.package).split("\n")
        ]
        offered = [row[1].strip() for row in rows if row[-1].endswith("Sources")]
        matching = [version for version in offered if version.startswith(f"{self.version}-")]
        if not matching:
            raise Failure(
                f"Debian 13 no longer has {self.package} {self.version}; it has "
                f"{', '.join(offered)}. Rebase the series in {self.directory}."
            )
        partial = source.with_name(f"{source.name}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        root.run(
            *("env", "--chdir", root.inside(partial)),
            *("apt-get", "-qq", "source", f"{self.package}={matching[0]}"),
        )
        tree = next(path for path in partial.iterdir() if path.is_dir())
        shutil.rmtree(tree / ".pc", ignore_errors=True)
        tree.rename(source)
        shutil.rmtree(partial)

    def apply(self, tree: Path, patches: list[Path], *, commit: bool = False) -> None:
        for patch in patches:
            try:
                _git(tree, "am" if commit else "apply", "--whitespace=nowarn", patch)
            except Failure as failure:
                reason = str(failure).partition("\n")[2]
                raise Failure(
                    f"{patch} does not apply:\n{reason}\n"
                    f"Mend it in a work tree: blkkin series checkout {self.directory.name} DIR"
                ) from None

    def checkout(self, tree: Path) -> None:
        """Makes a git repository with the upstream as a tag and one commit per patch."""
        if tree.exists() and any(tree.iterdir()):
            raise BadInput(f"{tree} is not empty.")
        host.require_programs(git="git")
        shutil.copytree(self.upstream(), tree, symlinks=True, dirs_exist_ok=True)
        _git(tree, "init", "--quiet", "--initial-branch=blkkin")
        _git(tree, "add", "--force", ".")
        _git(
            tree, "commit", "--quiet", "--message", f"{self.package or self.folder} {self.version}"
        )
        _git(tree, "tag", UPSTREAM_TAG)
        self.apply(tree, self.patches(), commit=True)

    def export(self, tree: Path) -> list[Path]:
        """Replaces the patches with the work tree's commits since the upstream tag."""
        host.require_checkout("Changing a series")
        if not (tree / ".git").exists() or not _git(tree, "tag", "--list", UPSTREAM_TAG):
            raise BadInput(f"{tree} was not made by `blkkin series checkout`.")
        if _git(tree, "status", "--porcelain", "--untracked-files=no"):
            raise BadInput(f"{tree} has changes that are not committed.")
        with tempfile.TemporaryDirectory() as scratch:
            written = _git(
                tree,
                *("format-patch", "--zero-commit", "--no-signature", "--no-numbered"),
                *("--abbrev=12", "--no-stat", "--output-directory", scratch, UPSTREAM_TAG),
            ).splitlines()
            for old in self.directory.glob("*.patch"):
                old.unlink()
            names = [Path(shutil.copy(patch, self.directory)).name for patch in written]
        (self.directory / "series").write_text("".join(f"{name}\n" for name in names))
        return self.patches()
