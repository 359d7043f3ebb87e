//! Builds a trace's tree from its records, in whatever order they came. All memory is reused.

use super::{NAME, NONE, OPEN, Span, flag, target_id, value};
use crate::catalogue::{self, Catalogue, Role};
use crate::clocks::Clocks;
use crate::critical::Walk;
use crate::messages::{Messages, Timing};
use crate::pending::Pending;
use crate::record::Kind;
use crate::streams::Streams;

/// Finds a span by its recorded id.
#[derive(Default)]
struct Index(Vec<u32>);

impl Index {
    fn reset(&mut self, records: usize) {
        self.0.clear();
        self.0.resize((records * 2).next_power_of_two().max(4), NONE);
    }

    /// The slot that holds the span, or the free one where it belongs.
    fn slot(&mut self, spans: &[Span], raw: u64) -> &mut u32 {
        let mask = self.0.len() - 1;
        let mut slot = (raw.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize & mask;
        while spans.get(self.0[slot] as usize).is_some_and(|span| span.raw != raw) {
            slot = (slot + 1) & mask;
        }
        &mut self.0[slot]
    }
}

/// Each span's children, by their start. The spans without a parent come last.
#[derive(Default)]
pub(crate) struct Children {
    pub all: Vec<u32>,
    bounds: Vec<u32>,
}

impl Children {
    pub fn range(&self, span: usize) -> std::ops::Range<usize> {
        self.bounds[span] as usize..self.bounds[span + 1] as usize
    }

    fn gather(&mut self, spans: &[Span]) {
        let group = |span: &Span| (span.parent as usize).min(spans.len());
        self.bounds.clear();
        self.bounds.resize(spans.len() + 3, 0);
        spans.iter().for_each(|span| self.bounds[group(span) + 2] += 1);
        let mut total = 0;
        for bound in &mut self.bounds {
            total += *bound;
            *bound = total;
        }
        self.all.resize(spans.len(), 0);
        for (place, span) in (0..).zip(spans) {
            let next = &mut self.bounds[group(span) + 1];
            self.all[*next as usize] = place;
            *next += 1;
        }
        for group in 0..=spans.len() {
            let range = self.range(group);
            if range.len() > 1 {
                self.all[range].sort_unstable_by(|&a, &b| {
                    let (a, b) = (&spans[a as usize], &spans[b as usize]);
                    let rest = |span: &Span| (span.end, span.stage, span.raw);
                    a.start.cmp(&b.start).then_with(|| rest(a).cmp(&rest(b)))
                });
            }
        }
    }
}

fn hexadecimal(digits: &[u8]) -> Option<u128> {
    u128::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}

/// Of two records that give one key of a span, the later one counts.
fn keep_latest(known: &mut u32, handle: u32, trace: &Pending, catalogue: &Catalogue) {
    let rank = |handle: u32| {
        let record = trace.records.get(handle as usize)?;
        Some((record.time, value(record, trace, catalogue)))
    };
    if *known == NONE || rank(handle) > rank(*known) {
        *known = handle;
    }
}

/// Where a trace enters an application. Most traces have one.
struct Root {
    place: u32,
    /// The recorded id of its parent.
    caller: Option<u64>,
    /// The record that describes its request.
    request: u32,
}

#[derive(Default)]
pub(crate) struct Builder {
    pub spans: Vec<Span>,
    /// Places in `spans`, depth first.
    pub order: Vec<u32>,
    /// Annotations and links: a place in `spans`, and one in the records.
    pub notes: Vec<(u32, u32)>,
    pub root: u32,
    /// The record that describes the request.
    pub request: u32,
    pub timing: Timing,
    /// The records themselves show that others are missing.
    pub lacking: bool,
    pub cut: bool,
    /// Work that nobody waits for is still going on.
    pub running: bool,
    pub shared: bool,
    pub high_id: Option<u64>,
    /// How many spans are flagged `OUTSIDE`.
    outside: usize,
    /// By their place.
    roots: Vec<Root>,
    index: Index,
    children: Children,
    messages: Messages,
    walk: Walk,
    stack: Vec<u32>,
}

impl Builder {
    pub fn build(
        &mut self,
        trace: &Pending,
        streams: &Streams,
        catalogue: &Catalogue,
        clocks: &mut Clocks,
    ) {
        (self.root, self.request) = (NONE, NONE);
        (self.lacking, self.cut, self.running) = (trace.truncated, false, false);
        (self.shared, self.high_id) = (false, None);
        self.timing.start(trace, streams);
        self.begin_spans(trace, catalogue);
        self.apply_records(trace, catalogue);
        self.join_roots();
        self.find_parents();
        self.lacking |= !self.messages.pair(&mut self.spans, catalogue);
        let origin = self.spans.get(self.root as usize).map(|root| root.part);
        self.timing.correct(&mut self.spans, &self.messages, origin, clocks);
        self.children.gather(&self.spans);
        self.number(catalogue);
        if self.spans.get(self.root as usize).is_some_and(|root| root.end != OPEN) {
            self.walk.run(&mut self.spans, &self.children, self.root);
        }
        let spans = &self.spans;
        if self.outside > 0 {
            self.notes.retain(|note| !spans[note.0 as usize].is(flag::OUTSIDE));
        }
        self.notes.sort_unstable_by(|a, b| {
            let rest = |record: u32| {
                let record = &trace.records[record as usize];
                (record.time, record.number, value(record, trace, catalogue))
            };
            let place = |span: u32| (span != self.root, spans[span as usize].id);
            place(a.0).cmp(&place(b.0)).then_with(|| rest(a.1).cmp(&rest(b.1)))
        });
    }

