//! Tells from the batches that arrive whether the LTTng session still works.
//!
//! A process that is killed while it writes an event leaves that CPU's buffer stalled for every
//! process of its user, and LTTng reports nothing. It shows as sequence numbers that keep going
//! missing for no known reason, or as a running process whose heartbeats have ceased.

use std::collections::HashMap;

use blkkin_batch::Batch;
use blkkin_ctf::Losses;

/// In checks. A busy host can delay a heartbeat or reorder batches for a few.
const SILENT_LIMIT: u32 = 10;
const GAPS_LIMIT: u32 = 5;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Liveness {
    Running,
    Stopped,
    Gone,
}

#[derive(Default)]
struct Process {
    service: String,
    stream: u64,
    lowest: u64,
    highest: u64,
    count: u64,
    dropped: u64,
    missing: u64,
    heard: bool,
    ended: bool,
    silent_checks: u32,
    growing_gaps: u32,
}

#[derive(Default)]
pub struct Pulse {
    processes: HashMap<u32, Process>,
    lost: Losses,
    /// Since the last check.
    caught_up: bool,
}

impl Pulse {
    pub fn observe(&mut self, batches: &[Batch]) {
        for batch in batches {
            let process = self.processes.entry(batch.pid).or_default();
            if process.count == 0 || process.stream != batch.stream {
                let (service, stream) = (batch.service.to_string(), batch.stream);
                *process = Process { service, stream, lowest: u64::MAX, ..Process::default() };
            }
            process.lowest = process.lowest.min(batch.sequence);
            process.highest = process.highest.max(batch.sequence);
            process.count += 1;
            process.heard = true;
            process.ended |= batch.is_last();
            if batch.dropped > process.dropped {
                (process.dropped, process.growing_gaps) = (batch.dropped, 0);
            }
        }
    }

    /// The reader has read all there is, and knows of these losses.
    pub fn caught_up(&mut self, lost: Losses) {
        self.caught_up = true;
        if std::mem::replace(&mut self.lost, lost) != lost {
            self.processes.values_mut().for_each(|process| process.growing_gaps = 0);
        }
    }

    /// Whether a batch has arrived since the last check.
    pub fn is_beating(&self) -> bool {
        self.processes.values().any(|process| process.heard)
    }

    pub fn services(&self) -> Vec<(u32, String)> {
        self.processes.iter().map(|(pid, process)| (*pid, process.service.clone())).collect()
    }

    pub fn forget(&mut self) {
        self.processes.clear();
    }

    /// Call it once a second. Returns why the session seems stalled.
    pub fn check(&mut self, liveness: impl Fn(u32) -> Liveness) -> Option<String> {
        if !std::mem::take(&mut self.caught_up) {
            return None;
        }
        let mut verdict = None;
        self.processes.retain(|&pid, process| {
            let heard = std::mem::take(&mut process.heard);
            let state = if heard { Liveness::Running } else { liveness(pid) };
            let silent = !heard && state == Liveness::Running;
            process.silent_checks = if silent { process.silent_checks + 1 } else { 0 };

            let missing = (process.highest - process.lowest).saturating_sub(process.count - 1);
            if missing != process.missing {
                let grew = missing > process.missing;
                process.growing_gaps = if grew { process.growing_gaps + 1 } else { 0 };
                process.missing = missing;
            }

            let service = process.service.escape_debug();
            if process.silent_checks >= SILENT_LIMIT {
                verdict = Some(format!("{service} (process {pid}) runs but is not heard"));
            } else if process.growing_gaps >= GAPS_LIMIT {
                verdict = Some(format!("batches of {service} (process {pid}) keep going missing"));
            }
            state != Liveness::Gone && (heard || !process.ended)
        });
        verdict
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// After how many seconds a stall is declared, if `second` says what happens in each.
    fn verdict(state: Liveness, second: fn(u64) -> (Vec<Batch<'static>>, u64)) -> Option<u64> {
        let mut pulse = Pulse::default();
        (0..100).find(|&time| {
            let (batches, discarded_events) = second(time);
            pulse.observe(&batches);
            pulse.caught_up(Losses { discarded_events, ..Losses::default() });
            pulse.check(|_| state).is_some()
        })
    }

    fn batch(sequence: u64) -> Batch<'static> {
        Batch { sequence, ..Batch::default() }
    }

    #[test]
    fn gaps_are_a_stall_only_if_they_last_and_nothing_explains_them() {
        let running = Liveness::Running;
        assert_eq!(verdict(running, |t| (vec![batch(2 * t)], 0)), Some(5));
        assert_eq!(verdict(running, |t| (vec![batch(2 * t)], t)), None);
        assert_eq!(verdict(running, |t| (vec![Batch { dropped: t, ..batch(2 * t) }], 0)), None);
        assert_eq!(verdict(running, |t| (vec![batch(t ^ 1)], 0)), None);
    }

    #[test]
    fn silence_is_a_stall_only_if_the_process_runs_and_has_not_ended_its_stream() {
        let once = |t| (Vec::from_iter((t == 0).then(|| batch(0))), 0);
        let last = |t| (Vec::from_iter((t == 0).then(|| Batch { flags: 3, ..batch(0) })), 0);
        assert_eq!(verdict(Liveness::Running, once), Some(10));
        assert_eq!(verdict(Liveness::Stopped, once), None);
        assert_eq!(verdict(Liveness::Gone, once), None);
        assert_eq!(verdict(Liveness::Running, last), None);
    }

    #[test]
    fn a_reader_that_lags_is_no_evidence() {
        let mut pulse = Pulse::default();
        pulse.observe(&[batch(0)]);
        assert!((0..100).all(|_| pulse.check(|_| Liveness::Running).is_none()));
    }
}
