//! Traces and counters as rows of the store's tables.

use std::collections::BTreeMap;
use std::io::Write;

use blkkin_assembly::catalogue::{self, NUMBERS};
use blkkin_assembly::{Counters, HostClock, Loss, State, Stream, Tree, Value};

use crate::column::{Dictionary, NULL};
use crate::file::GROUP_ROWS;
use crate::table::{self, Table};

pub(crate) const HOUR_NS: i64 = 3600 * 1_000_000_000;
const PROCESSES: usize = 1024;

fn value_code(column: &mut Dictionary, value: Option<Value>, buffer: &mut Vec<u8>) -> u32 {
    value.map_or(NULL, |value| {
        if let Value::Text(text) = value
            && str::from_utf8(text).is_ok()
        {
            return column.text_code(text);
        }
        buffer.clear();
        _ = write!(buffer, "{value}");
        column.text_code(buffer)
    })
}

/// The codes that one pair of span and annotation tables has given out.
#[derive(Default)]
struct Codes {
    /// By number: a stage's layer, name and kind, and an annotation's key.
    stages: Vec<Option<[u32; 3]>>,
    keys: Vec<Option<u32>>,
    /// A cache by stream id: the stream, and its host and service, as itself and as a peer.
    processes: Vec<Option<(u64, [u32; 4])>>,
    /// By the current trace's handle: an object, PG or peer.
    values: Vec<(u32, u32)>,
    buffer: Vec<u8>,
}

impl Codes {
    fn add_spans(&mut self, table: &mut Table, tree: &Tree) {
        let (
            [id, parent, start, duration, critical],
            [key, host, service, layer, stage, kind, object, pg, peer, peer_host],
        ) = table.split();
        key.push_key(tree.id, tree.spans().len());
        self.stages.resize(NUMBERS, None);
        self.processes.resize(PROCESSES, None);
        self.values.clear();

        // Neighbours mostly ran in the same place, so its columns are written a run at a time.
        let mut spans = tree.spans().peekable();
        while let Some(&first) = spans.peek() {
            let mut rows = 0;
            let name =
                first.name().map(|name| value_code(stage, tree.value(name), &mut self.buffer));
            while let Some(span) = spans.next_if(|span| span.has_place_of(first)) {
                rows += 1;
                id.push(Some(tree.span_id(span) as i64));
                parent.push(tree.parent(span).map(|parent| tree.span_id(parent) as i64));
                start.push(Some(span.start));
                duration.push(span.duration());
                critical.push(span.critical());
                let codes = self.stages[usize::from(span.stage)].get_or_insert_with(|| {
                    let entry = tree.catalogue.entry(span.stage);
                    [(&mut *layer, &entry.layer), (stage, &entry.name), (kind, &entry.kind)]
                        .map(|(column, text)| column.text_code(text.as_bytes()))
                });
                layer.repeat(codes[0], 1);
                stage.repeat(name.unwrap_or(codes[1]), 1);
                kind.repeat(codes[2], 1);
            }

            let mut process = |part: u16| {
                let stream = tree.process(part);
                let known = &mut self.processes[stream.id as usize % PROCESSES];
                known.filter(|known| known.0 == stream.id).map(|known| known.1).unwrap_or_else(
                    || {
                        let codes = [
                            (&mut *host, &stream.host),
                            (service, &stream.service),
                            (peer, &stream.service),
                            (peer_host, &stream.host),
                        ];
                        let codes = codes.map(|(column, text)| column.text_code(text.as_bytes()));
                        known.insert((stream.id, codes)).1
                    },
                )
            };
            let (own, receiver) = (process(first.part), first.receiver().map(process));
            let mut code = |column: &mut Dictionary, handle: Option<u32>| {
                let Some(handle) = handle else { return NULL };
                let recent = self.values.iter().rev().take(16).find(|known| known.0 == handle);
                recent.map(|known| known.1).unwrap_or_else(|| {
                    let code = value_code(column, tree.value(handle), &mut self.buffer);
                    self.values.push((handle, code));
                    code
                })
            };
            let keys = first.keys();
            let codes = [code(object, keys[0]), code(pg, keys[1])];
            let peers =
                receiver.map_or_else(|| [code(peer, keys[2]), NULL], |its| [its[2], its[3]]);
            host.repeat(own[0], rows);
            service.repeat(own[1], rows);
            object.repeat(codes[0], rows);
            pg.repeat(codes[1], rows);
            peer.repeat(peers[0], rows);
            peer_host.repeat(peers[1], rows);
        }
    }

    fn add_annotations(&mut self, table: &mut Table, tree: &Tree) {
        let ([span, time, number], [trace, key, text]) = table.split();
        self.keys.resize(NUMBERS, None);
        let before = span.rows();
        for note in tree.annotations() {
            span.push(Some(note.span_id as i64));
            time.push(Some(note.time));
            let mut look_up = || key.text_code(tree.key_name(&note).as_bytes());
            let code = match note.name {
                Some(_) => look_up(),
                None => *self.keys[usize::from(note.key)].get_or_insert_with(look_up),
            };
            key.repeat(code, 1);
            let (integer, other) = match note.value {
                Some(Value::Integer(integer)) => (Some(integer), None),
                other => (None, other),
            };
            number.push(integer);
            let code = value_code(text, other, &mut self.buffer);
            text.repeat(code, 1);
        }
        trace.push_key(tree.id, span.rows() - before);
    }
}

