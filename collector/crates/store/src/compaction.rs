//! Which segments to join.

use std::collections::BTreeMap;

use crate::manifest::Segment;
use crate::rows::HOUR_NS;

/// Segments of one level are joined when an hour has this many, so each row is copied few times.
const FAN_IN: usize = 8;
/// This long after its end, all of an hour's small segments are joined.
const QUIET_NS: i64 = 600 * 1_000_000_000;

/// The places of the next segments to join. Those of `full` bytes or more stay as they are.
pub fn plan(segments: &[Segment], full: u64, now_ns: i64) -> Option<Vec<usize>> {
    let mut groups: BTreeMap<(i64, Option<u32>), Vec<usize>> = BTreeMap::new();
    for (place, segment) in segments.iter().enumerate() {
        if let Some(hour) = segment.hour.filter(|_| segment.is_final() && segment.bytes() < full) {
            let over = now_ns.saturating_sub(QUIET_NS) / HOUR_NS > hour;
            groups.entry((hour, (!over).then_some(segment.level))).or_default().push(place);
        }
    }
    let (_, mut places) = groups
        .into_iter()
        .find(|((_, level), places)| places.len() >= level.map_or(2, |_| FAN_IN))?;
    let mut bytes = 0;
    places.retain(|&place| {
        let room = bytes < full;
        bytes += segments[place].bytes();
        room
    });
    Some(places)
}
