//! OTLP over HTTP, in its JSON encoding.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::trace::{Shown, Side, Trace};

pub const PATH: &str = "/v1/traces";

const INTERNAL: u8 = 1;
const SERVER: u8 = 2;
const CLIENT: u8 = 3;
const UNSET: u8 = 0;
const ERROR: u8 = 2;

fn attributes<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Value {
    let unique: BTreeMap<_, _> = pairs.into_iter().collect();
    unique
        .into_iter()
        .map(|(key, value)| json!({"key": key, "value": {"stringValue": value}}))
        .collect()
}

fn span(trace_id: &str, shown: &Shown) -> Value {
    let tags = shown.tags.iter().map(|(key, value)| (*key, value.as_str()));
    let events = shown
        .marks
        .iter()
        .map(|(time, name)| json!({"timeUnixNano": time.to_string(), "name": name}));
    let links = shown.links.iter().map(|link| {
        json!({"traceId": format!("{:0>32}", link.to_trace_id), "spanId": format!("{:016x}", link.to_span_id)})
    });
    json!({
        "traceId": format!("{trace_id:0>32}"),
        "spanId": format!("{:016x}", shown.id),
        "parentSpanId": shown.parent.map_or_else(String::new, |parent| format!("{parent:016x}")),
        "name": shown.name,
        "kind": shown.side.map_or(INTERNAL, |side| if side == Side::Client { CLIENT } else { SERVER }),
        "startTimeUnixNano": shown.start_ns.to_string(),
        "endTimeUnixNano": shown.end_ns.to_string(),
        "attributes": attributes(tags.chain(shown.remote.map(|peer| ("peer.service", peer)))),
        "events": events.collect::<Value>(),
        "links": links.collect::<Value>(),
        "status": {"code": if shown.tags.iter().any(|tag| tag.0 == "error") { ERROR } else { UNSET }},
    })
}

pub fn encode(traces: &[Trace]) -> serde_json::Result<Vec<u8>> {
    let mut processes: BTreeMap<_, Vec<Value>> = BTreeMap::new();
    for trace in traces {
        let id = trace.id();
        for shown in trace.shown() {
            processes.entry((shown.host, shown.service)).or_default().push(span(&id, &shown));
        }
    }
    let resources = processes.into_iter().map(|((host, service), spans)| {
        json!({
            "resource": {"attributes": attributes([("host.name", host), ("service.name", service)])},
            "scopeSpans": [{"scope": {"name": "blkkin", "version": env!("CARGO_PKG_VERSION")}, "spans": spans}],
        })
    });
    serde_json::to_vec(&json!({"resourceSpans": resources.collect::<Value>()}))
}
