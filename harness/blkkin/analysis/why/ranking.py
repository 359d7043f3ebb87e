"""Puts findings in order, each origin ahead of its symptoms."""

from collections import Counter

from blkkin.analysis.why.finding import Finding

_LEAST_SHARE = 0.1
_MOST_FINDINGS = 5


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


def rank(findings: list[Finding], delay_ns: float) -> list[Finding]:
    """`delay_ns` is the delay to be explained, where it is known."""
    placed: Counter[str] = Counter()
    for finding in findings:
        if finding.basis == "peers":
            placed[finding.stage] += round(finding.excess_ns)
    for finding in findings:
        if finding.basis in ("time", "dominant"):
            finding.excess_ns = max(0, finding.excess_ns - placed[finding.stage])

    findings = sorted(findings, key=lambda finding: -finding.excess_ns)
    kept = []
    for finding in findings:
        origin = next((other for other in findings if _follows_from(finding, other)), None)
        if origin:
            origin.excess_ns += finding.excess_ns
            origin.consequences += [finding.stage] * (finding.stage not in origin.consequences)
        else:
            kept.append(finding)

    held_ns = sum(finding.excess_ns for finding in kept if finding.basis == "stuck")
    total_ns = max(delay_ns + held_ns, sum(finding.excess_ns for finding in kept), 1)
    for finding in kept:
        finding.share = finding.excess_ns / total_ns
    kept = [f for f in kept if f.share >= _LEAST_SHARE or f.basis == "stuck"]
    kept.sort(key=lambda f: (f.basis != "stuck", f.basis == "stuck" and not f.cause, -f.share))
    return kept[:_MOST_FINDINGS]
