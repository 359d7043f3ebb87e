"""Durations, sizes and times, as people type and read them."""

import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from blkkin.errors import BadInput

MICROSECOND = 1_000
MILLISECOND = 1_000_000
SECOND = 1_000_000_000

_DURATION_UNITS = {
    "ns": 1,
    "us": MICROSECOND,
    "ms": MILLISECOND,
    "s": SECOND,
    "m": 60 * SECOND,
    "min": 60 * SECOND,
    "h": 3600 * SECOND,
    "d": 86400 * SECOND,
}
_SIZE_UNITS = {"": 1, "b": 1} | {
    letter + suffix: 1024**power
    for power, letter in enumerate("kmgt", start=1)
    for suffix in ("", "ib")
}
_QUANTITY = re.compile(r"([0-9]{1,19}(?:\.[0-9]{1,9})?) *([a-z]*)")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def _quantity(text: str, units: dict[str, int]) -> int | None:
    match = _QUANTITY.fullmatch(text.strip().lower().replace("µ", "u"))
    if not match or match[2] not in units:
        return None
    return int(Decimal(match[1]) * units[match[2]])


def parse_duration(text: str) -> int | None:
    """Nanoseconds, or None if the text is not a duration such as `15m`."""
    return _quantity(text, _DURATION_UNITS)


def parse_size(text: str) -> int:
    size = _quantity(text, _SIZE_UNITS)
    if size is None:
        raise BadInput(f"{text!r} is not a size. Write it as 512, 4k, 64KiB or 1m.")
    return size


def parse_time(text: str, *, first_ns: int, now_ns: int) -> int:
    """`15m` counts back from now, `+10s` counts from the first request, and the rest is ISO 8601.

    A time without a zone is local. One without a date is the last such time before now.
    """
    text = text.strip()
    if (ago := parse_duration(text)) is not None:
        return now_ns - ago
    if text.startswith("+") and (after := parse_duration(text[1:])) is not None:
        return first_ns + after
    try:
        if re.match(r"[0-9]{1,2}:", text):
            now = datetime.fromtimestamp(now_ns / SECOND)
            day = now.date().isoformat()
            moment = datetime.fromisoformat(f"{day} {'0' * (text[1] == ':')}{text}").astimezone()
            if moment > now.astimezone():
                moment -= timedelta(days=1)
        else:
            moment = datetime.fromisoformat(text).astimezone()
    except (ValueError, OverflowError):
        raise BadInput(
            f"{text!r} is not a time. Write 15m for 15 minutes ago, +10s for 10 seconds into "
            "the recording, 14:30, or 2026-03-01T14:30:00Z."
        ) from None
    return (moment - _EPOCH) // timedelta(microseconds=1) * MICROSECOND


def _scaled(value: float, units: list[tuple[float, str]]) -> str:
    scale, unit = next((pair for pair in units if abs(value) >= pair[0] * 0.9995), units[-1])
    number = value / scale
    return f"{number:.0f} {unit}" if abs(number) >= 99.95 else f"{number:.3g} {unit}"


def duration(ns: float) -> str:
    return _scaled(ns, [(SECOND, "s"), (MILLISECOND, "ms"), (MICROSECOND, "µs"), (1, "ns")])


def size(count: float) -> str:
    return _scaled(count, [(2**40, "TiB"), (2**30, "GiB"), (2**20, "MiB"), (1024, "KiB"), (1, "B")])


def percent(fraction: float) -> str:
    return f"{fraction:.1%}" if abs(fraction) < 0.0995 else f"{fraction:.0%}"


def moment(ns: int) -> str:
    """UTC, in a form that `--since` takes."""
    time = _EPOCH + timedelta(microseconds=ns // MICROSECOND)
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def microseconds(ns: float) -> float:
    return round(ns / MICROSECOND, 3)


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if round(count) == 1 else 's'}"


def cell_us(ns: float | None) -> float | None:
    """Microseconds with as many digits as a table needs."""
    if ns is None:
        return None
    return round(ns / MICROSECOND, None if abs(ns) >= 100 * MICROSECOND else 1)


def cell_percent(fraction: float | None) -> float | None:
    return None if fraction is None else round(100 * fraction, 1)
