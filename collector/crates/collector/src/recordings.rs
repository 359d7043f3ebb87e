//! Finished LTTng recordings, as the commands that take them read them.

use std::fs;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use blkkin_batch::Batch;
use blkkin_ctf::{Follower, Losses};
use clap::Args;
use serde_json::json;

use crate::BadInput;

const PROGRESS_EVERY: Duration = Duration::from_secs(2);

#[derive(Args)]
pub struct Recordings {
    /// Folders with LTTng traces in or below them
    #[arg(required = true, value_name = "CTF_DIR")]
    folders: Vec<PathBuf>,
    /// Go on past damaged packets and files, and count them
    #[arg(long)]
    skip_damaged: bool,
}

impl Recordings {
    /// Visits every batch, roughly in time order. There is at least one.
    pub fn read(&self, mut visit: impl FnMut(&Batch) -> Result<()>) -> Result<(u64, Losses)> {
        let readable = |folder: &PathBuf| {
            fs::read_dir(folder)
                .and_then(|_| fs::canonicalize(folder))
                .with_context(|| BadInput(format!("cannot read the folder {}", folder.display())))
        };
        let roots = self.folders.iter().map(readable).collect::<Result<_>>()?;
        let mut follower = Follower::finished(roots);
        let mut progress = Progress::new(follower.unread_bytes());
        let (mut buffer, mut count) = (Vec::new(), 0);
        while let Some(packet) = follower.next_packet(&mut buffer) {
            match packet {
                Ok(batches) => {
                    count += batches.len() as u64;
                    batches.iter().try_for_each(&mut visit)?;
                }
                Err(damage) if self.skip_damaged => eprintln!("Skipped {damage}"),
                Err(damage) => {
                    bail!(BadInput(format!("{damage}. To read the rest, add --skip-damaged")));
                }
            }
            progress.show(|| follower.unread_bytes());
        }
        if count == 0 {
            bail!(BadInput(
                "no CTF trace there holds a blkkin:batch event. Record with `lttng enable-event \
                 --userspace blkkin:batch`, and start the programs after /etc/blkkin/control exists"
                    .into()
            ));
        }
        Ok((count, follower.position().lost))
    }

    pub fn dump(&self) -> Result<()> {
        let mut out = BufWriter::new(io::stdout().lock());
        self.read(|batch| {
            let words: Vec<_> = batch.words.iter().map(|word| u64::from_le_bytes(*word)).collect();
            let fields = json!({
                "format": batch.format, "flags": batch.flags, "stream": batch.stream,
                "sequence": batch.sequence, "boot": batch.boot, "pid": batch.pid,
                "host": batch.host, "service": batch.service, "anchor_tick": batch.anchor_tick,
                "anchor_ns": batch.anchor_ns, "anchor_wall_ns": batch.anchor_wall_ns,
                "tick_scale": batch.tick_scale, "flushed_tick": batch.flushed_tick,
                "dropped": batch.dropped, "first_span": batch.first_span,
                "first_trace": batch.first_trace, "first_tick": batch.first_tick,
                "names": batch.names, "words": words,
            });
            Ok(writeln!(out, "{fields}")?)
        })?;
        Ok(out.flush()?)
    }
}

struct Progress {
    total: u64,
    began: Instant,
    shown: Instant,
}

impl Progress {
    fn new(total: u64) -> Self {
        Self { total, began: Instant::now(), shown: Instant::now() }
    }

    fn show(&mut self, unread: impl FnOnce() -> u64) {
        let every = PROGRESS_EVERY * if io::stderr().is_terminal() { 1 } else { 5 };
        if self.shown.elapsed() > every {
            self.shown = Instant::now();
            let done = self.total.saturating_sub(unread()).max(1) as f64 / self.total as f64;
            let left = self.began.elapsed().as_secs_f64() * (1.0 - done) / done;
            eprintln!("Read {:.0}%, about {left:.0} s left", done * 100.0);
        }
    }
}
