//! The critical path: walking back from the root's end through the child that finished last.

use crate::tree::{Children, Span, flag};

#[derive(Default)]
pub(crate) struct Walk {
    /// Spans to visit, each with the time that its parent passed to it.
    stack: Vec<(u32, i64, i64)>,
    /// For each child of the current span, the latest end up to and including it.
    latest: Vec<i64>,
}

impl Walk {
    /// Divides the root's duration among the spans, exactly.
    pub fn run(&mut self, spans: &mut [Span], children: &Children, root: u32) {
        self.stack.push((root, spans[root as usize].start, spans[root as usize].end));
        while let Some((place, from, to)) = self.stack.pop() {
            let children = &children.all[children.range(place as usize)];
            let passed =
                if children.is_empty() { 0 } else { self.pass(spans, place, children, from, to) };
            spans[place as usize].critical = to - from - passed;
        }
    }

    /// Passes parts of the time from `from` to `cursor` to the children, and returns their sum.
    fn pass(
        &mut self,
        spans: &[Span],
        parent: u32,
        mut children: &[u32],
        from: i64,
        mut cursor: i64,
    ) -> i64 {
        let mut latest = i64::MIN;
        self.latest.clear();
        self.latest.extend(children.iter().map(|&child| {
            latest = latest.max(spans[child as usize].end);
            latest
        }));

        // Both ends of a round trip go on working after they have sent their message, but nobody
        // waits for that. So the walk changes from one process to the other only with a message.
        let parent = &spans[parent as usize];
        let mut side = parent.is(flag::ROUND_TRIP).then_some(parent.part);
        let mut passed = 0;
        while cursor > from {
            while children.last().is_some_and(|&child| spans[child as usize].start > cursor) {
                children = &children[..children.len() - 1];
            }
            let Some(chosen) = self.last_to_finish(spans, children, cursor, side) else { break };
            let child = &spans[children[chosen] as usize];
            if child.end <= from {
                break;
            }
            let (start, end) = (child.start.max(from), child.end.min(cursor));
            self.stack.push((children[chosen], start, end));
            passed += end - start;
            (cursor, children) = (start, &children[..chosen]);
            side = side.map(|_| child.part);
        }
        passed
    }

    /// The child that ends last by `cursor`. One that ends right then comes before one that runs
    /// on, and among those that run on, the one that began last.
    fn last_to_finish(
        &self,
        spans: &[Span],
        children: &[u32],
        cursor: i64,
        side: Option<u16>,
    ) -> Option<usize> {
        /// How many children are searched for one that ends right at the cursor.
        const LOOKBACK: usize = 8;
        let (mut best, mut best_end) = (None, i64::MIN);
        for (index, &child) in children.iter().enumerate().rev() {
            let searched_enough = best.is_some_and(|best| best - index > LOOKBACK);
            if self.latest[index] < best_end || (best_end == cursor && searched_enough) {
                break;
            }
            let child = &spans[child as usize];
            if child.is(flag::ASYNC) || side.is_some_and(|side| side != child.end_part) {
                continue;
            }
            if child.end == cursor {
                return Some(index);
            }
            if child.start < cursor && child.end.min(cursor) > best_end {
                (best, best_end) = (Some(index), child.end.min(cursor));
            }
        }
        best
    }
}
