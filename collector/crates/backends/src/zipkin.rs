//! Zipkin's v2 JSON.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::trace::{Shown, Side, Trace};

pub const PATH: &str = "/api/v2/spans";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Endpoint<'a> {
    service_name: &'a str,
}

#[derive(Serialize)]
struct Annotation<'a> {
    timestamp: i64,
    value: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Span<'a> {
    trace_id: String,
    id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    parent_id: Option<String>,
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    kind: Option<&'static str>,
    timestamp: i64,
    duration: i64,
    local_endpoint: Endpoint<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    remote_endpoint: Option<Endpoint<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    annotations: Vec<Annotation<'a>>,
    tags: BTreeMap<&'a str, String>,
}

fn span(trace_id: String, shown: Shown) -> Span {
    let mut tags: BTreeMap<_, _> = shown.tags.into_iter().collect();
    tags.insert("host", shown.host.into());
    if !shown.links.is_empty() {
        let traces: Vec<_> = shown.links.iter().map(|link| &*link.to_trace_id).collect();
        tags.insert("link", traces.join(" "));
    }
    let marks = shown.marks.into_iter();
    Span {
        trace_id,
        id: format!("{:016x}", shown.id),
        parent_id: shown.parent.map(|parent| format!("{parent:016x}")),
        name: shown.name,
        kind: shown.side.map(|side| if side == Side::Client { "CLIENT" } else { "SERVER" }),
        timestamp: shown.start_ns / 1000,
        // Zipkin takes a duration of 0 for none.
        duration: (shown.end_ns / 1000 - shown.start_ns / 1000).max(1),
        local_endpoint: Endpoint { service_name: shown.service },
        remote_endpoint: shown.remote.map(|service_name| Endpoint { service_name }),
        annotations: marks
            .map(|(time, value)| Annotation { timestamp: time / 1000, value })
            .collect(),
        tags,
    }
}

pub fn encode(traces: &[Trace]) -> serde_json::Result<Vec<u8>> {
    let spans = traces
        .iter()
        .flat_map(|trace| trace.shown().into_iter().map(|shown| span(trace.id(), shown)));
    serde_json::to_vec(&spans.collect::<Vec<_>>())
}
