"""Why requests are slow: a ranked diagnosis. docs/analysis.md gives the rules.

The steps are `periods` (when), `visits` (the evidence), `suspects` (which stage, and where),
`causes` (what was in the way) and `ranking`. No step knows a stage by its name.
"""

from dataclasses import dataclass

from blkkin.analysis import breakdown, sample, slowest
from blkkin.analysis.filters import Selection
from blkkin.analysis.why import causes, facts, periods, ranking, stuck, suspects, visits
from blkkin.analysis.why.finding import Finding
from blkkin.analysis.why.periods import Periods
from blkkin.store import Store
from blkkin.store.reader import Row


@dataclass(frozen=True)
class Diagnosis:
    findings: list[Finding]
    periods: Periods | None
    """None if no request has ended."""
    slowest: Row | None
    notes: list[str]


def _explain(store: Store, findings: list[Finding], changed: bool) -> None:
    for finding in findings:
        finding.cause = causes.find(store, finding, changed=changed)
        if finding.cause and finding.cause.culprit:
            finding.place = finding.cause.culprit


def diagnose(selection: Selection) -> Diagnosis:
    store = selection.store
    held = stuck.findings(selection)
    when = periods.find(selection)
    if when is None and not held:
        raise selection.absence()
    found, notes = [], breakdown.state_notes(selection)
    if when:
        notes += sample.draw(store, when.population).note()
        evidence = visits.gather(store)
        found = [
            finding
            for finding in suspects.find(evidence, changed=when.changed)
            if visits.is_lasting(store, finding)
        ]
    changed = bool(when and when.changed)
    # A cause takes several queries, so it is sought only where it can change the answer.
    _explain(store, [f for f in found if f.basis == "peers"], changed)
    latency_ns, delay_ns = (when.latency_ns * when.requests, when.delay_ns) if when else (0, 0)
    kept = ranking.apportion(held + found, latency_ns, delay_ns)
    _explain(store, [f for f in kept if f.basis in ("time", "dominant")], changed)
    ranked = ranking.rank(kept)
    for finding in ranked:
        if finding.basis != "stuck":
            finding.volumes = visits.delayed_volumes(store, finding)
    facts.add(store, ranked)
    worst = slowest.slowest(selection, 1) if when and not ranked else []
    return Diagnosis(ranked, when, worst[0] if worst else None, notes)