    /// Makes a span of each record that begins one, with times on its host's wall clock.
    fn begin_spans(&mut self, trace: &Pending, catalogue: &Catalogue) {
        self.spans.clear();
        self.notes.clear();
        self.roots.clear();
        self.index.reset(trace.records.len());
        for (handle, record) in (0..).zip(&trace.records).filter(|r| r.1.kind <= Kind::Next) {
            let place = self.spans.len() as u32;
            let slot = self.index.slot(&self.spans, record.span);
            self.lacking |= std::mem::replace(slot, place) != NONE;
            let start = record.time + self.timing.shift(record.part);
            let mut span = Span::new(record.span, record.number, record.part, start);
            let traits = catalogue.traits(record.number);
            if traits.asynchronous {
                span.flags = flag::ASYNC;
            }
            if matches!(traits.role, Role::Server | Role::Client) {
                self.shared = true;
                self.notes.push((place, handle));
            }
            if record.kind == Kind::Root {
                self.roots.push(Root { place, caller: None, request: NONE });
            }
            self.spans.push(span);
        }
    }

    fn apply_records(&mut self, trace: &Pending, catalogue: &Catalogue) {
        let mut begun = 0;
        for (handle, record) in (0..).zip(&trace.records) {
            let begins = record.kind <= Kind::Next;
            begun += usize::from(begins);
            if record.kind == Kind::Root {
                continue;
            }
            let place =
                *self.index.slot(&self.spans, if begins { record.other } else { record.span });
            let Some(span) = self.spans.get_mut(place as usize) else {
                self.lacking |= record.kind != Kind::Target;
                continue;
            };
            if matches!(record.kind, Kind::Next | Kind::End) {
                let end = record.time + self.timing.shift(span.part);
                span.end = span.end.min(end.max(span.start));
            }
            match (record.kind, record.number) {
                (Kind::Begin, _) => {
                    span.flags |= if span.part == record.part { 0 } else { flag::ANSWERED };
                    self.spans[begun - 1].parent = place;
                }
                (Kind::Next, _) => {
                    // The parent of an earlier span is mostly known by now.
                    let known = span.parent != NONE && !span.is(flag::FOLLOWS);
                    let (parent, flags) =
                        if known { (span.parent, 0) } else { (place, flag::FOLLOWS) };
                    self.spans[begun - 1].parent = parent;
                    self.spans[begun - 1].flags |= flags;
                }
                (Kind::End, _) => {}
                (Kind::Target, _) => span.flags |= flag::TARGET,
                (Kind::Request, _) => {
                    self.root_at(place).into_iter().for_each(|root| root.request = handle);
                }
                (Kind::Value | Kind::Text, key @ catalogue::OBJECT..=catalogue::PEER) => {
                    let known = &mut span.keys[usize::from(key - catalogue::OBJECT)];
                    keep_latest(known, handle, trace, catalogue);
                }
                (Kind::Text, key) => match catalogue.traits(key).role {
                    Role::Name => keep_latest(&mut span.keys[NAME], handle, trace, catalogue),
                    Role::TraceId => {
                        let id = hexadecimal(record.bytes(&trace.bytes));
                        self.high_id = self.high_id.max(id.map(|id| (id >> 64) as u64));
                        self.shared = true;
                    }
                    Role::Caller => {
                        let id = hexadecimal(record.bytes(&trace.bytes)).map(|id| id as u64);
                        self.root_at(place).into_iter().for_each(|root| root.caller = id);
                        self.shared = true;
                        self.notes.push((place, handle));
                    }
                    _ => self.notes.push((place, handle)),
                },
                (kind, key) => {
                    span.flags |= match (kind, key) {
                        (Kind::Mark, catalogue::CUT) => flag::CUT,
                        (Kind::Mark, catalogue::DETACHED) => flag::ASYNC,
                        (Kind::Value, catalogue::ERROR) => flag::ANSWERED,
                        _ => 0,
                    };
                    self.notes.push((place, handle));
                }
            }
        }
    }

