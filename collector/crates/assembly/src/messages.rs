//! The messages in a trace: their network spans, and what they say about the hosts' clocks.

use crate::catalogue::{Catalogue, Role};
use crate::clocks::{Bounds, Clocks};
use crate::pending::Pending;
use crate::streams::Streams;
use crate::tree::{OPEN, Span, flag};

/// A message leaving or arriving. The order of the fields is the order of pairing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Passage {
    round_trip: u32,
    reply: bool,
    arrives: bool,
    time: i64,
    raw: u64,
    stage: u16,
    part: u16,
}

#[derive(Default)]
pub(crate) struct Messages {
    passages: Vec<Passage>,
    /// The place of the first network span. All later ones are network spans too.
    first: usize,
    /// The request's network span of each round trip with one request and one reply, which is next.
    exchanges: Vec<usize>,
}

impl Messages {
    /// Adds a network span for each message. Returns whether none is missing a side.
    pub fn pair(&mut self, spans: &mut Vec<Span>, catalogue: &Catalogue) -> bool {
        self.passages.clear();
        self.exchanges.clear();
        self.first = spans.len();
        for span in spans.iter() {
            let role = catalogue.traits(span.stage).role;
            let arrives = role == Role::Receive;
            if (arrives || (role == Role::Send && span.end != OPEN))
                && let Some(parent) = spans.get(span.parent as usize)
            {
                self.passages.push(Passage {
                    round_trip: span.parent,
                    reply: arrives == (span.part == parent.part),
                    arrives,
                    time: if arrives { span.start } else { span.end },
                    raw: span.raw,
                    stage: span.stage,
                    part: span.part,
                });
            }
        }
        self.passages.sort_unstable();

        let mut whole = true;
        for trip in self.passages.chunk_by(|a, b| a.round_trip == b.round_trip) {
            let (parent, first) = (trip[0].round_trip as usize, spans.len());
            let mut ways = 0;
            for way in trip.chunk_by(|a, b| a.reply == b.reply) {
                let (sent, received) =
                    way.split_at(way.partition_point(|passage| !passage.arrives));
                let into_stock = !way[0].reply && spans[parent].is(flag::CUT);
                whole &=
                    sent.len() == received.len() || (into_stock && sent.len() > received.len());
                ways += usize::from(!sent.is_empty() && !received.is_empty());
                pair_up(sent, received, |send, receive| {
                    let mut span = Span::new(
                        send.raw,
                        catalogue.network_after(send.stage),
                        send.part,
                        send.time,
                    );
                    (span.end, span.end_part) = (receive.time, receive.part);
                    (span.parent, span.flags) = (send.round_trip, flag::NETWORK);
                    spans.push(span);
                });
            }
            if ways == 2 {
                spans[parent].flags |= flag::ROUND_TRIP;
                if trip.len() == 4 && spans[first].end_part == spans[first + 1].part {
                    self.exchanges.push(first);
                }
            }
        }
        whole
    }
}

/// Pairs in order. Where more were sent than received, each arrival takes the last one before it.
fn pair_up(mut sent: &[Passage], received: &[Passage], mut pair: impl FnMut(&Passage, &Passage)) {
    for (done, receive) in received.iter().enumerate() {
        while sent.len() > received.len() - done && sent[1].time <= receive.time {
            sent = &sent[1..];
        }
        if let Some(send) = sent.split_off_first() {
            pair(send, receive);
        }
    }
}

/// One boot of one host. All its times in a trace move together, so its intervals never change.
struct Place {
    host: u32,
    boot: u64,
    to_wall: i64,
    /// How far its wall clock is ahead of the corrected clock.
    offset: Option<i64>,
}

/// Turns the host times of one trace into corrected times.
#[derive(Default)]
pub(crate) struct Timing {
    places: Vec<Place>,
    /// For each part: its place, and what is added to its times.
    parts: Vec<(usize, i64)>,
    /// How far the second place is ahead of the first.
    estimates: Vec<(usize, usize, i64)>,
}

impl Timing {
    pub fn shift(&self, part: u16) -> i64 {
        self.parts[usize::from(part)].1
    }

