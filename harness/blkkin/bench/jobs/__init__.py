"""Users' fio job files, turned into jobs that touch nothing but the benchmark's volume."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from blkkin.bench.jobs import layout, quantities, syntax, vetting
from blkkin.bench.jobs.vetting import Job

__all__ = ["Job", "is_paced", "load", "longest_seconds", "render", "shortened"]


def load(file: Path, *, volume_bytes: int, guest: bool) -> tuple[list[Job], list[str]]:
    """The jobs without a target, and sentences that say how they differ from the file."""
    vetted = [vetting.vet(section, guest=guest) for section in syntax.read(file)]
    jobs, notes = layout.fit(vetted, volume_bytes)
    return jobs, [*dict.fromkeys([*(note for each in vetted for note in each.notes), *notes])]


def _seconds(job: Job, option: str) -> float | None:
    return quantities.seconds(job.get(option) or "0")


def shortened(jobs: Sequence[Job], seconds: float) -> list[Job]:
    """No job waits, or runs, for longer than that.

    A job that only reads verifies nothing then: the job that writes its data may be cut short.
    """

    def unverified(job: Job) -> Job:
        reads = (job.get("rw") or "read").partition(":")[0] in ("read", "randread")
        return {n: value for n, value in job.items() if not (reads and n.startswith("verify"))}

    def limits(job: Job) -> Job:
        runtime, delay = _seconds(job, "runtime"), _seconds(job, "startdelay")
        late = {"runtime": not runtime or runtime > seconds}
        late["startdelay"] = delay is None or delay > seconds
        return {option: f"{seconds * 1000:.0f}ms" for option in late if late[option]}

    return [unverified(job) | limits(job) for job in jobs]


def longest_seconds(jobs: Sequence[Job], unlimited: float) -> float:
    """Roughly. A job without a time limit counts as `unlimited`."""
    turns = 1 + sum(bool({"stonewall", "wait_for"} & job.keys()) for job in jobs[1:])
    return turns * max(_seconds(job, "runtime") or unlimited for job in jobs)


def is_paced(jobs: Sequence[Job]) -> bool:
    """Whether the jobs, and not the storage, set the rate."""
    return all({"rate", "rate_iops"} & job.keys() for job in jobs)


def render(jobs: Sequence[Job], target: Mapping[str, object]) -> str:
    """A job file. fio may take a section's name for a file's, so users' names are options."""
    sections: dict[str, Mapping[str, object]] = {
        "global": {**target, "lat_percentiles": 1, "verify_state_save": 0},
        **{f"job{number}": job for number, job in enumerate(jobs, 1)},
    }
    lines = []
    for title, options in sections.items():
        lines.append(f"[{title}]")
        lines += [name if value is None else f"{name}={value}" for name, value in options.items()]
    return "".join(f"{line}\n" for line in lines)
