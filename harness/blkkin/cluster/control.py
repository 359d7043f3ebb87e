"""The control file that tells traced processes which requests to record."""

import re
from collections.abc import Sequence

from blkkin.errors import BadInput

OFF = "sample off\n"
DEFAULT_SAMPLE = "10/s"
DEFAULT_ROOT = "client"

_MAX_COUNT = 10**9
_SPARSE_FROM = 100
_DAY_NS = 86400 * 10**9
_UNITS = {"ns": 1, "us": 10**3, "µs": 10**3, "ms": 10**6, "s": 10**9}


def parse_sample(text: str) -> str:
    sample = "".join(text.split()).lower()
    match = re.fullmatch(r"all|1/([0-9]{1,10})|([0-9]{1,10})/s", sample)
    if not match or not 1 <= int(match[1] or match[2] or 1) <= _MAX_COUNT:
        raise BadInput(
            f"{text!r} is not a sample. Give all, 1/N for one request in N, or N/s for N a "
            f"second on each volume, with N from 1 to {_MAX_COUNT}."
        )
    return sample


def _is_sparse(sample: str) -> bool:
    return sample.startswith("1/") and int(sample[2:]) >= _SPARSE_FROM


def _nanoseconds(text: str) -> int:
    match = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]{1,9})?) *(\w+)", text.strip())
    unit = _UNITS.get(match[2].lower()) if match else None
    if not match or not unit or not 1 <= (time := round(float(match[1]) * unit)) <= _DAY_NS:
        raise BadInput(f"{text!r} is not a time from 1ns to a day in ns, us, ms or s, such as 5ms.")
    return time


def _name(kind: str, text: str) -> str:
    if not text or text != text.strip() or not text.isprintable():
        raise BadInput(f"{text!r} cannot be the name of a {kind}.")
    return text


def render(
    sample: str,
    keep_slower_than: str | None = None,
    volumes: Sequence[str] = (),
    vms: Sequence[str] = (),
    root: str = DEFAULT_ROOT,
    kernel: bool = False,
) -> str:
    """With named volumes or VMs, the others are not traced."""
    if root not in (DEFAULT_ROOT, "osd"):
        raise BadInput(f"{root!r} is not a root. Give client or osd.")
    if root == "osd" and vms:
        raise BadInput("An OSD does not know VMs' names. With --root osd, choose by --volume.")
    setting = f"sample {parse_sample(sample)}"
    scopes = [f"vm {_name('VM', name)}" for name in vms]
    scopes += [f"volume {_name('volume', name)}" for name in volumes]
    lines = ["sample off", *(f"{setting} {scope}" for scope in scopes)] if scopes else [setting]
    if keep_slower_than is not None:
        lines.append(f"keep-slower-than {_nanoseconds(keep_slower_than)}ns")
    if root != DEFAULT_ROOT:
        lines.append(f"root {root}")
    if kernel and keep_slower_than is None and _is_sparse(parse_sample(sample)):
        lines.append("bursts on")
    return "".join(f"{line}\n" for line in lines)
