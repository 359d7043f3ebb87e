"""Turns a command line's options into a plan, or into one clear error."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from blkkin.bench import iozone, jobs, paths, workloads
from blkkin.bench.jobs import quantities
from blkkin.bench.plan import UPSTREAM, Plan
from blkkin.cluster.control import parse_sample
from blkkin.errors import BadInput

SWEEP = ("all", "1/4", "1/16", "1/64", "1/256", "1/1024")

_NAMES = (*workloads.BUILT_IN, *iozone.FILES)
_SECONDS = 3.0
_MIB = 2**20
_MIN_VOLUME_MIB = 64


def _samples(texts: Sequence[str]) -> list[str]:
    groups = (SWEEP if text.strip().lower() == "sweep" else [parse_sample(text)] for text in texts)
    return [*dict.fromkeys(sample for group in groups for sample in group)]


def _volume_bytes(text: str | None) -> int:
    if text is None:
        return workloads.VOLUME_BYTES
    size = quantities.size(re.sub(r"\s|i(?=b)", "", text.lower()))
    if not size or size < _MIN_VOLUME_MIB * _MIB or size % _MIB:
        raise BadInput(
            f"--volume-size is {text!r}. Give whole MiB from {_MIN_VOLUME_MIB}M up, "
            "such as 512M or 10G."
        )
    return size


def _names(texts: Sequence[str]) -> dict[str, str]:
    """Each workload's name in the run folder and the report."""
    names: dict[str, str] = {}
    for text in dict.fromkeys(texts):
        if text in _NAMES:
            names[text] = text
            continue
        if not Path(text).exists():
            raise BadInput(
                f"There is no workload and no file {text!r}. Give a fio job file, or one of "
                f"{', '.join(_NAMES)}."
            )
        name = re.sub(r"[^\w.-]+", "-", Path(text).stem).strip(".-") or "job"
        if name in _NAMES or name in names.values():
            raise BadInput(f"{text} would have the name of another workload, {name}. Rename it.")
        names[text] = name
    return names


def _check_paths(plan: Plan) -> None:
    if UPSTREAM in plan.modes and "librbd" not in plan.workloads:
        raise BadInput("Ceph's own tracing does not reach QEMU, so upstream needs --path librbd.")
    for path in plan.workloads:
        if not plan.variants(path):
            raise BadInput(f"The path {path} has none of these modes.")
    for path, workload in plan.cases():
        if paths.named(path).has_qemu:
            continue
        if plan.guest:
            raise BadInput(f"The path {path} has no QEMU, so it can have no guest.")
        if workload in iozone.FILES:
            raise BadInput(f"IOZone needs a file, and the path {path} has none.")


def plan(
    by_path: Mapping[str, Sequence[str]],
    *,
    modes: str,
    samples: Sequence[str],
    rounds: int,
    seconds: float | None,
    guest: bool = False,
    kernel: bool = False,
    volume_size: str | None = None,
    budget: float | None = None,
) -> Plan:
    """`by_path` has built-in workloads' names and job files."""
    if budget is not None and not math.isfinite(budget):
        raise BadInput("--max-overhead must be a number.")
    names = _names([text for texts in by_path.values() for text in texts])
    made = Plan(
        {path: [*dict.fromkeys(names[text] for text in texts)] for path, texts in by_path.items()},
        [*dict.fromkeys(mode.strip() for mode in modes.split(","))],
        _samples(samples),
        rounds,
        _SECONDS if seconds is None else seconds,
        guest=guest,
        kernel=kernel,
        volume_bytes=_volume_bytes(volume_size),
        budget=budget,
    )
    _check_paths(made)
    loaded, notes = {}, ["live traces the kernel too."] * kernel
    for text, name in names.items():
        if text not in _NAMES:
            found, changes = jobs.load(Path(text), volume_bytes=made.volume_bytes, guest=guest)
            loaded[name] = jobs.shortened(found, seconds) if seconds else found
            notes += [f"{name}: {change}" for change in changes]
    return replace(made, jobs=loaded, notes=notes)


def check_comparable(plan: Plan) -> None:
    """For options that act on the overhead."""
    for path in plan.workloads:
        if len(plan.variants(path)) < 3 or not plan.baseline(path):
            raise BadInput(
                "--max-overhead and --precision need two modes to compare: off and another, or "
                "stopped and live."
            )
