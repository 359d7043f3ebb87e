"""Puts findings in order, each origin ahead of its symptoms."""

from collections import Counter

from blkkin.analysis.why.finding import Finding

_LEAST_SHARE = 0.1
_MOST_FINDINGS = 5
_SPECIFIC = 2
# The part of the latency that a place must add to be blamed without a cause.
_TO_BLAME = 0.2
_TO_BLAME_A_WAIT = 0.35


def _follows_from(symptom: Finding, origin: Finding) -> bool:
    """Requests queue in front of slow work, also in the sockets of a host that is busy."""
    if origin.basis != "peers" or origin.kind not in ("work", "device"):
        return False
    if symptom.basis != "peers" or symptom.cause:
        return False
    here, there = origin.place, symptom.place
    if symptom.kind == "wait":
        return here.host == there.host and here.service in (None, there.service)
    on_host = here.host in (there.host, there.peer_host)
    return symptom.kind == "network" and on_host and origin.layer != symptom.layer


def _without_symptoms(findings: list[Finding]) -> list[Finding]:
    findings, kept = sorted(findings, key=lambda finding: -finding.excess_ns), []
    for finding in findings:
        origin = next((other for other in findings if _follows_from(finding, other)), None)
        if origin:
            origin.excess_ns += finding.excess_ns
            origin.consequences += [finding.stage] * (finding.stage not in origin.consequences)
        else:
            kept.append(finding)
    return kept


def _without_chance(findings: list[Finding], latency_ns: float) -> list[Finding]:
    """Data is never spread evenly, so one OSD always has the longest queues."""
    blamed = {
        finding.place
        for finding in findings
        if finding.cause
        or finding.excess_ns
        >= (_TO_BLAME_A_WAIT if finding.kind == "wait" else _TO_BLAME) * latency_ns
    }
    return [f for f in findings if f.basis != "peers" or f.place in blamed]


def _score(finding: Finding) -> float:
    """A finding with a place or a cause says more than one without."""
    return finding.share * (_SPECIFIC if finding.cause or finding.place.host else 1)


def apportion(findings: list[Finding], latency_ns: float, delay_ns: float) -> list[Finding]:
    """Those that matter, with their shares. Only findings against peers need their causes yet.

    The slow requests took `latency_ns` in all. `delay_ns` of it is to be explained, if known.
    """
    own_ns = {id(finding): finding.excess_ns for finding in findings}
    kept = _without_chance(_without_symptoms(findings), latency_ns)
    explained = {(f.stage, f.place) for f in kept} | {
        (f.stage, f.place) for f in findings if any(_follows_from(f, origin) for origin in kept)
    }
    placed: Counter[str] = Counter()
    for finding in findings:
        if finding.basis == "peers" and (finding.stage, finding.place) in explained:
            placed[finding.stage] += round(own_ns[id(finding)])
    for finding in kept:
        if finding.basis in ("time", "dominant"):
            finding.excess_ns = max(0, finding.excess_ns - placed[finding.stage])

    held_ns = sum(finding.excess_ns for finding in kept if finding.basis == "stuck")
    total_ns = max(delay_ns + held_ns, sum(finding.excess_ns for finding in kept), 1)
    for finding in kept:
        finding.share = finding.excess_ns / total_ns
    return [f for f in kept if f.share * _SPECIFIC >= _LEAST_SHARE or f.basis == "stuck"]


def rank(findings: list[Finding]) -> list[Finding]:
    kept = [f for f in findings if _score(f) >= _LEAST_SHARE or f.basis == "stuck"]
    kept.sort(key=lambda f: (f.basis != "stuck", f.basis == "stuck" and not f.cause, -_score(f)))
    return kept[:_MOST_FINDINGS]
