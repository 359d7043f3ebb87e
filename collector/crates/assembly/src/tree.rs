//! An assembled trace.

use std::borrow::Cow;

use crate::catalogue::{self, Catalogue, Format, Role};
use crate::pending::Pending;
use crate::record::{self, Kind, Record, Request, Value};
use crate::streams::{Stream, Streams};

mod builder;

pub(crate) use builder::{Builder, Children};

pub(crate) const NONE: u32 = u32::MAX;
/// The end of a span that has not ended.
pub(crate) const OPEN: i64 = i64::MAX;
/// The annotation that says `server` or `client`, whatever name the application gave the span.
pub const SIDE: &str = "span.kind";
/// The place of a span's own name among its keys.
const NAME: usize = 3;

pub(crate) mod flag {
    /// Nobody waits for it.
    pub const ASYNC: u8 = 1;
    pub const CUT: u8 = 1 << 1;
    pub const TARGET: u8 = 1 << 2;
    /// Its parent is not known, but is that of the span in `parent`.
    pub const FOLLOWS: u8 = 1 << 3;
    pub const NETWORK: u8 = 1 << 4;
    /// Among its children, messages lead to another process and back.
    pub const ROUND_TRIP: u8 = 1 << 5;
    /// A child ran in another process, or an error says why none did.
    pub const ANSWERED: u8 = 1 << 6;
    /// None of it lies within its parent, so the tree leaves it out.
    pub const OUTSIDE: u8 = 1 << 7;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Complete,
    Cut,
    InFlight,
    Incomplete,
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            Self::Complete => "complete",
            Self::Cut => "cut",
            Self::InFlight => "in_flight",
            Self::Incomplete => "incomplete",
        }
    }

    /// Whether all its records are there.
    pub fn is_whole(self) -> bool {
        matches!(self, Self::Complete | Self::Cut)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub start: i64,
    pub(crate) end: i64,
    /// Negative if it is not known.
    pub(crate) critical: i64,
    /// The recorded id.
    pub(crate) raw: u64,
    /// See `Tree::span_id`.
    pub(crate) id: u32,
    /// A place among the trace's spans.
    pub(crate) parent: u32,
    /// The records that give its object, PG, peer and name.
    pub(crate) keys: [u32; 4],
    pub stage: u16,
    /// The process that it ran in, as a place in `Tree::processes`.
    pub part: u16,
    /// The process that it ends in, which differs for a network span.
    pub(crate) end_part: u16,
    pub(crate) flags: u8,
}

impl Span {
    pub(crate) fn new(raw: u64, stage: u16, part: u16, start: i64) -> Self {
        let (end, critical, parent, keys) = (OPEN, 0, NONE, [NONE; 4]);
        Self {
            start,
            end,
            critical,
            raw,
            id: 0,
            parent,
            keys,
            stage,
            part,
            end_part: part,
            flags: 0,
        }
    }

    pub(crate) fn is(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    /// Keeps only the part from `from` to `to`. Returns whether any is left.
    fn clip(&mut self, from: i64, to: i64) -> bool {
        self.start = self.start.max(from).min(to);
        self.end = self.end.max(from).min(to);
        self.start < self.end
    }

    pub fn duration(&self) -> Option<i64> {
        (self.end != OPEN).then(|| self.end - self.start)
    }

    pub fn critical(&self) -> Option<i64> {
        (self.critical >= 0).then_some(self.critical)
    }

    /// For a network span, the receiving process.
    pub fn receiver(&self) -> Option<u16> {
        self.is(flag::NETWORK).then_some(self.end_part)
    }

    /// Whether its process, receiver, keys and own name are those of `other`.
    #[inline]
    pub fn has_place_of(&self, other: &Span) -> bool {
        (self.part, self.receiver(), self.keys) == (other.part, other.receiver(), other.keys)
    }

    /// Handles for `Tree::value` of its object, PG and peer. Equal handles mean equal values.
    pub fn keys(&self) -> [Option<u32>; 3] {
        std::array::from_fn(|key| self.handle(key))
    }

    /// A handle of the name that the application gave it.
    pub fn name(&self) -> Option<u32> {
        self.handle(NAME)
    }

    fn handle(&self, key: usize) -> Option<u32> {
        Some(self.keys[key]).filter(|&record| record != NONE)
    }
}

/// The id of a span that another trace links to. Both traces can tell it without the other.
pub(crate) fn target_id(raw: u64) -> u32 {
    1 << 30 | (raw.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 34) as u32
}

#[derive(Clone, Copy, Debug)]
pub struct Annotation<'a> {
    pub span_id: u64,
    pub time: i64,
    pub key: u16,
    /// Replaces the key's name.
    pub name: Option<&'a [u8]>,
    /// None for a mark.
    pub value: Option<Value<'a>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Link {
    pub span_id: u64,
    pub to_trace: u64,
    pub to_span_id: u32,
}

