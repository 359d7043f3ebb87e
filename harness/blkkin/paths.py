"""Where the project's files and the build cache are."""

import os
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
_BUNDLE = _PACKAGE / "project"

IN_CHECKOUT = not _BUNDLE.exists()
"""Otherwise this is an installed wheel, which has no tests, manual or results."""
PROJECT = _PACKAGE.parents[1] if IN_CHECKOUT else _BUNDLE
CACHE = Path(os.environ.get("BLKKIN_CACHE") or "/var/cache/blkkin").absolute()