fn add_request(table: &mut Table, tree: &Tree) {
    let (root, request) = (tree.root(), tree.request());
    let names = request.map(|request| request.names());
    let name =
        |index: usize| names.as_ref().map(|names| &*names[index]).filter(|name| !name.is_empty());
    let process = root.map(|root| tree.process(root.part));
    table.push(
        &[
            Some(tree.id as i64),
            request.map(|request| request.offset as i64),
            request.map(|request| request.bytes as i64),
            Some(tree.start()),
            root.and_then(|root| root.duration()),
            tree.error(),
            tree.weight().map(|weight| weight as i64),
            Some(tree.root_has(catalogue::UNSAMPLED).into()),
            Some(tree.spans().len() as i64),
        ],
        &[
            root.map(|_| request.map_or("other", |request| request.op)),
            name(0),
            name(1),
            name(2),
            Some(tree.state.name()),
            process.map(|process| &*process.host),
            process.map(|process| &*process.service),
            tree.cut_at().as_deref(),
        ],
    );
}

/// The rows of one hour.
pub(crate) struct Partition {
    pub tables: [Table; 8],
    pub in_flight: u64,
    pub latest_ns: i64,
    requests: Codes,
    background: Codes,
}

impl Partition {
    fn new() -> Self {
        let (requests, background) = Default::default();
        Self {
            tables: table::PARTITIONED.map(Table::new),
            in_flight: 0,
            latest_ns: i64::MIN,
            requests,
            background,
        }
    }

    /// Call it once the tables have been emptied.
    pub fn reset(&mut self) {
        (self.in_flight, self.latest_ns) = (0, i64::MIN);
        for codes in [&mut self.requests, &mut self.background] {
            codes.stages.clear();
            codes.keys.clear();
            codes.processes.clear();
        }
    }
}

/// Rows that are not in a file yet, by the hour in which their trace started.
#[derive(Default)]
pub struct Rows {
    pub(crate) hours: BTreeMap<i64, Partition>,
    pub(crate) count: usize,
}

impl Rows {
    fn partition(&mut self, time_ns: i64) -> &mut Partition {
        let partition =
            self.hours.entry(time_ns.div_euclid(HOUR_NS)).or_insert_with(Partition::new);
        partition.latest_ns = partition.latest_ns.max(time_ns);
        partition
    }

    /// Whether it is time to write them.
    pub fn is_full(&self) -> bool {
        self.count >= GROUP_ROWS
    }

    pub fn add_trace(&mut self, tree: &Tree) {
        self.count += tree.spans().len();
        let partition = self.partition(tree.start());
        let [traces, spans, annotations, links, background, background_annotations, wide_ids, _] =
            &mut partition.tables;
        if tree.is_background() {
            partition.background.add_spans(background, tree);
            partition.background.add_annotations(background_annotations, tree);
            return;
        }
        if let Some(high) = tree.high_id() {
            wide_ids.push(&[Some(tree.id as i64), Some(high as i64)], &[]);
        }
        partition.in_flight += u64::from(tree.state == State::InFlight);
        add_request(traces, tree);
        partition.requests.add_spans(spans, tree);
        partition.requests.add_annotations(annotations, tree);
        for link in tree.links() {
            let row =
                [tree.id as i64, link.span_id as i64, link.to_trace as i64, link.to_span_id.into()];
            links.push(&row.map(Some), &[]);
        }
    }

    pub fn add_counters(&mut self, stream: &Stream, counters: &Counters) {
        self.count += 1;
        let [.., table] = &mut self.partition(counters.time_ns).tables;
        let totals = counters.totals.iter().map(|&total| total as i64);
        let integers = [counters.time_ns, counters.volume_id as i64].into_iter().chain(totals);
        let [vm, disk, volume] =
            counters.names.each_ref().map(|name| Some(&**name).filter(|name| !name.is_empty()));
        table.push(
            &integers.map(Some).collect::<Vec<_>>(),
            &[Some(&stream.host), Some(&stream.service), vm, disk, volume, Some(counters.op)],
        );
        table.dictionaries[2].push_key(stream.id, 1);
    }
}

/// What the store says about the present.
#[derive(Clone, Default, PartialEq)]
pub struct Current {
    pub host_facts: BTreeMap<String, BTreeMap<String, String>>,
    pub clocks: Vec<(String, HostClock)>,
    pub losses: Vec<Loss>,
}

impl Current {
    pub(crate) fn tables(&self) -> [Table; 3] {
        let [mut host_facts, mut clocks, mut losses] = table::CURRENT.map(Table::new);
        for (host, facts) in &self.host_facts {
            for (key, value) in facts {
                host_facts.push(&[], &[Some(host), Some(key), Some(value)]);
            }
        }
        for (host, clock) in &self.clocks {
            clocks.push(
                &[Some(clock.offset_ns), Some(clock.uncertainty_ns), clock.drift_ppb],
                &[Some(host)],
            );
        }
        for loss in &self.losses {
            losses.push(
                &[loss.time_ns, loss.batches as i64, loss.records as i64, loss.traces as i64]
                    .map(Some),
                &[&loss.host, &loss.service, &loss.cause]
                    .map(|text| Some(&**text).filter(|text| !text.is_empty())),
            );
        }
        [host_facts, clocks, losses]
    }
}
