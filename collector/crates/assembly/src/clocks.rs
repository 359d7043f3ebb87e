//! How far the hosts' wall clocks are apart, from the requests and replies between them.
//!
//! No message arrives before it is sent, so each round trip bounds the offset between two hosts
//! from both sides. Clocks are taken to agree for as long as the bounds allow it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

const WINDOW_NS: i64 = 1_000_000_000;
/// The windows that an estimate draws on, and those that are kept to measure drift.
const RECENT: i64 = 8;
const KEPT: usize = 32;
/// An offset that moves by this much is a step of the clock, not drift.
const STEP_NS: i64 = 1_000_000;
/// What a link's bounds are assumed to lose with each refresh that finds no new round trip.
const AGEING_NS: i64 = 10_000;

/// How far one clock can be ahead of another.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Bounds {
    pub low: i64,
    pub high: i64,
}

impl Bounds {
    fn meet(self, other: Self) -> Option<Self> {
        let both = Self { low: self.low.max(other.low), high: self.high.min(other.high) };
        (both.low <= both.high).then_some(both)
    }

    fn reversed(self) -> Self {
        Self { low: -self.high, high: -self.low }
    }

    fn middle(self) -> i64 {
        self.low.midpoint(self.high)
    }

    fn estimate(self) -> i64 {
        if (self.low..=self.high).contains(&0) { 0 } else { self.middle() }
    }

    fn uncertainty(self) -> i64 {
        (self.high - self.estimate()).max(self.estimate() - self.low)
    }
}

/// Two hosts. The bounds are on how far the one with the higher number is ahead.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Link {
    /// By the time on the other host, in ascending order.
    windows: Vec<(i64, Bounds)>,
    /// The place of the window that was used last.
    latest: usize,
    age: i64,
}

impl Link {
    fn observe(&mut self, window: i64, bounds: Bounds) {
        let mut place = self.windows.partition_point(|&(known, _)| known < window);
        match self.windows.get_mut(place) {
            // Bounds that contradict each other mean that a clock was stepped.
            Some((known, old)) if *known == window => *old = old.meet(bounds).unwrap_or(bounds),
            _ => self.windows.insert(place, (window, bounds)),
        }
        if self.windows.len() > KEPT {
            let farthest = if place > KEPT / 2 { 0 } else { KEPT };
            self.windows.remove(farthest);
            place -= usize::from(farthest == 0);
        }
        (self.latest, self.age) = (place, 0);
    }

    /// The latest window, narrowed by those before it until drift or a step contradicts them.
    fn bounds(&self) -> Bounds {
        let (window, mut bounds) = self.windows[self.latest];
        for &(earlier, older) in self.windows[..self.latest].iter().rev() {
            match bounds.meet(older) {
                Some(both) if earlier > window - RECENT => bounds = both,
                _ => break,
            }
        }
        bounds
    }

    /// In parts per billion: the median slope between windows, which a step does not move.
    fn drift(&self) -> Option<i64> {
        let half = self.windows.len() / 2;
        let pairs = self.windows.iter().zip(&self.windows[half.div_ceil(2).max(1)..]);
        let mut slopes: Vec<i64> =
            pairs.map(|(a, b)| b.1.middle().saturating_sub(a.1.middle()) / (b.0 - a.0)).collect();
        slopes.sort_unstable();
        (half >= 2).then(|| slopes[slopes.len() / 2])
    }
}

/// A host's wall clock against the corrected clock, which is that of the median host.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HostClock {
    pub offset_ns: i64,
    pub uncertainty_ns: i64,
    pub drift_ppb: Option<i64>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Clocks {
    links: HashMap<(u32, u32), Link>,
    hosts: HashMap<u32, HostClock>,
    /// How often a surprise has brought the next refresh forward.
    surprises: u32,
}

impl Clocks {
    pub fn host(&self, host: u32) -> Option<HostClock> {
        self.hosts.get(&host).copied()
    }

    pub fn offset(&self, host: u32) -> i64 {
        self.host(host).map_or(0, |clock| clock.offset_ns)
    }

    /// Takes a round trip's bounds on how far `to` is ahead of `from`, at the time `now` on `from`,
    /// and returns the estimate for that time.
    pub fn observe(&mut self, from: u32, to: u32, now: i64, bounds: Bounds) -> i64 {
        if from > to {
            return -self.observe(to, from, now.saturating_add(bounds.middle()), bounds.reversed());
        }
        let link = self.links.entry((from, to)).or_default();
        link.observe(now.div_euclid(WINDOW_NS), bounds);
        let estimate = link.bounds().estimate();
        let expected = self.offset(to).wrapping_sub(self.offset(from));
        if estimate.abs_diff(expected) > STEP_NS as u64 && self.surprises < 16 {
            self.surprises += 1;
            self.place_hosts();
        }
        estimate
    }

