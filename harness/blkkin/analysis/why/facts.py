"""What sets a slow host apart from the hosts that do the same job."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from blkkin.analysis.why.finding import Finding
from blkkin.store import Store

_MOST_FACTS = 6


def differences(host: str, facts: Mapping[str, Mapping[str, str]]) -> Iterator[str]:
    """`facts` is by host and key. A fact counts if most other hosts that have it agree."""
    for key, value in sorted(facts.get(host, {}).items()):
        others = Counter(
            known[key] for name, known in facts.items() if name != host and key in known
        )
        for common, count in others.most_common(1):
            if common != value and count > others.total() / 2:
                yield f"{host} has {key} {value}, where its peers have {common}"


def add(store: Store, findings: list[Finding]) -> None:
    placed = [finding for finding in findings if finding.basis == "peers"]
    if not placed:
        return
    facts: dict[str, dict[str, str]] = defaultdict(dict)
    for host, key, value in store.execute("SELECT host, key, value FROM host_facts").fetchall():
        facts[host][key] = value
    layers = store.execute("SELECT layer, list(DISTINCT host) FROM piece GROUP BY layer")
    hosts = dict(layers.fetchall())
    for finding in placed:
        peers = {host: facts[host] for host in hosts[finding.layer]}
        ends = filter(None, (finding.place.host, finding.place.peer_host))
        finding.facts = [fact for host in ends for fact in differences(host, peers)][:_MOST_FACTS]
