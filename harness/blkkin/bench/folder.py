"""A run folder: the plan, the tool's output and what was measured around it.

`raw/run.json` holds the plan and the environment. `raw/trials.json` has an entry for each
finished trial, so a trial without one is made again when the benchmark resumes.
"""

import json
from dataclasses import asdict, dataclass
from itertools import count
from pathlib import Path
from typing import Any

from blkkin.bench import loads
from blkkin.bench.plan import Plan, Trial
from blkkin.bench.result import Result
from blkkin.errors import BadInput, Failure

FORMAT = 1


@dataclass(frozen=True)
class Measured:
    start_ns: int
    end_ns: int
    cpu_seconds: dict[str, float]
    """By service."""
    traces_complete: int | None = None
    traces_incomplete: int | None = None
    records_lost: int | None = None
    traces_cut: int | None = None
    trace_bytes: int | None = None
    """What its traces take in the store."""
    network_bytes: int | None = None
    memory_kib: dict[str, int] | None = None
    """By part."""
    guest_disk: dict[str, int] | None = None
    """The guest's own counts."""
    beside_others: bool = False
    """Its traces went to a recording that others had started."""


def write_json(file: Path, content: object) -> None:
    """An interruption leaves the old content or the new."""
    file.parent.mkdir(parents=True, exist_ok=True)
    partial = file.with_suffix(".partial")
    partial.write_text(json.dumps(content, indent=1) + "\n")
    partial.replace(file)


def _read_json(file: Path) -> Any:
    try:
        return json.loads(file.read_bytes())
    except FileNotFoundError:
        raise BadInput(f"{file} is missing, so this is no whole benchmark run.") from None
    except ValueError as error:
        raise BadInput(f"{file} is damaged: {error}") from None


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.store = path / "store"
        run = _read_json(path / "raw/run.json")
        if run.get("format") != FORMAT:
            raise BadInput(f"{path} has format {run.get('format')}; this version reads {FORMAT}.")
        self.plan = Plan(**run["plan"])
        self.environment: dict[str, str] = run["environment"]
        trials = _read_json(path / "raw/trials.json")
        self.measured = {name: Measured(**fields) for name, fields in trials.items()}
        self._results: dict[Trial, Result] = {}

    @staticmethod
    def exists(path: Path) -> bool:
        """Returns whether `path` holds a run. Refuses what a new run would overwrite."""
        if (path / "raw/run.json").exists():
            return True
        if path.exists() and not path.is_dir():
            raise BadInput(f"{path} is not a folder.")
        for name in ("store", "summary.json", "summary.md", "summary.csv", "report.html"):
            if (path / name).exists():
                raise BadInput(f"{path / name} exists already. Give another --out.")
        return False

    @staticmethod
    def check(path: Path, plan: Plan) -> bool:
        """Like `exists`, and refuses a run of another plan."""
        found = RunFolder.exists(path)
        if found and RunFolder(path).plan != plan:
            raise BadInput(f"{path} holds a run with other settings. Give another --out.")
        return found

    @staticmethod
    def open(path: Path, plan: Plan, environment: dict[str, str]) -> "RunFolder":
        """A new run, or the one that is there with the plan's budget and notes."""
        if RunFolder.check(path, plan):
            first = RunFolder(path).environment
            if first.get("guest") != environment.get("guest"):
                raise BadInput(f"{path} was measured in another guest: {first['guest']}.")
            environment = first
        else:
            write_json(path / "raw/trials.json", {})
        run = {"format": FORMAT, "plan": asdict(plan), "environment": environment}
        write_json(path / "raw/run.json", run)
        return RunFolder(path)

    def output(self, trial: Trial) -> Path:
        return self.path / "raw" / f"{trial.name}{loads.of(self.plan, trial.workload).suffix}"

    def result(self, trial: Trial) -> Result:
        if trial not in self._results:
            load, file = loads.of(self.plan, trial.workload), self.output(trial)
            try:
                self._results[trial] = load.parse(file.read_text())
            except Failure as failure:
                raise BadInput(f"{file}: {failure}") from None
        return self._results[trial]

    def finished(self, path: str, workload: str) -> list[Trial]:
        found: list[Trial] = []
        for number in count(1):
            made = [t for t in self.plan.round(path, workload, number) if t.name in self.measured]
            if not made:
                break
            found += made
        return found

    def add(self, trial: Trial, output: str, measured: Measured) -> None:
        self.output(trial).parent.mkdir(parents=True, exist_ok=True)
        self.output(trial).write_text(output)
        self.measured[trial.name] = measured
        if trial.mode.name == "live" and self.store.exists():
            self._label_traces()
        trials = {name: asdict(fields) for name, fields in self.measured.items()}
        write_json(self.path / "raw/trials.json", trials)

    def _label_traces(self) -> None:
        rounds = [
            {
                "path": trial.path,
                "workload": trial.workload,
                "round": trial.round,
                "mode": trial.mode.folder,
                "start_ns": self.measured[trial.name].start_ns,
                "end_ns": self.measured[trial.name].end_ns,
            }
            for case in self.plan.cases()
            for trial in self.finished(*case)
            if trial.mode.name == "live"
        ]
        write_json(self.store / "rounds.json", rounds)
