"""What sets a slow host apart from the hosts that do the same job."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

from blkkin.analysis.why.finding import Finding, Place
from blkkin.store import Store, literal
from blkkin.store.reader import Row

_MOST_FACTS = 6
_OSD = re.compile(r"\bosd\.[0-9]+")


def differences(host: str, facts: Mapping[str, Mapping[str, str]]) -> Iterator[str]:
    """`facts` is by host and key. A fact counts if most other hosts that have it agree."""
    for key, value in sorted(facts.get(host, {}).items()):
        others = Counter(
            known[key] for name, known in facts.items() if name != host and key in known
        )
        for common, count in others.most_common(1):
            if common != value and count > others.total() / 2:
                yield f"{host} has {key} {value}, where its peers have {common}"


def comparable(rows: Iterable[Row], place: Place) -> dict[str, dict[str, str]]:
    """Puts the facts of all OSDs under the same keys. Beside a blamed OSD, others are left out."""
    values: dict[tuple[str, str], set[str]] = defaultdict(set)
    for row in rows:
        osd = _OSD.search(row["key"])
        if not osd or row["host"] != place.host or place.service in (None, osd[0]):
            values[row["host"], _OSD.sub("osd", row["key"])].add(row["value"])
    facts: dict[str, dict[str, str]] = defaultdict(dict)
    for (host, key), found in values.items():
        facts[host][key] = ", ".join(sorted(found))
    return facts


def add(store: Store, findings: list[Finding]) -> None:
    for finding in findings:
        if finding.basis == "peers":
            rows = store.rows(
                "FROM host_facts WHERE host IN"
                f" (SELECT host FROM piece WHERE layer = {literal(finding.layer)})"
            )
            facts = comparable(rows, finding.place)
            ends = filter(None, (finding.place.host, finding.place.peer_host))
            finding.facts = [fact for end in ends for fact in differences(end, facts)][:_MOST_FACTS]
