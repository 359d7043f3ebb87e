//! Plays a recording to a collector at its own pace, over and over, as many copies of its hosts.
//!
//! Each copy has its own host names and streams, and each lap its own traces.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use blkkin_batch::{Batch, Word, decode_all};
use blkkin_link::{Connection, Connector, Report, exchange, greet};
use clap::Args;
use serde_json::json;

use crate::Tls;
use crate::recordings::Recordings;

/// As often as an agent reports.
const STEP_NS: u64 = 300_000_000;
const FRAME_BYTES: usize = 1 << 20;

#[derive(Args)]
pub struct Replay {
    #[command(flatten)]
    recordings: Recordings,
    /// A collector for the purpose: it stores the made-up traffic like any other
    #[arg(long, value_name = "HOST:PORT", value_parser = crate::host_and_port)]
    collector: String,
    #[command(flatten)]
    tls: Tls,
    /// At least so many, in whole copies of the recorded hosts
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u16).range(1..))]
    nodes: u16,
    /// At least so long, in whole laps of the recording
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = humantime::parse_duration)]
    duration: Duration,
}

/// What `docs/recording-format.md` says of a batch's records, as far as a copy needs it.
#[derive(Default)]
struct Outline {
    trace_words: Vec<usize>,
    spans: u64,
    requests: u64,
}

impl Outline {
    fn of(words: &[Word]) -> Self {
        let (mut outline, mut at) = (Self::default(), 0);
        while let Some(word) = words.get(at).copied().map(u64::from_le_bytes) {
            let (kind, text_words) = (word & 15, ((word >> 32) as usize).div_ceil(8));
            let (has_trace, has_span) = (word & 16 != 0, (word >> 16) as u16 == 0);
            outline.trace_words.extend(has_trace.then_some(at + 1));
            at += 1 + usize::from(has_trace) + usize::from(has_span);
            outline.trace_words.extend((kind == 9).then_some(at));
            outline.spans += u64::from(matches!(kind, 1..=3));
            outline.requests += u64::from(kind == 10);
            at += match kind {
                0 | 7 => 1,
                8 => text_words,
                9 => 2,
                10 => 3 + text_words,
                11 => 29 + text_words,
                _ => 0,
            };
        }
        outline.trace_words.retain(|&at| at < words.len());
        outline
    }
}

struct Lap<'a> {
    /// By step and host.
    steps: BTreeMap<(u64, String), Vec<(Batch<'a>, Outline)>>,
    sequences: HashMap<u64, RangeInclusive<u64>>,
    first_wall_ns: u64,
    step_count: u64,
}

impl<'a> Lap<'a> {
    fn new(batches: Vec<Batch<'a>>) -> Self {
        let first_wall_ns = batches.iter().map(|batch| batch.anchor_wall_ns).min().unwrap_or(0);
        let (steps, sequences) = Default::default();
        let mut lap = Self { steps, sequences, first_wall_ns, step_count: 0 };
        for batch in batches {
            let number = batch.sequence;
            let known = lap.sequences.entry(batch.stream).or_insert(number..=number);
            *known = number.min(*known.start())..=number.max(*known.end());
            let step = (batch.anchor_wall_ns - first_wall_ns) / STEP_NS;
            // The step to spare holds the records made after the last anchor.
            lap.step_count = lap.step_count.max(step + 2);
            let outline = Outline::of(batch.words);
            lap.steps.entry((step, batch.host.to_string())).or_default().push((batch, outline));
        }
        lap
    }

    fn outlines(&self) -> impl Iterator<Item = &Outline> {
        self.steps.values().flatten().map(|(_, outline)| outline)
    }

