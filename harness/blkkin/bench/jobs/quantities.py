"""Sizes and times as fio writes them. What only fio can work out gives None."""

import re

_SECONDS: dict[str, float] = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_SECONDS |= {"ms": 1e-3, "msec": 1e-3, "us": 1e-6, "usec": 1e-6}


def size(text: str, kb_base: int = 1024) -> int | None:
    """In fio, `KiB` is whichever of 1000 and 1024 `KB` is not."""
    text = text.strip().lower()
    if re.fullmatch(r"0x[0-9a-f]{1,16}", text):
        return int(text, 16)
    match = re.fullmatch(r"([0-9]{1,19})(?:([kmgtp])(ib|i|b)?|b)?", text)
    if not match:
        return None
    base = kb_base if match[3] != "ib" else 1000 + 1024 - kb_base
    return int(int(match[1]) * base ** ("kmgtp".index(match[2]) + 1 if match[2] else 0))


def seconds(text: str) -> float | None:
    match = re.fullmatch(r"([0-9]{1,19})([a-z]*)", text.strip().lower())
    return int(match[1]) * _SECONDS[match[2]] if match and match[2] in _SECONDS else None
