"""Where the project's files and the build cache are."""

import os
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("BLKKIN_CACHE") or "/var/cache/blkkin").absolute()
