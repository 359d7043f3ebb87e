//! Which traces go to the back ends, which cannot hold them all.

use std::collections::HashSet;

use blkkin_assembly::{Remembered, State, Tree};

use crate::trace::Trace;

/// How many failed requests, and how many stuck ones, each period may send.
const NOTABLE: usize = 3;
/// A request in flight that is younger than this is not worth sending.
const STUCK_NS: i64 = 1_000_000_000;
/// How many stuck requests are remembered as sent.
const REMEMBERED: usize = 10_000;
/// Another tracer has chosen a shared trace and shows the rest of it, so this many go each period.
const SHARED: usize = 250;

/// The choice of one period: the slowest request, the first failed and stuck ones, and a sample.
pub struct Selection {
    slowest: Option<(i64, Trace)>,
    failed: Vec<Trace>,
    stuck: Vec<Trace>,
    shared: Vec<Trace>,
    /// A shared trace is sent part by part.
    sent_spans: Remembered<(), 400_000>,
    sample: Vec<Trace>,
    sample_size: usize,
    seen: usize,
    sent_stuck: HashSet<u64>,
}

impl Selection {
    pub fn new(sample_size: usize) -> Self {
        let (slowest, failed, stuck, sample, seen, sent_stuck) = Default::default();
        let (shared, sent_spans) = Default::default();
        Self { slowest, failed, stuck, shared, sent_spans, sample, sample_size, seen, sent_stuck }
    }

    pub fn offer(&mut self, tree: &Tree, now_ns: i64) {
        let Some(root) = tree.root().filter(|_| !tree.is_background()) else { return };
        let trace = || Trace::new(tree, now_ns);
        let Some(duration) = root.duration() else {
            if tree.state == State::InFlight
                && now_ns - root.start >= STUCK_NS
                && self.stuck.len() < NOTABLE
                && self.sent_stuck.insert(tree.id)
            {
                self.stuck.push(trace());
            }
            return;
        };
        let was_stuck = self.sent_stuck.remove(&tree.id);
        let begun = || tree.spans().any(|span| self.sent_spans.get(tree.span_id(span)).is_some());
        if tree.is_shared() && (self.shared.len() < SHARED || begun()) {
            self.share(trace());
        } else if tree.is_repeat() {
            // Its spans have new numbers, and a back end may have the old ones.
        } else if was_stuck {
            self.stuck.push(trace());
        } else if self.failed.len() < NOTABLE && tree.error() != Some(0) {
            self.failed.push(trace());
        } else if self.slowest.as_ref().is_none_or(|slowest| duration > slowest.0) {
            if let Some((_, overtaken)) = self.slowest.replace((duration, trace())) {
                self.draw(|| overtaken);
            }
        } else {
            self.draw(trace);
        }
    }

    fn share(&mut self, mut trace: Trace) {
        for id in trace.spans.iter().map(|span| span.span_id) {
            match self.sent_spans.get(id) {
                Some(()) => _ = trace.sent.insert(id),
                None => self.sent_spans.insert(id, ()),
            }
        }
        if trace.sent.len() < trace.spans.len() {
            self.shared.push(trace);
        }
    }

    /// Reservoir sampling.
    fn draw(&mut self, trace: impl FnOnce() -> Trace) {
        self.seen += 1;
        if self.sample.len() < self.sample_size {
            self.sample.push(trace());
        } else if let Some(replaced) = self.sample.get_mut(fastrand::usize(..self.seen)) {
            *replaced = trace();
        }
    }

    /// Ends the period.
    pub fn take(&mut self) -> Vec<Trace> {
        self.seen = 0;
        if self.sent_stuck.len() > REMEMBERED {
            self.sent_stuck.clear();
        }
        let mut traces: Vec<_> = self.slowest.take().map(|slowest| slowest.1).into_iter().collect();
        for more in [&mut self.failed, &mut self.stuck, &mut self.shared, &mut self.sample] {
            traces.append(more);
        }
        traces
    }
}
