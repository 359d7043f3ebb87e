//! Processes that record as libblkkin does, on clocks that the test chooses.

use blkkin_assembly::catalogue::{self, Catalogue};
use blkkin_batch::{Batch, Word};
use fastrand::Rng;

pub const MS: i64 = 1_000_000;
/// The true time at which every simulation starts: two seconds before a full hour.
pub const EPOCH: i64 = 1_800_000_000 * 1000 * MS - 2000 * MS;
const HEARTBEAT: i64 = 100 * MS;
const THREADS: usize = 3;
const RECORDS_PER_BATCH: usize = 150;

// These stages are in no catalogue: their names travel in the recording.
pub const REQUEST: u16 = 2000;
pub const TRIP: u16 = 2001;
pub const WORK: u16 = 2002;
pub const AFTER: u16 = 2003;
const NAMES: &str = "2000 request group app;2001 trip group app;2002 work work app;\
    2003 after work app;2010 app.server group app;\
    2011 app.client group app;2012 name key app;2013 tag key app;2014 trace_id key app;\
    2015 caller key app;2016 log key app;";

pub fn app(name: &str) -> u16 {
    let line = NAMES.split(';').find(|line| line.split(' ').nth(1) == Some(name));
    line.unwrap()[..4].parse().unwrap()
}

#[derive(Clone, Copy)]
pub struct Span {
    pub trace: u64,
    pub process: usize,
    number: usize,
}

#[derive(Clone, Copy)]
enum What {
    Root,
    Begin(Span),
    Next(Span),
    End,
    Mark,
    Value(i64),
    Object(u64),
    Text(&'static str),
    /// The span's id, as text.
    Id(Span),
    Link(Span),
    Request(u64),
}

#[derive(Clone, Copy)]
struct Event {
    time: i64,
    span: Span,
    number: u16,
    what: What,
}

pub struct Process {
    pub host: String,
    pub service: String,
    /// How far its wall clock is ahead.
    pub skew: i64,
    threads: [Vec<Event>; THREADS],
}

/// An encoded batch, and the time at which it was sent.
#[derive(Clone)]
pub struct Sent {
    pub time: i64,
    pub process: usize,
    pub bytes: Vec<u8>,
}

impl Sent {
    pub fn batch(&self) -> Batch<'_> {
        Batch::decode(&self.bytes).unwrap().0
    }
}

/// Process 0 is QEMU on `client`. Process n is osd.n on node n, up to 3.
pub struct Simulation {
    pub random: Rng,
    pub processes: Vec<Process>,
    /// Added to each message to or from that process.
    pub delay: Option<(usize, i64)>,
    send: u16,
    receive: u16,
    spans: usize,
}

pub fn stage(name: &str) -> u16 {
    Catalogue::default().number(name).unwrap()
}

impl Simulation {
    pub fn new(seed: u64) -> Self {
        let process = |number| {
            let (host, service) = match number {
                0 => ("client".into(), "qemu".into()),
                _ => (format!("node{number}"), format!("osd.{number}")),
            };
            Process { host, service, skew: 0, threads: Default::default() }
        };
        Self {
            random: Rng::with_seed(seed),
            processes: (0..4).map(process).collect(),
            delay: None,
            send: stage("msgr.frame"),
            receive: stage("msgr.receive"),
            spans: 0,
        }
    }

    pub fn add_process(&mut self, host: &str, service: &str) {
        let (host, service) = (host.into(), service.into());
        self.processes.push(Process { host, service, skew: 0, threads: Default::default() });
    }

    fn record(&mut self, span: Span, time: i64, number: u16, what: What) -> Span {
        let thread = (time as u64 / 100_000).wrapping_add(span.trace) as usize % THREADS;
        self.processes[span.process].threads[thread].push(Event { time, span, number, what });
        span
    }

    fn span(&mut self, trace: u64, process: usize) -> Span {
        self.spans += 1;
        Span { trace, process, number: self.spans - 1 }
    }

    pub fn root(&mut self, stage: u16, time: i64) -> Span {
        let trace = self.random.u64(1..);
        let root = self.span(trace, 0);
        self.record(root, time, stage, What::Root)
    }

    pub fn request(&mut self, time: i64, weight: u64) -> Span {
        let root = self.root(REQUEST, time);
        self.record(root, time, 2, What::Request(weight))
    }

    /// A request that comes with its trace id.
    pub fn enter(&mut self, trace: u64, process: usize, stage: u16, time: i64) -> Span {
        let root = self.span(trace, process);
        self.record(root, time, stage, What::Root);
        self.record(root, time, 0, What::Request(1))
    }

    pub fn caller(&mut self, root: Span, caller: Span, time: i64) {
        self.record(root, time, app("caller"), What::Id(caller));
    }

