//! The node's live LTTng session.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

pub const NAME: &str = "blkkin";
const RELAYD_PORT: u16 = 5342;
/// `lttng` waits for ever on a stalled buffer.
const COMMAND_SECONDS: &str = "20";

/// Large sub-buffers cost the least per byte. The live timer bounds the wait of a partial one.
const SETUP: [&str; 3] = [
    "create blkkin --live=300000 --set-url=net://127.0.0.1",
    "enable-channel blkkin --session=blkkin --userspace --buffers-uid --discard --monitor-timer=0 \
     --subbuf-size=1M --num-subbuf=8 --tracefile-size=32M --tracefile-count=4",
    "enable-event blkkin:batch --session=blkkin --userspace --channel=blkkin",
];

/// Its state folder holds a file `recording` while it should record.
#[derive(Clone)]
pub struct Session {
    state: PathBuf,
}

/// The connection ends with relayd and with the session daemon, and LTTng never makes it again.
pub(crate) fn reaches_relayd() -> bool {
    const ESTABLISHED: &str = "01";
    let wanted = format!(":{RELAYD_PORT:04X}");
    fs::read_to_string("/proc/net/tcp").unwrap_or_default().lines().any(|line| {
        let mut columns = line.split_whitespace().skip(2);
        columns.next().is_some_and(|remote| remote.ends_with(&wanted))
            && columns.next() == Some(ESTABLISHED)
    })
}

impl Session {
    pub fn new(state: PathBuf) -> Self {
        Self { state }
    }

    pub fn is_wanted(&self) -> bool {
        self.marker().exists()
    }

    pub fn start(&self) -> Result<()> {
        let _lock = self.lock()?;
        if !(reaches_relayd() && self.lttng("start blkkin").is_ok()) {
            self.recreate()?;
        }
        match File::create_new(self.marker()) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => {
                Err(error).with_context(|| format!("cannot write {}", self.marker().display()))
            }
            _ => Ok(()),
        }
    }

    /// Returns once relayd has written all that can still be had.
    pub fn stop(&self) -> Result<()> {
        let _lock = self.lock()?;
        if self.is_wanted() {
            fs::remove_file(self.marker())
                .with_context(|| format!("cannot remove {}", self.marker().display()))?;
        }
        if !(reaches_relayd() && self.lttng("stop blkkin").is_ok()) {
            self.destroy();
        }
        Ok(())
    }

    /// Makes the session anew if `fault` names one, and returns that.
    pub(crate) fn repair(&self, fault: impl FnOnce() -> Option<String>) -> Result<Option<String>> {
        let _lock = self.lock()?;
        let fault = self.is_wanted().then(fault).flatten();
        if fault.is_some() {
            self.recreate()?;
        }
        Ok(fault)
    }

    fn marker(&self) -> PathBuf {
        self.state.join("recording")
    }

    fn lock(&self) -> Result<File> {
        File::open(&self.state)
            .and_then(|folder| folder.lock().map(|()| folder))
            .with_context(|| format!("cannot open the agent's folder {}", self.state.display()))
    }

    /// Fails only where there is no session, or no daemon to hold one.
    fn destroy(&self) {
        _ = self.lttng("destroy blkkin --no-wait");
    }

    fn recreate(&self) -> Result<()> {
        self.destroy();
        let mut steps = SETUP.into_iter().chain(["start blkkin"]);
        steps.try_for_each(|step| self.lttng(step)).inspect_err(|_| self.destroy())
    }

    fn lttng(&self, arguments: &str) -> Result<()> {
        let mut command = Command::new("timeout");
        command.arg(COMMAND_SECONDS);
        // Only the session's creator may manage it, so root acts as the agent's user.
        let owner = fs::metadata(&self.state)?;
        if fs::metadata("/proc/self")?.uid() != owner.uid() {
            let ids = [format!("--reuid={}", owner.uid()), format!("--regid={}", owner.gid())];
            command.args(["setpriv", "--groups=tracing"]).args(ids);
        }
        let output = command
            .args(["lttng", "--no-sessiond"])
            .args(arguments.split_whitespace())
            .env("LTTNG_HOME", &self.state)
            .stdin(Stdio::null())
            .output()
            .context("cannot run lttng")?;
        let words = String::from_utf8_lossy(&output.stderr);
        ensure!(
            output.status.success() || words.contains("already st"),
            "`lttng {arguments}` failed ({}): {}. Check that lttng-sessiond and lttng-relayd run",
            output.status,
            words.trim().replace('\n', "; ")
        );
        Ok(())
    }
}