    fn root_at(&mut self, place: u32) -> Option<&mut Root> {
        let found = self.roots.binary_search_by_key(&place, |root| root.place).ok()?;
        Some(&mut self.roots[found])
    }

    /// Hangs each root under its caller, if that is in the trace. Of the others, the one that began
    /// the trace or else the first is the trace's root, and does not wait for the rest.
    fn join_roots(&mut self) {
        for root in &self.roots {
            if let Some(caller) = root.caller {
                self.spans[root.place as usize].parent = *self.index.slot(&self.spans, caller);
            }
        }
        let spans = self.roots.iter().map(|root| (root, &self.spans[root.place as usize]));
        let first = spans
            .filter(|(_, span)| span.parent == NONE)
            .min_by_key(|(root, span)| (root.caller.is_some(), span.start, span.raw));
        let Some((first, _)) = first else { return };
        (self.root, self.request) = (first.place, first.request);
        for root in self.roots.iter().filter(|root| root.place != self.root) {
            let span = &mut self.spans[root.place as usize];
            if span.parent == NONE {
                span.parent = self.root;
                span.flags |= flag::ASYNC;
            }
        }
    }

    /// Follows each chain of siblings back to the one that names the parent.
    fn find_parents(&mut self) {
        for mut place in 0..self.spans.len() as u32 {
            while let Some(span) =
                self.spans.get_mut(place as usize).filter(|s| s.is(flag::FOLLOWS))
            {
                span.flags &= !flag::FOLLOWS;
                self.stack.push(place);
                place = std::mem::replace(&mut span.parent, NONE);
            }
            while let Some(follower) = self.stack.pop() {
                self.spans[follower as usize].parent = self.spans[place as usize].parent;
            }
        }
    }

    /// Orders and numbers the spans, and hands down what is inherited.
    fn number(&mut self, catalogue: &Catalogue) {
        self.order.clear();
        self.outside = 0;
        let ended = self.spans.get(self.root as usize).is_some_and(|root| root.end != OPEN);
        if self.root != NONE {
            self.descend(self.root, ended, catalogue);
        }
        if self.order.len() + self.outside == self.spans.len() {
            return;
        }
        // Spans whose parent was lost, and then any that damage has tied into a loop.
        self.lacking = true;
        let orphans = self.children.all[self.children.range(self.spans.len())].to_vec();
        for place in orphans.into_iter().chain(0..self.spans.len() as u32) {
            if self.spans[place as usize].id == 0 {
                self.spans[place as usize].parent = self.root;
                self.descend(place, ended, catalogue);
            }
        }
    }

    fn descend(&mut self, top: u32, ended: bool, catalogue: &Catalogue) {
        self.stack.push(top);
        while let Some(place) = self.stack.pop() {
            let parent = self.spans.get(self.spans[place as usize].parent as usize);
            let (keys, flags) = parent.map_or(([NONE; 4], 0), |parent| (parent.keys, parent.flags));
            let (from, to) = parent.map_or((i64::MIN, OPEN), |parent| (parent.start, parent.end));
            let span = &mut self.spans[place as usize];
            if span.id != 0 {
                continue;
            }
            let children = &self.children.all[self.children.range(place as usize)];
            self.stack.extend(children.iter().rev());
            // The kernel times a thread, which may still wait when another has ended its span.
            let traits = catalogue.traits(span.stage);
            if flags & flag::OUTSIDE != 0
                || (traits.in_kernel && span.end != OPEN && !span.clip(from, to))
            {
                span.id = NONE;
                span.flags |= flag::OUTSIDE | flag::ASYNC;
                self.outside += 1;
                continue;
            }
            self.order.push(place);
            span.id =
                if span.is(flag::TARGET) { target_id(span.raw) } else { self.order.len() as u32 };
            span.flags |= flags & flag::ASYNC;
            for (own, inherited) in span.keys.iter_mut().zip(keys).take(2) {
                *own = if *own == NONE { inherited } else { *own };
            }
            let waited_for = !span.is(flag::ASYNC);
            span.critical = if waited_for && !ended { -1 } else { 0 };
            self.cut |= span.is(flag::CUT);
            let unanswered = traits.role == Role::Call && !span.is(flag::ANSWERED | flag::CUT);
            if span.end == OPEN || unanswered {
                *(if waited_for { &mut self.lacking } else { &mut self.running }) = true;
            }
        }
    }
}