    pub fn text(&mut self, span: Span, key: u16, text: &'static str, time: i64) {
        self.record(span, time, key, What::Text(text));
    }

    pub fn begin(&mut self, parent: Span, process: usize, stage: u16, time: i64) -> Span {
        let span = self.span(parent.trace, process);
        self.record(span, time, stage, What::Begin(parent))
    }

    pub fn next(&mut self, previous: Span, stage: u16, time: i64) -> Span {
        let span = self.span(previous.trace, previous.process);
        self.record(span, time, stage, What::Next(previous))
    }

    pub fn end(&mut self, span: Span, time: i64) -> Span {
        self.record(span, time, 0, What::End)
    }

    pub fn child(&mut self, parent: Span, process: usize, stage: u16, from: i64, to: i64) -> Span {
        let span = self.begin(parent, process, stage, from);
        self.end(span, to)
    }

    pub fn mark(&mut self, span: Span, mark: u16, time: i64) {
        self.record(span, time, mark, What::Mark);
    }

    pub fn value(&mut self, span: Span, key: u16, value: i64, time: i64) {
        self.record(span, time, key, What::Value(value));
    }

    pub fn object(&mut self, span: Span, object: u64, time: i64) {
        self.record(span, time, catalogue::OBJECT, What::Object(object));
    }

    pub fn link(&mut self, span: Span, to: Span, time: i64) {
        self.record(span, time, 0, What::Link(to));
    }

    pub fn send(&mut self, trip: Span, process: usize, from: i64, to: i64) {
        self.child(trip, process, self.send, from, to);
    }

    pub fn receive(&mut self, trip: Span, process: usize, from: i64, to: i64) {
        self.child(trip, process, self.receive, from, to);
    }

    fn later(&mut self, time: i64) -> i64 {
        time + self.random.i64(2_000..40_000)
    }

    fn message(&mut self, trip: Span, from: usize, to: usize, time: i64) -> i64 {
        let sent = self.later(time);
        let delay =
            self.delay.filter(|delay| [from, to].contains(&delay.0)).map_or(0, |delay| delay.1);
        let arrived = self.later(sent) + self.random.i64(10_000..300_000) + delay;
        let received = self.later(arrived);
        self.send(trip, from, time, sent);
        self.receive(trip, to, arrived, received);
        received
    }

    /// A round trip to `to`, which makes its own to each of `replicas`. Returns its end.
    fn round_trip(&mut self, parent: Span, to: usize, replicas: &[usize], mut time: i64) -> i64 {
        let trip = self.begin(parent, parent.process, TRIP, time);
        self.value(trip, catalogue::PEER, to as i64 * 256 + 4, time);
        time = self.message(trip, parent.process, to, time);
        let op = self.begin(trip, to, WORK, time);
        self.value(op, catalogue::PG, 2 << 40 | (parent.trace % 32) as i64, time);
        self.value(op, 6, 4096, time);
        let mut step = self.begin(op, to, WORK, time);
        for _ in 0..8 {
            time = self.later(time);
            step = self.next(step, WORK, time);
        }
        let ends: Vec<i64> =
            replicas.iter().map(|&replica| self.round_trip(op, replica, &[], time)).collect();
        time = self.later(time);
        self.end(step, time);
        time = ends.into_iter().fold(time, i64::max);
        let outlives = time + self.random.i64(..=500_000).max(0);
        self.end(op, outlives);
        time = self.message(trip, to, parent.process, time);
        self.end(trip, time);
        time
    }

    /// A replicated write. Returns its root and its end.
    pub fn write(&mut self, time: i64, weight: u64) -> (Span, i64) {
        let root = self.request(time, weight);
        self.object(root, root.trace % 100, time);
        let mut osds = [1, 2, 3];
        self.random.shuffle(&mut osds);
        let end = self.round_trip(root, osds[0], &osds[1..], time + 1000) + 1000;
        (self.end(root, end), end)
    }

    /// Writes at random times in the first `duration`.
    pub fn writes(&mut self, count: usize, duration: i64) -> Vec<(Span, i64)> {
        let times: Vec<i64> = (0..count).map(|_| self.random.i64(1..duration)).collect();
        times.into_iter().map(|time| self.write(time, 1)).collect()
    }

