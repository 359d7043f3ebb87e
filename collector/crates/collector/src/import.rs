//! Builds a store from finished recordings. It appears whole or not at all.

use std::fs;
use std::io::ErrorKind;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, bail};
use blkkin_ctf::Losses;
use blkkin_engine::{Engine, Options};
use clap::Args;
use serde_json::json;

use crate::BadInput;
use crate::recordings::Recordings;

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
