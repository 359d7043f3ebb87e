//! The engine's health, for `trace status` and for Prometheus.

use std::collections::BTreeMap;

use blkkin_assembly::Tree;
use blkkin_backends::Exporter;
use blkkin_backends::prometheus::Gauges;
use serde_json::{Value, json};

use crate::recording::Recording;

/// Since the engine was opened.
#[derive(Default, serde::Serialize)]
pub struct Totals {
    pub batches: u64,
    traces: u64,
    spans: u64,
}

impl Totals {
    pub fn add(&mut self, tree: &Tree) {
        self.traces += u64::from(!tree.is_background());
        self.spans += tree.spans().len() as u64;
    }
}

pub fn json(recording: &Recording, totals: &Totals, exporter: &Exporter) -> Value {
    let (assembler, usage) = (&recording.state.assembler, recording.store.usage());
    let clocks = assembler.clocks().into_iter().map(|(host, clock)| {
        json!({
            "host": host,
            "offset_ns": clock.offset_ns,
            "uncertainty_ns": clock.uncertainty_ns,
            "drift_ppb": clock.drift_ppb,
        })
    });
    json!({
        "bytes": usage.bytes,
        "traces": usage.traces,
        "in_flight": usage.in_flight,
        "assembling": assembler.unfinished().0,
        "held": recording.state.held.traces(),
        "now_ns": assembler.now_ns(),
        "since_start": totals,
        "losses": recording.losses(),
        "clocks": clocks.collect::<Value>(),
        "backends": exporter.deliveries().collect::<BTreeMap<_, _>>(),
    })
}

pub fn gauges(
    recording: &Recording,
    totals: &Totals,
    exporter: &Exporter,
    agents: &BTreeMap<String, Vec<(String, f64)>>,
) -> Gauges {
    let (assembler, usage) = (&recording.state.assembler, recording.store.usage());
    let mut gauges = Gauges::default();
    for (name, value) in [
        ("batches_total", totals.batches),
        ("traces_total", totals.traces),
        ("spans_total", totals.spans),
        ("store_bytes", usage.bytes),
        ("requests_in_flight", usage.in_flight),
        ("traces_held", recording.state.held.traces() as u64),
    ] {
        gauges.add(name, &[], value as f64);
    }
    gauges.add("latest_report_timestamp_seconds", &[], assembler.now_ns() as f64 / 1e9);
    for loss in recording.losses() {
        let amounts = [
            ("lost_batches", loss.batches),
            ("lost_records", loss.records),
            ("lost_traces", loss.traces),
        ];
        for (name, amount) in amounts.into_iter().filter(|amount| amount.1 > 0) {
            gauges.add(name, &[("host", &loss.host), ("cause", &loss.cause)], amount as f64);
        }
    }
    for (host, clock) in assembler.clocks() {
        gauges.add("clock_offset_seconds", &[("host", host)], clock.offset_ns as f64 / 1e9);
        gauges.add(
            "clock_uncertainty_seconds",
            &[("host", host)],
            clock.uncertainty_ns as f64 / 1e9,
        );
    }
    for (backend, delivery) in exporter.deliveries() {
        gauges.add("export_sent_traces_total", &[("backend", backend)], delivery.sent as f64);
        gauges.add("export_dropped_traces_total", &[("backend", backend)], delivery.dropped as f64);
    }
    for (agent, figures) in agents {
        for (name, value) in figures {
            gauges.add(&format!("agent_{name}"), &[("agent", agent)], *value);
        }
    }
    gauges
}
