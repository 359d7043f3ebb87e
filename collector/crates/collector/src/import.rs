//! Builds a store from finished recordings. It appears whole or not at all.

use std::fs;
use std::io::{self, ErrorKind, IsTerminal};
use std::path::{self, Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use blkkin_batch::Batch;
use blkkin_ctf::{Follower, Losses};
use blkkin_engine::{Engine, Options};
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

#[derive(Args)]
pub struct Import {
    #[command(flatten)]
    recordings: Recordings,
    /// A new or empty folder for the store
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

impl Import {
    pub fn run(self) -> Result<()> {
        let out = fs::canonicalize(&self.out).or_else(|_| path::absolute(&self.out))?;
        let is_free = match fs::read_dir(&out) {
            Ok(mut entries) => entries.next().is_none(),
            Err(error) => error.kind() == ErrorKind::NotFound,
        };
        let Some(name) = out.file_name().filter(|_| is_free) else {
            bail!(BadInput(format!("{} is not a new or empty folder", out.display())));
        };
        // An interrupted import leaves this behind, and the next one starts it afresh.
        let partial = out.with_file_name(format!(".{}.importing", name.display()));
        _ = fs::remove_dir_all(&partial);
        let built = self.build(&partial).and_then(|summary| {
            fs::rename(&partial, &out).with_context(|| format!("cannot make {}", out.display()))?;
            Ok(summary)
        });
        let (batches, lost) = built.inspect_err(|_| _ = fs::remove_dir_all(&partial))?;
        crate::print(&json!({"store_dir": out.to_string_lossy(), "batches": batches, "lost": lost}))
    }

    fn build(&self, folder: &Path) -> Result<(u64, Losses)> {
        let mut engine = Engine::open(folder, &Options::offline())?;
        let summary = self.recordings.read(|batch| engine.ingest(batch))?;
        engine.flush()?;
        Ok(summary)
    }
}
