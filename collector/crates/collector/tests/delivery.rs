//! The real agent, TLS and server, with a sink that the test controls.

#[path = "../../ctf/tests/support/mod.rs"]
mod support;

use std::collections::BTreeSet;
use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use blkkin_batch::Batch;
use blkkin_link::{Acceptor, Answer, Connection, Connector, Facts, Health, Hello, Report, frame};
use blkkin_server::Sink;
use blkkin_server::admin::{self, Request};
use serde_json::{Value, json};
use support::{Packet, Trace};
use tempfile::TempDir;

const PROGRAM: &str = env!("CARGO_BIN_EXE_blkkin-collector");

#[derive(Default)]
struct Stored {
    received: Vec<u64>,
    durable: BTreeSet<u64>,
    checkpoints: bool,
    broken: bool,
    facts: Facts,
}

#[derive(Clone, Default)]
struct Memory(Arc<Mutex<Stored>>);

impl Memory {
    fn lock(&self) -> MutexGuard<'_, Stored> {
        self.0.lock().unwrap()
    }
}

impl Sink for Memory {
    fn ingest(&mut self, batch: &Batch) -> Result<()> {
        self.lock().received.push(batch.sequence);
        Ok(())
    }

    fn tick(&mut self) -> Result<bool> {
        let checkpoints = self.lock().checkpoints;
        if checkpoints { self.flush().map(|()| true) } else { Ok(false) }
    }

    fn flush(&mut self) -> Result<()> {
        let stored = &mut *self.lock();
        ensure!(!stored.broken, "no space left");
        stored.durable.extend(&stored.received);
        Ok(())
    }

    fn switch(&mut self, _: Option<&Path>) -> Result<()> {
        self.lock().facts.clear();
        Ok(())
    }

    fn folder(&self) -> &Path {
        Path::new("memory")
    }

    fn status(&mut self) -> Value {
        Value::Null
    }

    fn facts(&mut self, _: &str, facts: &Facts) {
        self.lock().facts = facts.clone();
    }

    fn health(&mut self, _: &str, _: &Health) {}
}

fn make_credentials(folder: &Path) {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../make-credentials.sh");
    let done = Command::new(script).arg(folder).output().unwrap();
    assert!(done.status.success(), "{done:?}");
}

#[track_caller]
fn eventually(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !condition() {
        assert!(Instant::now() < deadline, "it never happened");
        thread::sleep(Duration::from_millis(50));
    }
}

/// Is killed with SIGKILL when dropped.
struct Agent(Child);

impl Drop for Agent {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

struct Site {
    root: TempDir,
    address: String,
    sink: Memory,
    trace: Trace,
}

impl Site {
    fn new() -> Self {
        let root = TempDir::new().unwrap();
        make_credentials(&root.path().join("tls"));
        let trace = Trace::new(root.path(), "relay/node/session");
        let mut site = Self { root, address: String::new(), sink: Memory::default(), trace };
        site.new_collector();
        site
    }

