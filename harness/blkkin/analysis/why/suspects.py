"""Which stages stand out, and where. Pure functions of the evidence."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

from blkkin.analysis.why.finding import Basis, Finding, Place
from blkkin.analysis.why.visits import Cell, Evidence
from blkkin.catalogue import stages
from blkkin.store import literal

_TIMES_ITS_PEERS = 3
_FEWEST_SAMPLES = 3
# Parts of the slow requests' latency.
_WORTH_NAMING = 0.05
_DOMINANT = 0.5
_COSTLY_DETOUR = 0.25
# The part of a stage's time that must lie in one place for that place to be named.
_IN_ONE_PLACE = 0.9

Key = TypeVar("Key", bound=Hashable)


def _grouped(cells: Iterable[Cell], key: Callable[[Cell], Key]) -> dict[Key, list[Cell]]:
    groups = defaultdict(list)
    for cell in cells:
        groups[key(cell)].append(cell)
    return groups


@dataclass
class _Standing:
    """One place's time in one stage, beside what its peers would have needed for those visits."""

    cells: list[Cell] = field(default_factory=list)
    visits: float = 0
    expected_ns: float = 0

    @property
    def own_ns(self) -> float:
        return sum(cell.own_ns for cell in self.cells)

    @property
    def excess_ns(self) -> float:
        return sum(cell.critical_ns for cell in self.cells) * (1 - self.expected_ns / self.own_ns)


def _standings(cells: list[Cell], evidence: Evidence) -> dict[Place, _Standing]:
    """Like is compared with like: the same class of request, in the same detour or in none."""
    standings: dict[Place, _Standing] = defaultdict(_Standing)
    for (group, _), alike in _grouped(cells, lambda c: (c.request_class, c.detour)).items():
        # A wait that did not happen has no span, so a peer without any has waited for no time.
        reached = evidence.reached.get((group, alike[0].layer), {})
        chances = dict(reached) if alike[0].kind == "wait" else {}
        means = dict.fromkeys(chances, 0.0)
        for cell in alike:
            chances[cell.place] = max(cell.visits, chances.get(cell.place, 0))
            if cell.samples >= _FEWEST_SAMPLES or cell.place in means:
                means[cell.place] = cell.own_ns / chances[cell.place]
        # The lower quartile, since one bad host spoils half of a small cluster's links.
        ordered = sorted(means, key=means.__getitem__)
        for cell in alike:
            others = len(ordered) - (cell.place in means)
            if others:
                better = [place for place in ordered[: others // 4 + 2] if place != cell.place]
                standing = standings[cell.place]
                standing.cells.append(cell)
                standing.visits += chances[cell.place]
                standing.expected_ns += chances[cell.place] * means[better[(others - 1) // 4]]
    return standings


def _hosts(place: Place) -> set[str]:
    return {host for host in (place.host, place.peer_host) if host}


def _by_host(slow: set[Place], every: Iterable[Place]) -> Iterator[tuple[Place, set[Place]]]:
    """Blames a host in place of its links or services, if several and most of them are slow."""
    total = Counter(host for place in every for host in _hosts(place))
    left = set(slow)
    while True:
        counts = Counter(host for place in left for host in _hosts(place))
        most = [host for host, count in counts.items() if count > max(1, total[host] / 2)]
        if not most:
            break
        host = max(sorted(most), key=counts.__getitem__)
        members = {place for place in left if host in _hosts(place)}
        left -= members
        yield Place(host), members
    yield from ((place, {place}) for place in sorted(left, key=str))


def _scope(column: str, stage: str, places: Iterable[Place] = ()) -> str:
    tests = (
        " AND ".join(f"{k} IS NOT DISTINCT FROM {literal(v)}" for k, v in vars(place).items())
        for place in places
    )
    return f"{column} = {literal(stage)} AND ({' OR '.join(tests) or 'true'})"


def _against_peers(cells: list[Cell], evidence: Evidence) -> Iterator[Finding]:
    standings = _standings(cells, evidence)
    slow = {p for p, s in standings.items() if s.own_ns > _TIMES_ITS_PEERS * s.expected_ns}
    for place, members in _by_host(slow, standings):
        parts = [standings[member] for member in members]
        visits = sum(part.visits for part in parts)
        yield Finding(
            cells[0].stage,
            cells[0].kind,
            cells[0].layer,
            place,
            "peers",
            excess_ns=sum(part.excess_ns for part in parts),
            observed_ns=sum(part.own_ns for part in parts) / visits,
            expected_ns=sum(part.expected_ns for part in parts) / visits,
            trace_key=max(cell.worst for part in parts for cell in part.cells)[1],
            scope=_scope("stage", cells[0].stage, members),
        )


def _usual_ns(cells: list[Cell], evidence: Evidence) -> float:
    """What the slow requests would have spent in these cells in calm times."""
    requests = evidence.requests
    return sum(
        requests.get((True, cell.request_class), 0)
        * cell.critical_ns
        / requests[False, cell.request_class]
        if not cell.slow
        else cell.critical_ns * ((False, cell.request_class) not in requests)
        for cell in cells
    )


def _as_a_whole(
    stage: str, cells: list[Cell], evidence: Evidence, latency_ns: float, basis: Basis
) -> Finding | None:
    """A stage in all places together. A detour includes all that lies below it."""
    slow = [cell for cell in cells if cell.slow]
    itself = [cell for cell in slow if cell.stage == stage]
    if not itself:
        return None
    time = sum(cell.critical_ns for cell in slow)
    detour = stage in stages() and stages()[stage].detour
    large = time >= (_COSTLY_DETOUR if detour else _DOMINANT) * latency_ns
    if basis == "dominant" and not (large and (detour or itself[0].kind == "wait")):
        return None
    usual = _usual_ns(cells, evidence) if basis == "time" else 0
    places = {
        place: sum(cell.critical_ns for cell in here)
        for place, here in _grouped(itself, lambda cell: cell.place).items()
    }
    main = max(places, key=places.__getitem__)
    named = places[main] >= _IN_ONE_PLACE * sum(places.values()) and large
    requests = sum(count for (is_slow, _), count in evidence.requests.items() if is_slow)
    return Finding(
        stage,
        itself[0].kind,
        itself[0].layer,
        main if named else Place(),
        basis,
        excess_ns=time - usual,
        observed_ns=time / requests,
        expected_ns=usual / requests,
        trace_key=max(cell.worst for cell in slow)[1],
        scope=_scope("coalesce(detour, stage)", stage),
    )


def find(evidence: Evidence, *, changed: bool) -> list[Finding]:
    slow = [cell for cell in evidence.cells if cell.slow]
    latency_ns = sum(cell.critical_ns for cell in slow)
    placed = [
        finding
        for cells in _grouped(slow, lambda cell: cell.stage).values()
        for finding in _against_peers(cells, evidence)
    ]
    whole = (
        _as_a_whole(stage, cells, evidence, latency_ns, "time" if changed else "dominant")
        for stage, cells in _grouped(evidence.cells, lambda c: c.detour or c.stage).items()
    )
    return [
        finding
        for finding in (*placed, *filter(None, whole))
        if finding.excess_ns > _WORTH_NAMING * latency_ns
    ]
