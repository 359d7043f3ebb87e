"""A run folder: the plan, fio's output and what was measured around it.

`raw/run.json` holds the plan and the environment. `raw/trials.json` has an entry for each
finished trial, so a trial without one is made again when the benchmark resumes.
"""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from blkkin.bench.plan import Plan, Trial
from blkkin.errors import BadInput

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

    @staticmethod
    def check(path: Path, plan: Plan) -> bool:
        """Returns whether `path` holds a run of this plan. Refuses one with other content."""
        if (path / "raw/run.json").exists():
            if RunFolder(path).plan != plan:
                raise BadInput(f"{path} holds a run with other settings. Give another --out.")
            return True
        if path.exists() and not path.is_dir():
            raise BadInput(f"{path} is not a folder.")
        ours = [name for name in ("store", "summary.json", "report.html") if (path / name).exists()]
        if ours:
            raise BadInput(f"{path / ours[0]} exists already. Give another --out.")
        return False

    @staticmethod
    def create(path: Path, plan: Plan, environment: dict[str, str]) -> "RunFolder":
        write_json(path / "raw/trials.json", {})
        run = {"format": FORMAT, "plan": asdict(plan), "environment": environment}
        write_json(path / "raw/run.json", run)
        return RunFolder(path)

    def output(self, trial: Trial) -> Path:
        return self.path / "raw" / f"{trial.name}.json"

    def finished(self) -> list[Trial]:
        trials = (trial for case in self.plan.cases() for trial in self.plan.trials(*case))
        return [trial for trial in trials if trial.name in self.measured]

    def add(self, trial: Trial, output: str, measured: Measured) -> None:
        self.output(trial).parent.mkdir(parents=True, exist_ok=True)
        self.output(trial).write_text(output)
        self.measured[trial.name] = measured
        if trial.mode.name == "live":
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
            for trial in self.finished()
            if trial.mode.name == "live"
        ]
        write_json(self.store / "rounds.json", rounds)