    /// Appends the batch as `node` sends it in lap `lap`, if the replay began at `began_ns`.
    fn encode(
        &self,
        (batch, outline): &(Batch, Outline),
        node: &Node<impl Connection>,
        (lap, began_ns): (u64, u64),
        out: &mut Vec<u8>,
    ) -> Result<()> {
        // An odd factor gives each number its own salt.
        let salt = |number: u64| number.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let trace = |id: u64| if id == 0 { 0 } else { id ^ salt(lap << 16 | node.copy) };
        let mut words = batch.words.to_vec();
        for &at in &outline.trace_words {
            words[at] = trace(u64::from_le_bytes(words[at])).to_le_bytes();
        }
        let numbers = &self.sequences[&batch.stream];
        let later_ns = lap * self.step_count * STEP_NS;
        let copy = Batch {
            flags: batch.flags & !Batch::LAST,
            stream: batch.stream ^ salt(node.copy),
            sequence: batch.sequence - numbers.start()
                + lap * (numbers.end() - numbers.start() + 1),
            host: node.name.as_str().into(),
            anchor_ns: batch.anchor_ns + later_ns,
            anchor_wall_ns: batch.anchor_wall_ns - self.first_wall_ns + began_ns + later_ns,
            first_trace: trace(batch.first_trace),
            words: &words,
            ..batch.clone()
        };
        Ok(copy.encode(out)?)
    }
}

struct Node<C> {
    host: String,
    copy: u64,
    name: String,
    connection: C,
    report: Report,
}

impl<C: Connection> Node<C> {
    fn send(&mut self, data: &mut Vec<u8>) -> Result<()> {
        self.report.position += data.len() as u64;
        exchange(&mut self.connection, &self.report, data)?;
        data.clear();
        Ok(())
    }
}

impl Replay {
    /// Prints the totals so far after each lap.
    pub fn run(self) -> Result<()> {
        let mut encoded = Vec::new();
        self.recordings.read(|batch| Ok(batch.encode(&mut encoded)?))?;
        let lap = Lap::new(decode_all(&encoded).collect::<Result<_, _>>()?);
        let mut hosts: Vec<_> = lap.steps.keys().map(|(_, host)| host).collect();
        hosts.sort();
        hosts.dedup();

        let connector = Connector::new(&self.tls.folder)?;
        let copies = u64::from(self.nodes).div_ceil(hosts.len() as u64);
        let mut nodes = Vec::new();
        for (copy, &host) in (0..copies).flat_map(|copy| hosts.iter().map(move |host| (copy, host)))
        {
            let name = format!("{host}-{copy}");
            let mut connection = connector
                .connect(&self.collector)
                .with_context(|| format!("cannot reach the collector at {}", self.collector))?;
            greet(&mut connection, &name)?;
            nodes.push(Node {
                host: host.clone(),
                copy,
                name,
                connection,
                report: Report::default(),
            });
        }

        let (began, began_ns) =
            (Instant::now(), SystemTime::UNIX_EPOCH.elapsed()?.as_nanos() as u64);
        let mut data = Vec::new();
        for number in 0.. {
            let mut due = Duration::ZERO;
            for step in 0..lap.step_count {
                due = Duration::from_nanos((number * lap.step_count + step + 1) * STEP_NS);
                thread::sleep(due.saturating_sub(began.elapsed()));
                for node in &mut nodes {
                    for batch in lap.steps.get(&(step, node.host.clone())).into_iter().flatten() {
                        lap.encode(batch, node, (number, began_ns), &mut data)?;
                        if data.len() > FRAME_BYTES {
                            node.send(&mut data)?;
                        }
                    }
                    node.send(&mut data)?;
                }
            }
            let played = (number + 1) * copies;
            crate::print(&json!({
                "nodes": nodes.len(),
                "seconds": began.elapsed().as_secs_f64(),
                "lag_seconds": began.elapsed().saturating_sub(due).as_secs_f64(),
                "requests": played * lap.outlines().map(|outline| outline.requests).sum::<u64>(),
                "spans": played * lap.outlines().map(|outline| outline.spans).sum::<u64>(),
                "bytes": nodes.iter().map(|node| node.report.position).sum::<u64>(),
            }))?;
            if began.elapsed() >= self.duration {
                break;
            }
        }
        Ok(())
    }
}
