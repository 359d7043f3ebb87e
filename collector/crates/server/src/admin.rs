//! Commands to a running collector, over a Unix socket that only its user and root can open.

use std::fs::{self, Permissions};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use blkkin_link::frame;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::TICK;
use crate::hub::Hub;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Status,
    Drain { agents: Vec<String>, timeout: Duration },
    Switch { folder: Option<PathBuf> },
}

type Reply = Result<Value, String>;

/// Replaces the socket that a killed collector left.
pub fn bind(path: &Path) -> Result<UnixListener> {
    ensure!(UnixStream::connect(path).is_err(), "a collector already runs at {}", path.display());
    let bind = || {
        if fs::symlink_metadata(path).is_ok_and(|status| status.file_type().is_socket()) {
            fs::remove_file(path)?;
        }
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let listener = UnixListener::bind(path)?;
        fs::set_permissions(path, Permissions::from_mode(0o600)).map(|()| listener)
    };
    bind().with_context(|| format!("cannot listen on {}", path.display()))
}

pub fn call(path: &Path, request: &Request) -> Result<Value> {
    let mut stream = UnixStream::connect(path)
        .with_context(|| format!("no collector answers at {}", path.display()))?;
    frame::write(&mut stream, request, &[])?;
    let reply: Reply = serde_json::from_reader(std::io::BufReader::new(stream))
        .context("the collector ended before it answered")?;
    reply.map_err(anyhow::Error::msg)
}

pub(crate) fn listen(hub: &Hub, listener: &UnixListener) {
    thread::scope(|scope| {
        for stream in listener.incoming() {
            match stream {
                // A client that has left needs no answer.
                Ok(stream) => _ = scope.spawn(move || _ = answer(hub, stream)),
                Err(_) => thread::sleep(TICK),
            }
        }
    })
}

fn answer(hub: &Hub, mut stream: UnixStream) -> Result<()> {
    let outcome = match frame::read(&mut stream, &mut Vec::new())?.0 {
        Request::Status => Ok(hub.status()),
        Request::Drain { agents, timeout } => hub.drain(agents, timeout),
        Request::Switch { folder } => hub.switch(folder.as_deref()),
    };
    let reply: Reply = outcome.map_err(|error| format!("{error:#}"));
    Ok(serde_json::to_writer(std::io::BufWriter::new(stream), &reply)?)
}
