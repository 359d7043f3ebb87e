"""A diagnosis in plain sentences, and as JSON."""

import textwrap
from collections.abc import Sequence

from blkkin.analysis import units
from blkkin.analysis.why import Diagnosis
from blkkin.analysis.why.finding import Finding
from blkkin.catalogue import stages
from blkkin.output import printable

_MORE_LOAD = 1.5


def _where(finding: Finding) -> str:
    place = finding.place
    if place.peer_host:
        return f" between {place.host} and {place.peer_host}"
    if place.service:
        return f" on {place.service}" + (f" ({place.host})" if place.host else "")
    if place.host:
        return f" {'to and from' if finding.kind == 'network' else 'on'} {place.host}"
    return ""


def _some(volumes: Sequence[str | None]) -> str:
    more = len(volumes) - 3
    names = ", ".join(name or "an unnamed volume" for name in volumes[:3])
    return names + (f" and {more} more" if more > 0 else "")


def headline(finding: Finding) -> str:
    return f"{finding.stage}{_where(finding)}: {units.percent(finding.share)} of the delay"


def _evidence(finding: Finding) -> str:
    observed, expected = units.duration(finding.observed_ns), units.duration(finding.expected_ns)
    if finding.basis == "stuck":
        return f"It holds {units.counted(finding.requests, 'request')}, the oldest for {observed}."
    if finding.basis == "peers":
        peers = "other links" if finding.kind == "network" else "its peers"
        return f"It takes {observed} there, against {expected} on {peers}."
    spread = "" if finding.place.host else " No one place accounts for that."
    if finding.basis == "time":
        return f"It takes {observed} of a request, against {expected} at other times.{spread}"
    return f"It takes {observed} of a request, which is a large part of the latency.{spread}"


def _means(finding: Finding) -> str | None:
    return stages()[finding.stage].means if finding.stage in stages() else None


def details(finding: Finding) -> list[str]:
    sentences = [_evidence(finding), _means(finding)]
    if finding.volumes:
        sentences.append(f"It delays {_some(finding.volumes)}.")
    if finding.cause:
        sentences.append(
            f"{'Cause' if finding.cause.culprit else 'In the way'}: " + finding.cause.sentence
        )
    if finding.consequences:
        sentences.append(
            f"The share includes the waits behind it: {', '.join(finding.consequences)}."
        )
    if finding.facts:
        sentences.append(f"{'; '.join(finding.facts)}.")
    return [sentence for sentence in sentences if sentence]


def summary(diagnosis: Diagnosis) -> list[str]:
    when, sentences = diagnosis.periods, []
    if when is None:
        return ["No selected request has ended."]
    took = f"{units.counted(when.requests, 'request')} took {units.duration(when.latency_ns)}"
    between = f"Between {units.moment(when.first_ns)} and {units.moment(when.last_ns)}"
    if when.changed:
        sentences.append(
            f"{between}, {_some(when.volumes)} had slow periods: {took} on average,"
            f" against {units.duration(when.usual_ns)} at other times."
        )
        if when.load_ratio >= _MORE_LOAD:
            sentences.append(f"They also came {when.load_ratio:.1f} times as fast.")
    else:
        sentences.append(f"{between}, {took} on average, with no marked change over time.")
    if diagnosis.findings:
        return sentences
    sentences.append(
        "Nothing stands out: the delay is brief, or spread over many stages as when CPU is short."
        if when.changed
        else "Nothing stands out: no OSD, host or link is much slower than its peers."
    )
    if worst := diagnosis.slowest:
        mostly = f", mostly in {worst['stage']}" if worst["stage"] else ""
        sentences.append(
            f"The slowest request, {worst['trace_id']}, took"
            f" {units.duration(worst['duration_ns'])}{mostly}."
        )
    return sentences


def lines(diagnosis: Diagnosis, width: int, show_command: str) -> list[str]:
    def wrapped(text: str, indent: str = "") -> list[str]:
        return textwrap.wrap(
            printable(text),
            width,
            initial_indent=indent,
            subsequent_indent=indent,
            break_long_words=False,
            break_on_hyphens=False,
        )

    text = wrapped(" ".join(summary(diagnosis)))
    for number, finding in enumerate(diagnosis.findings, 1):
        text += ["", printable(f"{number}. {headline(finding)}")]
        text += [line for sentence in details(finding) for line in wrapped(sentence, "   ")]
        text.append(printable(f"   Example: {show_command} {finding.trace_id}"))
    if diagnosis.notes:
        text += ["", *wrapped(" ".join(diagnosis.notes))]
    return text


def json_rows(diagnosis: Diagnosis) -> list[dict[str, object]]:
    return [
        {"stage": finding.stage, "kind": finding.kind, "layer": finding.layer}
        | vars(finding.place)
        | {
            "cause": finding.cause and finding.cause.name,
            "share": round(finding.share, 4),
            "trace_id": finding.trace_id,
            "basis": finding.basis,
            "observed_us": units.microseconds(finding.observed_ns),
            "expected_us": units.microseconds(finding.expected_ns),
            "means": _means(finding),
            "volumes": finding.volumes,
            "consequences": finding.consequences,
            "host_facts": finding.facts,
        }
        for finding in diagnosis.findings
    ]