    /// On another port, with nothing of what the last one had not made durable.
    fn new_collector(&mut self) {
        let durable = self.sink.lock().durable.clone();
        self.sink = Memory::default();
        self.sink.lock().durable = durable;
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        self.address = listener.local_addr().unwrap().to_string();
        let admin = admin::bind(&self.path(&self.address)).unwrap();
        let (sink, acceptor) = (self.sink.clone(), Acceptor::new(&self.path("tls")).unwrap());
        thread::spawn(move || blkkin_server::serve(sink, acceptor, listener, admin));
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    fn agent(&self, tls: &str) -> Agent {
        let mut command = Command::new(PROGRAM);
        command.args(["agent", "--name=node", "--traces=relay", "--state=state", "--tls", tls]);
        command.args(["--collector", &self.address]).current_dir(&self.root);
        Agent(command.stderr(fs::File::create(self.path("log")).unwrap()).spawn().unwrap())
    }

    fn agent_logs(&self, words: &str) -> bool {
        fs::read_to_string(self.path("log")).unwrap().contains(words)
    }

    fn call(&self, request: Request) -> Result<Value> {
        admin::call(&self.path(&self.address), &request)
    }

    fn agents(&self) -> Value {
        self.call(Request::Status).unwrap()["agents"].take()
    }

    fn drain(&self, seconds: u64) -> Result<Value> {
        self.call(Request::Drain {
            agents: vec!["node".into()],
            timeout: Duration::from_secs(seconds),
        })
    }

    fn connect(&self, version: u32) -> (impl Connection + use<>, Answer) {
        let mut connection =
            Connector::new(&self.path("tls")).unwrap().connect(&self.address).unwrap();
        frame::write(&mut connection, &Hello { version, name: "test".into() }, &[]).unwrap();
        let answer = answer(&mut connection);
        (connection, answer)
    }
}

fn answer(connection: &mut impl Connection) -> Answer {
    frame::read(connection, &mut Vec::new()).unwrap().0
}

#[track_caller]
fn assert_refused(answer: Answer, words: &str) {
    assert!(matches!(&answer, Answer::Refused(reason) if reason.contains(words)), "{answer:?}");
}

#[test]
fn a_drain_stores_all_that_relayd_holds_and_it_is_not_sent_again() {
    let site = Site::new();
    let agent = site.agent("tls");
    assert_eq!(site.drain(120).unwrap(), json!({"drained": ["node"]}));
    site.trace.add("c_0", 0..3);
    // One packet that no frame could hold.
    let large = Packet { batches: (3..23).collect(), words: 1 << 16, ..Packet::numbered(3) };
    site.trace.append("c_0", &large.bytes());
    site.drain(120).unwrap();
    assert_eq!(site.sink.lock().durable, (0..23).collect());

    eventually(|| site.agents()[0]["spool_bytes"] == 0);
    drop(agent);
    let _agent = site.agent("tls");
    site.drain(120).unwrap();
    assert_eq!(site.sink.lock().received.len(), 23);
    assert_eq!(site.agents()[0]["batches"], 23);
}

#[test]
fn what_a_collector_had_not_made_durable_is_sent_again() {
    let mut site = Site::new();
    let agent = site.agent("tls");
    site.trace.add("c_0", 0..5);
    eventually(|| site.sink.lock().received.len() == 5);
    eventually(|| fs::read_dir(site.path("state/spool")).unwrap().count() > 0);
    eventually(|| site.path("state/position.json").exists());
    site.trace.remove("c_0");
    site.trace.add("c_1", 5..8);
    eventually(|| site.sink.lock().received.len() == 8);
    drop(agent);

    site.new_collector();
    site.sink.lock().checkpoints = true;
    let _agent = site.agent("tls");
    eventually(|| site.sink.lock().durable == (0..8).collect());
    eventually(|| fs::read_dir(site.path("state/spool")).unwrap().count() == 0);
}

#[test]
fn a_store_that_fails_acknowledges_nothing() {
    let site = Site::new();
    site.sink.lock().broken = true;
    site.trace.add("c_0", 0..2);
    let _agent = site.agent("tls");
    assert_eq!(site.drain(120).unwrap_err().to_string(), "no space left");
    eventually(|| site.agent_logs("it refused: the store cannot be written: no space left"));
    let position = fs::read_to_string(site.path("state/position.json")).unwrap_or_default();
    let spooled = fs::read_dir(site.path("state/spool")).unwrap().count() > 0;
    assert!(spooled || !position.contains("offset"));
}

#[test]
fn a_drain_names_the_agent_that_is_missing() {
    let error = Site::new().drain(0).unwrap_err().to_string();
    assert!(error.contains("node is not connected"), "{error}");
}

#[test]
fn host_facts_reach_each_new_store() {
    let site = Site::new();
    let _agent = site.agent("tls");
    eventually(|| site.sink.lock().facts.contains_key("kernel"));
    site.call(Request::Switch { folder: None }).unwrap();
    assert!(site.sink.lock().facts.contains_key("kernel"));
}

#[test]
fn each_side_refuses_a_peer_without_the_clusters_credentials() {
    let site = Site::new();
    site.trace.add("c_0", [0]);
    make_credentials(&site.path("other"));
    let agent = site.agent("other");
    eventually(|| site.agent_logs("invalid peer certificate"));
    drop(agent);

    fs::copy(site.path("tls/ca.crt"), site.path("other/ca.crt")).unwrap();
    let agent = site.agent("other");
    eventually(|| site.agent_logs("received fatal alert"));
    drop(agent);

    let mut hello = Vec::new();
    frame::write(&mut hello, &Hello { version: 1, name: "bare".into() }, &[]).unwrap();
    fs::write(site.path("hello"), &hello).unwrap();
    let bare = Command::new("openssl")
        .args(["s_client", "-quiet", "-connect", &site.address])
        .stdin(fs::File::open(site.path("hello")).unwrap())
        .output()
        .unwrap();
    assert!(String::from_utf8_lossy(&bare.stderr).contains("certificate required"), "{bare:?}");

    let mut plain = TcpStream::connect(&site.address).unwrap();
    plain.write_all(&hello).unwrap();
    _ = plain.read_to_end(&mut Vec::new());

    assert_eq!((site.agents(), site.sink.lock().received.len()), (json!([]), 0));
}

#[test]
fn a_bad_frame_is_refused_whole_and_the_collector_goes_on() {
    let site = Site::new();
    assert_refused(site.connect(2).1, "the collector speaks protocol 1, and the agent 2");

    let mut batches = Vec::new();
    for sequence in 0..2 {
        Batch { sequence, ..Batch::default() }.encode(&mut batches).unwrap();
    }
    let framed = |data: &[u8]| {
        let mut bytes = Vec::new();
        frame::write(&mut bytes, &Report::default(), data).unwrap();
        bytes
    };
    let mut corrupt = framed(&batches);
    *corrupt.last_mut().unwrap() ^= 1;
    for (bytes, reason) in [
        (corrupt, "does not match its checksum"),
        (framed(&batches[..batches.len() - 1]), "cut short"),
        (framed(&[0xff; 8]), "over the limit of 4194304"),
        (vec![0xff; 8], "over the limit of 262144"),
        (vec![2, 0, 0, 0, 0xff, 0xff, 0xff, 0xff], "over the limit of 8388608"),
        (b"\x02\0\0\0\0\0\0\0{}".to_vec(), "missing field"),
    ] {
        let (mut connection, _) = site.connect(1);
        connection.write_all(&bytes).unwrap();
        assert_refused(answer(&mut connection), reason);
    }
    let (mut connection, _) = site.connect(1);
    connection.write_all(&framed(&batches)[..300]).unwrap();
    drop(connection);
    eventually(|| site.agents()[0]["connected"] == false);
    assert_eq!(site.sink.lock().received, [0; 0]);

    let (mut connection, _) = site.connect(1);
    connection.write_all(&framed(&batches)).unwrap();
    assert!(matches!(answer(&mut connection), Answer::Accepted(_)));
    assert_eq!(site.sink.lock().received, [0, 1]);
}