    /// What the processes have sent by `until`, in the order of time.
    pub fn batches(&mut self, until: i64) -> Vec<Sent> {
        let mut ids = vec![0; self.spans];
        let mut first_ids = Vec::new();
        for thread in self.processes.iter_mut().flat_map(|process| &mut process.threads) {
            thread.sort_by_key(|event| event.time);
            first_ids.push((first_ids.len() as u64 + 1).wrapping_mul(0x1234_5678_9abc_def1));
            let begins = thread.iter().filter(|event| begins(event));
            begins
                .zip(*first_ids.last().unwrap()..)
                .for_each(|(event, id)| ids[event.span.number] = id);
        }
        let mut sent = Vec::new();
        for (number, process) in self.processes.iter().enumerate() {
            let host = self.processes.iter().position(|other| other.host == process.host);
            let uptime = (host.unwrap() as i64 + 1) * 777_000 * MS;
            let mut buffers = Vec::new();
            for (thread, mut next_span) in
                process.threads.iter().zip(first_ids[number * THREADS..].iter().copied())
            {
                for period in thread.chunk_by(|a, b| a.time / HEARTBEAT == b.time / HEARTBEAT) {
                    for events in period.chunks(RECORDS_PER_BATCH) {
                        let last = events[events.len() - 1].time;
                        let full = events.len() == RECORDS_PER_BATCH;
                        let time = if full { last } else { (last / HEARTBEAT + 1) * HEARTBEAT - 1 };
                        buffers.push((time, 0, next_span, encode(events, &ids, &mut next_span)));
                    }
                }
            }
            buffers.extend(
                (0..=until / HEARTBEAT)
                    .map(|beat| (beat * HEARTBEAT, Batch::HEARTBEAT, 0, Vec::new())),
            );
            buffers.retain(|buffer| buffer.0 <= until);
            buffers.sort_by_key(|buffer| buffer.0);
            for (sequence, (time, flags, first_span, words)) in (0..).zip(buffers) {
                let batch = Batch {
                    format: 1,
                    flags,
                    stream: number as u64 + 1,
                    sequence,
                    host: process.host.as_str().into(),
                    service: process.service.as_str().into(),
                    anchor_tick: time as u64,
                    anchor_ns: (time + uptime) as u64,
                    anchor_wall_ns: (EPOCH + time + process.skew) as u64,
                    tick_scale: 1 << 32,
                    flushed_tick: time as u64,
                    first_span,
                    names: if sequence == 0 { NAMES } else { "" }.into(),
                    words: &words,
                    ..Batch::default()
                };
                let mut bytes = Vec::new();
                batch.encode(&mut bytes).unwrap();
                sent.push(Sent { time, process: number, bytes });
            }
        }
        sent.sort_by_key(|sent| sent.time);
        sent
    }
}

fn begins(event: &Event) -> bool {
    matches!(event.what, What::Root | What::Begin(_) | What::Next(_))
}

fn text(text: &str) -> Vec<u64> {
    let word = |chunk: &[u8]| chunk.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
    text.as_bytes().chunks(8).map(word).collect()
}

fn encode(events: &[Event], ids: &[u64], next_span: &mut u64) -> Vec<Word> {
    const VOLUME: &str = "vm\0disk0\0rbd/volume";
    let (mut words, mut trace, mut tick) = (Vec::new(), 0, -1);
    for event in events {
        let id = |span: Span| ids[span.number];
        let step = (event.time - tick) as u32 as usize;
        let object = |number| format!("rbd_data.1234.{number:016x}");
        let (code, span, mut payload, own) = match event.what {
            What::Root => (1, next_span.wrapping_sub(1), step, vec![]),
            What::Begin(parent) => (2, id(parent), step, vec![]),
            What::Next(previous) => (3, id(previous), step, vec![]),
            What::End => (4, id(event.span), step, vec![]),
            What::Mark => (5, id(event.span), step, vec![]),
            What::Value(value @ 0..=0xffff_ffff) => (6, id(event.span), value as usize, vec![]),
            What::Value(value) => (7, id(event.span), 0, vec![value as u64]),
            What::Object(number) => {
                (8, id(event.span), object(number).len(), text(&object(number)))
            }
            What::Text(own) => (8, id(event.span), own.len(), text(own)),
            What::Id(span) => (8, id(event.span), 16, text(&format!("{:016x}", id(span)))),
            What::Link(to) => (9, id(event.span), 0, vec![to.trace, id(to)]),
            What::Request(weight) => {
                (10, id(event.span), VOLUME.len(), [vec![0, 4096, weight], text(VOLUME)].concat())
            }
        };
        if tick < 0 || (code > 5 && tick != event.time) {
            words.extend([1 << 16, event.time as u64]);
            payload = if code > 5 { payload } else { 0 };
        }
        tick = event.time;
        let back = u16::try_from(next_span.wrapping_sub(span)).unwrap_or(0);
        let new_trace = std::mem::replace(&mut trace, event.span.trace) != event.span.trace;
        words.push(
            code | u64::from(new_trace) << 4
                | u64::from(event.number) << 5
                | u64::from(back) << 16
                | (payload as u64) << 32,
        );
        words.extend(
            new_trace.then_some(trace).into_iter().chain((back == 0).then_some(span)).chain(own),
        );
        *next_span += u64::from(begins(event));
    }
    words.into_iter().map(u64::to_le_bytes).collect()
}