    /// Brings the hosts' clocks up to date with the links.
    pub fn refresh(&mut self) {
        self.place_hosts();
        self.surprises = 0;
        self.links.values_mut().for_each(|link| link.age += 1);
    }

    fn place_hosts(&mut self) {
        let mut edges = Edges::default();
        for (&(from, to), link) in &self.links {
            let (bounds, drift_ppb) = (link.bounds(), link.drift());
            let uncertainty_ns = bounds.uncertainty().saturating_add(link.age * AGEING_NS);
            for (from, to, sign) in [(from, to, 1), (to, from, -1)] {
                let (offset_ns, drift_ppb) =
                    (sign * bounds.estimate(), drift_ppb.map(|d| sign * d));
                let step = HostClock { offset_ns, uncertainty_ns, drift_ppb };
                edges.entry(from).or_default().push((to, step));
            }
        }
        self.hosts.clear();
        let mut hosts: Vec<u32> = edges.keys().copied().collect();
        hosts.sort_unstable();
        for host in hosts {
            if !self.hosts.contains_key(&host) {
                let mut group: Vec<_> = seen_from(host, &edges).into_iter().collect();
                group.sort_unstable_by_key(|&(host, clock)| (clock.offset_ns, host));
                self.hosts.extend(seen_from(group[group.len() / 2].0, &edges));
            }
        }
    }
}

type Edges = HashMap<u32, Vec<(u32, HostClock)>>;

/// The clock of every host that `origin` is linked with, along the least uncertain path.
fn seen_from(origin: u32, edges: &Edges) -> HashMap<u32, HostClock> {
    let mut found = HashMap::default();
    let mut queue = BinaryHeap::from([Reverse((0_i64, origin, 0_i64, Some(0_i64)))]);
    while let Some(Reverse((uncertainty_ns, host, offset_ns, drift_ppb))) = queue.pop() {
        if found.contains_key(&host) {
            continue;
        }
        found.insert(host, HostClock { offset_ns, uncertainty_ns, drift_ppb });
        for (next, step) in edges[&host].iter().filter(|edge| !found.contains_key(&edge.0)) {
            queue.push(Reverse((
                uncertainty_ns.saturating_add(step.uncertainty_ns),
                *next,
                offset_ns.wrapping_add(step.offset_ns),
                drift_ppb.zip(step.drift_ppb).map(|(a, b)| a.wrapping_add(b)),
            )));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A minute of round trips from host 0 to three others, with 20 to 500 µs each way.
    fn run(offset: impl Fn(u32, i64) -> i64) -> Clocks {
        let (mut clocks, mut random) = (Clocks::default(), fastrand::Rng::with_seed(2));
        for now in (0..6000).map(|step| step * 10_000_000) {
            for host in 1..4 {
                let real = offset(host, now) - offset(0, now);
                let [there, back] = [(); 2].map(|()| random.i64(20_000..500_000));
                let bounds = Bounds { low: real - back, high: real + there };
                let estimate = clocks.observe(0, host, now + offset(0, now), bounds);
                assert!((bounds.low..=bounds.high).contains(&estimate));
            }
        }
        clocks.refresh();
        clocks
    }

    #[test]
    fn clocks_that_agree_are_not_corrected() {
        let clocks = run(|_, _| 0);
        assert_eq!([0, 1, 2, 3].map(|host| clocks.offset(host)), [0; 4]);
    }

    #[test]
    fn the_majority_sets_the_time_also_against_the_client() {
        let real = [250_000_000, 0, 0, -40_000_000];
        let clocks = run(|host, _| real[host as usize]);
        for (host, real) in (0..).zip(real) {
            let clock = clocks.host(host).unwrap();
            assert!((clock.offset_ns - real).abs() <= clock.uncertainty_ns, "{clock:?}");
            assert!(clock.uncertainty_ns < 100_000, "{clock:?}");
        }
    }

    #[test]
    fn drift_is_measured_and_a_step_is_followed() {
        let clocks = run(|host, now| match host {
            1 => now / 20_000,
            2 if now > 55_500_000_000 => -3_000_000_000,
            _ => 0,
        });
        let drifting = clocks.host(1).unwrap();
        assert!((drifting.offset_ns - 3_000_000).abs() < 100_000, "{drifting:?}");
        assert!((drifting.drift_ppb.unwrap() - 50_000).abs() < 2_000, "{drifting:?}");
        assert!((clocks.offset(2) + 3_000_000_000).abs() < 100_000);
    }
}
