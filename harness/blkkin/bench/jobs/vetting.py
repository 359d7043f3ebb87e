"""Decides which of a job's options reach fio."""

import difflib
import re
from dataclasses import dataclass, replace

from blkkin.bench.jobs import vocabulary
from blkkin.bench.jobs.syntax import Option, Section, refusal

Job = dict[str, str | None]
"""fio's options, in order. A flag has no value."""

_DEFAULT_ENGINE = "psync"
_PLACING = ("filename", "filename_format", "filesize", "nrfiles")


@dataclass(frozen=True)
class Vetted:
    place: str
    job: Job
    files: Job
    """What it said about its files. This never reaches fio."""
    notes: list[str]


def _latest(section: Section) -> dict[str, Option]:
    """In the order of their last mention, since `rwmixwrite` overrides `rwmixread`, and so on."""
    options: dict[str, Option] = {}
    for option in section.options:
        name = vocabulary.ALIASES.get(option.name, option.name)
        options.pop(name, None)
        options[name] = replace(option, name=name)
    return options


def _value(option: Option) -> str | None:
    if option.unset:
        raise refusal(
            option.place,
            f"the environment variable {option.unset[0]} is not set. "
            f"Under sudo, write `sudo {option.unset[0]}=VALUE blkkin ...`.",
        )
    # These come from a variable, and would mean something else when fio reads them again.
    if option.value and (not option.value.isprintable() or re.search(r"[;#]|\$\{", option.value)):
        raise refusal(option.place, f"{option.name} cannot have the value {option.value!r}.")
    return option.value


def _engine(options: dict[str, Option]) -> str:
    if "ioengine" not in options:
        return _DEFAULT_ENGINE
    engine = _value(options["ioengine"]) or ""
    if engine in vocabulary.KERNEL_ENGINES | vocabulary.OTHER_BLOCK_ENGINES:
        return engine
    place = options["ioengine"].place
    if engine in vocabulary.REFUSED_ENGINES:
        raise refusal(place, f"the engine {engine} {vocabulary.REFUSED_ENGINES[engine]}.")
    raise refusal(place, f"{engine!r} is none of fio's own engines, such as libaio or psync.")


def _need(option: Option) -> str | None:
    """Why the benchmark cannot run a job with this option."""
    value = option.value or ""
    if option.name in vocabulary.REFUSED and value not in ("0", "none"):
        return f"{option.name} {vocabulary.REFUSED[option.name]}."
    if (option.name, value) == ("zonemode", "zbd"):
        return "zonemode=zbd needs a zoned device."
    if (option.name, value) == ("mem", "cudamalloc"):
        return "mem=cudamalloc needs a GPU."
    if option.name in ("buffer_pattern", "verify_pattern") and "'" in value:
        return f"{option.name} reads a file, and fio runs on another host. Give the bytes instead."
    return None


def _check(options: dict[str, Option]) -> None:
    for option in options.values():
        if reason := _need(option):
            raise refusal(option.place, reason)
    for name, option in options.items():
        if name not in vocabulary.ALL:
            _value(option)
            near = difflib.get_close_matches(name.lower(), vocabulary.ALL, 1, 0.8)
            hint = f" Did you mean {near[0]}?" if near else ""
            raise refusal(option.place, f"fio has no option {name!r} for a disk.{hint}")


def _flushes(options: dict[str, Option]) -> Job:
    """fio's engines for NBD and librbd know only one way to make writes durable."""
    if "sync" in options and _value(options["sync"]) not in ("0", "none"):
        return {"fsync": "1"}
    if "fdatasync" in options and (blocks := _value(options["fdatasync"])) != "0":
        return {"fsync": blocks}
    return {}


def vet(section: Section, *, guest: bool) -> Vetted:
    options = _latest(section)
    engine = _engine(options)
    _check(options)
    through_kernel = guest and engine in vocabulary.KERNEL_ENGINES
    kept = vocabulary.KEPT | (vocabulary.KERNEL if through_kernel else frozenset())

    # fio names a job after its section, whatever a global section says.
    job: Job = {"name": _value(Option("name", section.name, section.place))}
    if "name" in options and options["name"] not in section.options[section.inherited :]:
        del options["name"]
    job |= {"ioengine": engine} if through_kernel else {"direct": "1"}
    job |= {name: _value(option) for name, option in options.items() if name in kept}
    notes = [
        f"{name} is left out: {vocabulary.LEFT_OUT[name]}."
        for name in options
        if name in vocabulary.LEFT_OUT
    ]
    if ":" in (memory := job.get("mem") or ""):
        job["mem"] = memory.partition(":")[0]
        notes.append("The file in mem is left out: the benchmark writes no file that a job names.")
    if not through_kernel:
        job |= _flushes(options)
        if engine in vocabulary.SYNCHRONOUS_ENGINES:
            if job.get("iodepth", "1") != "1":
                notes.append(f"iodepth has no effect with the engine {engine}, so it is 1.")
            job = {name: value for name, value in job.items() if not name.startswith("iodepth")}
    files = {name: options[name].value for name in _PLACING if name in options}
    if engine in vocabulary.ONE_DEVICE_ENGINES:
        files.setdefault("filename", engine)
    return Vetted(section.place, job, files, notes)
