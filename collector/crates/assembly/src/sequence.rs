//! Which of a stream's batches have arrived, and so for which times all its records are here.
//! The result does not depend on the order of arrival.

use serde::{Deserialize, Serialize};

/// Batches overtake each other by up to LTTng's live timer. A gap older than this is a loss.
const OVERTAKING_NS: i64 = 1_500_000_000;
/// Far more than a batch's anchor can differ from the time of its heartbeat.
const ANCHOR_SLACK_NS: i64 = 10_000_000_000;

/// Consecutive batches. Times are host times.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Run {
    first: u64,
    last: u64,
    anchor: i64,
    /// The flush times of its first two heartbeats.
    earliest: [i64; 2],
    flushed: i64,
}

impl Run {
    /// A thread may send a buffer between a heartbeat's clock reading and its numbering, so the
    /// batch before the first heartbeat may hold records from after it. The second one is safe.
    fn since(&self) -> i64 {
        if self.first == 0 { i64::MIN } else { self.earliest[1] }
    }

    fn join(&mut self, later: Run) {
        let mut earliest = [self.earliest, later.earliest];
        earliest.as_flattened_mut().sort_unstable();
        self.earliest = earliest[0];
        self.last = later.last;
        self.anchor = self.anchor.min(later.anchor);
        self.flushed = self.flushed.max(later.flushed);
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sequence {
    runs: Vec<Run>,
    /// The latest anchor or flush time.
    newest: i64,
}

impl Sequence {
    pub fn has(&self, number: u64) -> bool {
        self.runs.get(self.place(number)).is_some_and(|run| run.first <= number)
    }

    pub fn newest(&self) -> i64 {
        self.newest
    }

    fn place(&self, number: u64) -> usize {
        self.runs.partition_point(|run| run.last < number)
    }

    /// Adds a batch that it does not have.
    pub fn add(&mut self, number: u64, anchor: i64, flushed: Option<i64>, last: bool) {
        self.newest = self.newest.max(flushed.unwrap_or(anchor));
        let run = Run {
            first: number,
            last: number,
            anchor,
            earliest: [flushed.unwrap_or(i64::MAX), i64::MAX],
            flushed: if last { i64::MAX } else { flushed.unwrap_or(i64::MIN) },
        };
        let place = self.place(number);
        self.runs.insert(place, run);
        for later in [place + 1, place] {
            if (1..self.runs.len()).contains(&later)
                && self.runs[later - 1].last + 1 == self.runs[later].first
            {
                let run = self.runs.remove(later);
                self.runs[later - 1].join(run);
            }
        }
    }

    /// The time up to which no record made since `from` is missing.
    fn reach(&self, from: i64) -> i64 {
        let near = self.runs.partition_point(|run| run.anchor <= from + ANCHOR_SLACK_NS);
        let mut runs = self.runs.iter().take(near.max(1)).rev();
        runs.find(|run| run.since() <= from).map_or(from, |run| run.flushed.max(from))
    }

    /// Whether every record made from `from` to `to` is here.
    pub fn covers(&self, from: i64, to: i64) -> bool {
        self.reach(from) > to
    }

    /// Whether nothing made since `from` is known to be lost.
    pub fn unbroken_since(&self, from: i64) -> bool {
        self.reach(from) >= self.newest - OVERTAKING_NS
    }

    /// How many batches are missing. Unless `all`, those that may still be on their way are not.
    pub fn missing(&self, all: bool) -> u64 {
        let (mut expected, mut missing) = (0, 0);
        for run in &self.runs {
            if all || run.anchor < self.newest - OVERTAKING_NS {
                missing += run.first - expected;
            }
            expected = run.last.saturating_add(1);
        }
        missing
    }

    /// Goes on from the end of `other`, whose batches went elsewhere. They then count as neither
    /// new nor missing.
    pub fn skip_to(&mut self, other: &Sequence) {
        let first = self.runs.last().map_or(0, |run| run.last.saturating_add(1));
        if let Some(end) = other.runs.last().filter(|end| end.last >= first) {
            let (anchor, flushed) = (other.newest, other.newest);
            self.runs.push(Run { first, last: end.last, anchor, earliest: [flushed; 2], flushed });
            self.newest = self.newest.max(other.newest);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Batch n is a heartbeat at 100 n.
    fn of(numbers: impl IntoIterator<Item = u64>) -> Sequence {
        let mut sequence = Sequence::default();
        for number in numbers {
            assert!(!sequence.has(number));
            sequence.add(number, number as i64 * 100, Some(number as i64 * 100), false);
            assert!(sequence.has(number));
        }
        sequence
    }

    #[test]
    fn a_gap_spoils_the_time_around_it_and_no_other() {
        let sequence = of([0, 1, 2, 4, 5, 6, 7]);
        assert!(sequence.covers(-50, 199));
        assert!(!sequence.covers(150, 200));
        assert!(!sequence.covers(450, 460));
        assert!(!sequence.covers(150, 650));
        assert!(sequence.covers(500, 699));
        assert!(!sequence.covers(500, 700));
        assert_eq!((sequence.missing(true), sequence.missing(false)), (1, 0));
    }

    #[test]
    fn order_does_not_matter() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let mut numbers: Vec<u64> = (0..40).filter(|_| random.u8(..8) > 0).collect();
            let ordered = of(numbers.clone());
            random.shuffle(&mut numbers);
            assert_eq!(of(numbers), ordered);
        }
    }
}
