"""Gives each file that the jobs would use a part of the one volume.

Jobs that share a file share its part, and others do not disturb each other. If the files are
larger than the volume, all shrink alike, and each job still transfers as much as it would have.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from blkkin.bench.jobs import quantities
from blkkin.bench.jobs.syntax import refusal
from blkkin.bench.jobs.vetting import Job, Vetted

_GRAIN = 2**16


@dataclass(frozen=True)
class _Extent:
    file: str
    copies: int
    private: bool
    """Each copy of the job has a file of its own."""
    offset: int
    step: int
    """From one copy's offset to the next."""
    size: int | None
    """None is up to the file's end."""

    @property
    def last_offset(self) -> int:
        return self.offset + self.step * (self.copies - 1)

    def end(self, volume: int) -> int:
        if self.size:
            return -(-(self.last_offset + self.size) // _GRAIN) * _GRAIN
        return volume if self.last_offset < volume else self.last_offset + volume


def _count(each: Vetted, option: str, text: str | None) -> int:
    """Only fio knows one such as `$ncpus`. Those copies then share one part."""
    count = quantities.size(text or "1")
    if count == 0:
        raise refusal(each.place, f"this job's {option} is 0.")
    return count or 1


def _bytes(each: Vetted, text: str | None, volume: int) -> int | None:
    if percent := re.fullmatch(r"([0-9]{1,3})%", text or ""):
        return volume * int(percent[1]) // 100 // _GRAIN * _GRAIN
    return quantities.size(text or "0", 1000 if each.job.get("kb_base") == "1000" else 1024)


def _extent(number: int, each: Vetted, volume: int) -> _Extent:
    job, files = each.job, each.files
    offset, step = (_bytes(each, job.get(name), volume) for name in ("offset", "offset_increment"))
    if offset is None or step is None:
        raise refusal(each.place, "give this job's offsets as plain sizes or percentages.")
    size = _bytes(each, job.get("size"), volume)
    if "size" not in job:
        largest = re.split("[-:]", files.get("filesize") or "0")[-1]
        size = (_bytes(each, largest, volume) or 0) * _count(each, "nrfiles", files.get("nrfiles"))
    pattern = files.get("filename_format") or "$jobname.$jobnum"
    shared = files.get("filename") or pattern.replace("$jobname", str(job["name"]))
    copies = _count(each, "numjobs", job.get("numjobs"))
    private = "$jobnum" in shared and copies > 1
    return _Extent(f"{number}" if private else shared, copies, private, offset, step, size or None)


def fit(vetted: Sequence[Vetted], volume: int) -> tuple[list[Job], list[str]]:
    """The jobs with their places on the volume, and a note if their files had to shrink."""
    extents = [_extent(number, each, volume) for number, each in enumerate(vetted)]
    lengths: dict[str, int] = {}
    for extent in extents:
        lengths[extent.file] = max(lengths.get(extent.file, 0), extent.end(volume))
    counts = {extent.file: extent.copies if extent.private else 1 for extent in extents}
    wanted = sum(lengths[file] * counts[file] for file in lengths)

    def scaled(size: int) -> int:
        return size if wanted <= volume else size * volume // wanted // _GRAIN * _GRAIN

    starts, taken = {}, 0
    for file, length in lengths.items():
        starts[file], taken = taken, taken + scaled(length) * counts[file]

    jobs = []
    for each, extent in zip(vetted, extents, strict=True):
        part = scaled(lengths[extent.file])
        size = scaled(extent.size) if extent.size else part - scaled(extent.last_offset)
        if size <= 0 or (extent.step and not scaled(extent.step)):
            raise refusal(each.place, "the volume is too small for this job. Raise --volume-size.")
        job = {name: value for name, value in each.job.items() if name != "size"}
        job["offset"] = str(starts[extent.file] + scaled(extent.offset))
        job["offset_increment"] = str(scaled(extent.step) + part * extent.private)
        if extent.size or part < volume:
            job["size"] = str(size)
        amount = str(extent.size) if extent.size else each.job.get("size")
        if amount and size != extent.size and "time_based" not in job:
            job.setdefault("io_size", amount)
        jobs.append(job)

    if wanted <= volume or not any(extent.size or extent.last_offset for extent in extents):
        return jobs, []
    return jobs, [
        f"The jobs' files take {wanted >> 20:,} MiB and are shrunk to the volume's "
        f"{volume >> 20:,} MiB. --volume-size changes that."
    ]
