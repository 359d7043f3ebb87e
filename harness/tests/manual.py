"""The examples in the manual."""

import re

from blkkin.paths import PROJECT


def blocks(page, language):
    text = (PROJECT / "docs" / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```$", text, flags=re.MULTILINE | re.DOTALL)