    fn place(&self, part: u16) -> usize {
        self.parts[usize::from(part)].0
    }

    /// Starts with each host's own wall clock.
    pub fn start(&mut self, trace: &Pending, streams: &Streams) {
        self.places.clear();
        self.parts.clear();
        for part in &trace.parts {
            let stream = streams.get(part.stream);
            let (host, boot) = (stream.host_number, stream.boot);
            let known =
                self.places.iter().position(|place| (place.host, place.boot) == (host, boot));
            let place = known.unwrap_or_else(|| {
                self.places.push(Place { host, boot, to_wall: part.to_wall, offset: None });
                self.places.len() - 1
            });
            self.places[place].to_wall = self.places[place].to_wall.min(part.to_wall);
            self.parts.push((place, 0));
        }
        self.parts.iter_mut().for_each(|(place, shift)| *shift = self.places[*place].to_wall);
    }

    /// Moves the spans to the corrected clock. `origin` is the root's part.
    pub fn correct(
        &mut self,
        spans: &mut [Span],
        messages: &Messages,
        origin: Option<u16>,
        clocks: &mut Clocks,
    ) {
        self.observe(spans, messages, clocks);
        let origin = origin.map(|part| self.place(part));
        for place in origin.into_iter().chain(0..self.places.len()) {
            if self.places[place].offset.is_none() {
                self.places[place].offset = Some(clocks.offset(self.places[place].host));
                self.spread();
            }
        }
        self.keep_causality(&spans[messages.first..], origin);

        if self.places.iter().any(|place| place.offset != Some(0)) {
            for span in spans.iter_mut() {
                span.start -= self.offset(span.part);
                if span.end != OPEN {
                    span.end -= self.offset(span.end_part);
                }
            }
            for (place, shift) in &mut self.parts {
                *shift -= self.places[*place].offset.unwrap_or(0);
            }
        }
        for network in &mut spans[messages.first..] {
            network.end = network.end.max(network.start);
        }
    }

    fn offset(&self, part: u16) -> i64 {
        self.places[self.place(part)].offset.unwrap_or(0)
    }

    fn observe(&mut self, spans: &[Span], messages: &Messages, clocks: &mut Clocks) {
        self.estimates.clear();
        for &exchange in &messages.exchanges {
            let (request, reply) = (&spans[exchange], &spans[exchange + 1]);
            let (from, to) = (self.place(request.part), self.place(request.end_part));
            let (from_host, to_host) = (self.places[from].host, self.places[to].host);
            let bounds = Bounds { low: reply.start - reply.end, high: request.end - request.start };
            if from_host != to_host && bounds.low <= bounds.high {
                let estimate = clocks.observe(from_host, to_host, request.start, bounds);
                self.estimates.push((from, to, estimate));
            }
        }
    }

    /// Gives an offset to each place that exchanged messages with one that has an offset.
    fn spread(&mut self) {
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for &(from, to, estimate) in &self.estimates {
                match (self.places[from].offset, self.places[to].offset) {
                    (Some(known), None) => self.places[to].offset = Some(known + estimate),
                    (None, Some(known)) => self.places[from].offset = Some(known - estimate),
                    _ => continue,
                }
                changed = true;
            }
        }
    }

    /// Where estimates that are each possible contradict one another, moves receivers later until
    /// no message arrives before it is sent. The root's host stays where it was.
    fn keep_causality(&mut self, networks: &[Span], origin: Option<usize>) {
        let offset_of_origin = |this: &Self| origin.and_then(|place| this.places[place].offset);
        let before = offset_of_origin(self);
        for _ in 0..self.places.len().min(16) {
            let mut changed = false;
            for network in networks {
                let limit = self.offset(network.part) + (network.end - network.start);
                let receiver = self.place(network.end_part);
                if self.offset(network.end_part) > limit && receiver != self.place(network.part) {
                    (self.places[receiver].offset, changed) = (Some(limit), true);
                }
            }
            if !changed {
                break;
            }
        }
        let moved = before.zip(offset_of_origin(self)).map_or(0, |(before, after)| after - before);
        self.places.iter_mut().filter_map(|place| place.offset.as_mut()).for_each(|o| *o -= moved);
    }
}