/// Times are on the corrected clock.
pub struct Tree<'a> {
    pub id: u64,
    pub state: State,
    pub catalogue: &'a Catalogue,
    pub(crate) built: &'a Builder,
    pub(crate) pending: &'a Pending,
    pub(crate) streams: &'a Streams,
}

pub(crate) fn value<'a>(
    record: &Record,
    pending: &'a Pending,
    catalogue: &Catalogue,
) -> Option<Value<'a>> {
    match (record.kind, catalogue.traits(record.number).format) {
        (Kind::Value, Format::Entity) => Some(Value::Entity(record.other as i64)),
        (Kind::Value, Format::Pg) => Some(Value::Pg(record.other as i64)),
        (Kind::Value, _) => Some(Value::Integer(record.other as i64)),
        (Kind::Text | Kind::Link, _) => Some(Value::Text(record.bytes(&pending.bytes))),
        _ => None,
    }
}

impl<'a> Tree<'a> {
    /// Depth first, with siblings by their start.
    pub fn spans(&self) -> impl ExactSizeIterator<Item = &'a Span> + Clone + use<'a> {
        let spans = &self.built.spans;
        self.built.order.iter().map(|&place| &spans[place as usize])
    }

    /// None if its record is missing.
    pub fn root(&self) -> Option<&'a Span> {
        self.built.spans.get(self.built.root as usize)
    }

    /// The root's start, or else that of the first span.
    pub fn start(&self) -> i64 {
        self.spans().next().map_or(0, |span| span.start)
    }

    /// Whether other tracers may have spans of it.
    pub fn is_shared(&self) -> bool {
        self.built.shared
    }

    /// Whether it was finished and kept before, with fewer records.
    pub fn is_repeat(&self) -> bool {
        self.pending.repeated
    }

    /// The high half of an id that came from outside.
    pub fn high_id(&self) -> Option<u64> {
        self.built.high_id
    }

    /// Small numbers compress best. But other tracers know the spans of a shared trace by their
    /// recorded ids, which also stay the same when more parts join.
    #[inline]
    pub fn span_id(&self, span: &Span) -> u64 {
        if !self.built.shared || span.is(flag::TARGET) {
            return span.id.into();
        }
        // A network span has the recorded id of its send.
        (span.raw ^ u64::from(span.is(flag::NETWORK)) << 62) & i64::MAX as u64
    }

    pub fn stage_name(&self, span: &Span) -> Cow<'a, str> {
        match span.name().and_then(|handle| self.value(handle)) {
            Some(Value::Text(name)) => String::from_utf8_lossy(name),
            _ => self.catalogue.entry(span.stage).name.as_str().into(),
        }
    }

    pub fn key_name(&self, note: &Annotation<'a>) -> Cow<'a, str> {
        let known = || self.catalogue.entry(note.key).name.as_str().into();
        note.name.map_or_else(known, String::from_utf8_lossy)
    }

    pub fn parent(&self, span: &Span) -> Option<&'a Span> {
        self.built.spans.get(span.parent as usize)
    }

    pub fn processes(&self) -> impl Iterator<Item = &'a Stream> + use<'a> {
        let streams = self.streams;
        self.pending.parts.iter().map(|part| streams.get(part.stream))
    }

    pub fn process(&self, part: u16) -> &'a Stream {
        self.streams.get(self.pending.parts[usize::from(part)].stream)
    }

    pub fn value(&self, handle: u32) -> Option<Value<'a>> {
        value(&self.pending.records[handle as usize], self.pending, self.catalogue)
    }

    pub fn request(&self) -> Option<Request<'a>> {
        let record = self.pending.records.get(self.built.request as usize)?;
        Some(Request::new(record.number, record.bytes(&self.pending.bytes)))
    }

    /// How many requests it stands for. That is not known without its root.
    pub fn weight(&self) -> Option<u64> {
        self.root().map(|_| self.request().map_or(1, |request| request.weight))
    }

    pub fn is_background(&self) -> bool {
        self.root().is_some_and(|root| self.catalogue.traits(root.stage).background)
            && self.built.request == NONE
    }

    fn notes(&self) -> impl Iterator<Item = (&'a Span, u32, &'a Record)> + use<'a> {
        let (spans, records) = (&self.built.spans, &self.pending.records);
        let notes = self.built.notes.iter();
        notes.map(|&(span, record)| (&spans[span as usize], record, &records[record as usize]))
    }

    /// By span and time.
    pub fn annotations(&self) -> impl Iterator<Item = Annotation<'a>> {
        self.notes().filter(|note| note.2.kind != Kind::Link).map(|(span, handle, record)| {
            let (name, value) =
                match (self.catalogue.traits(record.number).role, self.value(handle)) {
                    (Role::Server, _) => (Some(SIDE.as_bytes()), Some(Value::Text(b"server"))),
                    (Role::Client, _) => (Some(SIDE.as_bytes()), Some(Value::Text(b"client"))),
                    (Role::Tag, Some(Value::Text(text))) => {
                        let mut halves = text.splitn(2, |&byte| byte == b'=');
                        (halves.next(), halves.next().map(Value::Text))
                    }
                    (_, value) => (None, value),
                };
            Annotation {
                span_id: self.span_id(span),
                time: record.time + self.built.timing.shift(record.part),
                key: record.number,
                name,
                value,
            }
        })
    }

    pub fn links(&self) -> impl Iterator<Item = Link> {
        self.notes().filter(|note| note.2.kind == Kind::Link).map(|(span, _, link)| {
            let [to_trace, to_span] =
                [0, 1].map(|i| record::word(link.bytes(&self.pending.bytes), i));
            Link { span_id: self.span_id(span), to_trace, to_span_id: target_id(to_span) }
        })
    }

    fn on_root(&self, key: u16) -> Option<Annotation<'a>> {
        let root = self.span_id(self.root()?);
        self.annotations().take_while(|note| note.span_id == root).find(|note| note.key == key)
    }

    pub fn root_has(&self, key: u16) -> bool {
        self.on_root(key).is_some()
    }

    /// 0 or an errno, once the root has ended.
    pub fn error(&self) -> Option<i64> {
        self.root()?.duration()?;
        match self.on_root(catalogue::ERROR).and_then(|note| note.value) {
            Some(Value::Integer(error)) => Some(error),
            _ => Some(0),
        }
    }

    /// The first program that the request went into and that does not record.
    pub fn cut_at(&self) -> Option<String> {
        let span = (self.state == State::Cut).then(|| self.spans())?.find(|s| s.is(flag::CUT))?;
        Some(match span.keys()[2].and_then(|peer| self.value(peer)) {
            Some(peer) => peer.to_string(),
            None => format!("the program below {}", self.stage_name(span)),
        })
    }

    /// A request of weight 0 is stored only if it was slow, failed or stuck. Work that nobody waits
    /// for is not stored without its request, which may belong to an earlier recording.
    pub fn is_kept(&self) -> bool {
        use catalogue::{ERROR, SLOW, STUCK, UNSAMPLED};
        (self.root().is_some() || self.spans().any(|span| !span.is(flag::ASYNC)))
            && (self.weight() != Some(0)
                || self.state == State::InFlight
                || [SLOW, ERROR, STUCK, UNSAMPLED].into_iter().any(|key| self.root_has(key)))
    }
}
