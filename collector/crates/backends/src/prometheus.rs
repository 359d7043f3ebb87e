//! The endpoint that Prometheus scrapes.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use anyhow::{Result, anyhow};
use blkkin_assembly::Tree;
use blkkin_assembly::catalogue::NUMBERS;
use tiny_http::{Header, Response, Server};

use crate::sender::lock;

/// Bucket `i` holds durations up to 2^(`i` + `FIRST_POWER`) ns. The last has no limit.
const FIRST_POWER: u32 = 10;
const BUCKETS: usize = 25;

#[derive(Clone, Default)]
struct Histogram {
    labels: String,
    buckets: [u64; BUCKETS],
    sum_ns: f64,
    critical_ns: f64,
}

impl Histogram {
    fn add(&mut self, duration_ns: i64, weight: u64) {
        let power = 64 - ((duration_ns.max(1) - 1) as u64 >> FIRST_POWER).leading_zeros();
        self.buckets[(power as usize).min(BUCKETS - 1)] += weight;
        self.sum_ns += duration_ns as f64 * weight as f64;
    }

    fn write(&self, out: &mut String, name: &str) {
        let (labels, mut count) = (&self.labels, 0);
        for (power, bucket) in (FIRST_POWER..).zip(self.buckets) {
            count += bucket;
            let last = power == FIRST_POWER + BUCKETS as u32 - 1;
            let limit =
                if last { "+Inf".into() } else { ((1_u64 << power) as f64 / 1e9).to_string() };
            _ = writeln!(out, "{name}_bucket{{{labels},le=\"{limit}\"}} {count}");
        }
        _ = writeln!(
            out,
            "{name}_sum{{{labels}}} {}\n{name}_count{{{labels}}} {count}",
            self.sum_ns / 1e9
        );
    }
}

fn labels(pairs: &[(&str, &str)]) -> String {
    let escape = |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    pairs
        .iter()
        .map(|(name, value)| format!("{name}=\"{}\"", escape(value)))
        .collect::<Vec<_>>()
        .join(",")
}

/// Single values, by name and labels. A name that ends in `_total` is a counter.
#[derive(Default)]
pub struct Gauges(BTreeMap<String, BTreeMap<String, f64>>);

impl Gauges {
    pub fn add(&mut self, name: &str, pairs: &[(&str, &str)], value: f64) {
        *self.0.entry(format!("blkkin_{name}")).or_default().entry(labels(pairs)).or_default() +=
            value;
    }
}

#[derive(Default)]
pub struct Figures {
    /// By stage number.
    stages: Vec<Histogram>,
    requests: BTreeMap<&'static str, Histogram>,
    pub gauges: Gauges,
}

impl Figures {
    /// Counts a finished request, as many times as it stands for.
    pub fn add(&mut self, tree: &Tree) {
        let Some(request) = tree.request().filter(|request| request.weight > 0) else { return };
        let new = || Histogram { labels: labels(&[("op", request.op)]), ..Histogram::default() };
        let duration = tree.root().and_then(|root| root.duration()).unwrap_or(0);
        self.requests.entry(request.op).or_insert_with(new).add(duration, request.weight);
        self.stages.resize_with(NUMBERS, Histogram::default);
        for span in tree.spans() {
            let stage = &mut self.stages[usize::from(span.stage)];
            if stage.labels.is_empty() {
                let entry = tree.catalogue.entry(span.stage);
                stage.labels = labels(&[
                    ("layer", &entry.layer),
                    ("stage", &entry.name),
                    ("kind", &entry.kind),
                ]);
            }
            stage.add(span.duration().unwrap_or(0), request.weight);
            stage.critical_ns += span.critical().unwrap_or(0) as f64 * request.weight as f64;
        }
    }

    fn text(&self) -> String {
        let mut out = String::new();
        let stages = self.stages.iter().filter(|stage| !stage.labels.is_empty());
        let histograms: [(_, Vec<_>); 2] = [
            ("blkkin_request_duration_seconds", self.requests.values().collect()),
            ("blkkin_stage_duration_seconds", stages.clone().collect()),
        ];
        for (name, histograms) in histograms {
            _ = writeln!(out, "# TYPE {name} histogram");
            histograms.iter().for_each(|histogram| histogram.write(&mut out, name));
        }
        let critical =
            stages.map(|stage| (stage.labels.clone(), stage.critical_ns / 1e9)).collect();
        let critical = (&"blkkin_stage_critical_seconds_total".to_owned(), &critical);
        for (name, values) in self.gauges.0.iter().chain([critical]) {
            _ = writeln!(
                out,
                "# TYPE {name} {}",
                if name.ends_with("_total") { "counter" } else { "gauge" }
            );
            values
                .iter()
                .for_each(|(labels, value)| _ = writeln!(out, "{name}{{{labels}}} {value}"));
        }
        out
    }
}

/// Serves `/metrics` until it is dropped.
pub struct Endpoint {
    figures: Arc<Mutex<Figures>>,
    server: Arc<Server>,
}

impl Endpoint {
    pub fn start(address: SocketAddr) -> Result<Self> {
        let server = Server::http(address)
            .map_err(|error| anyhow!("cannot listen for Prometheus on {address}: {error}"))?;
        let endpoint = Self { figures: Arc::default(), server: Arc::new(server) };
        let (figures, server) = (Arc::clone(&endpoint.figures), Arc::clone(&endpoint.server));
        let text = Header::from_bytes("Content-Type", "text/plain; version=0.0.4; charset=utf-8");
        let text = text.expect("the header is ASCII");
        thread::Builder::new().name("prometheus".into()).spawn(move || {
            for request in server.incoming_requests() {
                let response = match request.url().split('?').next() {
                    Some("/metrics") => Response::from_string(lock(&figures).text()),
                    _ => Response::from_string("The figures are at /metrics.\n")
                        .with_status_code(404),
                };
                _ = request.respond(response.with_header(text.clone()));
            }
        })?;
        Ok(endpoint)
    }

    pub fn figures(&self) -> MutexGuard<'_, Figures> {
        lock(&self.figures)
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_includes_its_limit() {
        let mut histogram = Histogram::default();
        [0, 1024, 1025, 2048, i64::MAX].into_iter().for_each(|ns| histogram.add(ns, 2));
        assert_eq!(
            (histogram.buckets[0], histogram.buckets[1], histogram.buckets[BUCKETS - 1]),
            (4, 4, 2)
        );
    }

    #[test]
    fn a_name_stays_within_its_label() {
        let mut figures = Figures::default();
        figures.gauges.add("x_total", &[("host", "a\"} 1\n\\")], 2.0);
        assert!(figures.text().contains(
            "# TYPE blkkin_x_total counter\nblkkin_x_total{host=\"a\\\"} 1\\n\\\\\"} 2\n"
        ));
    }
}
