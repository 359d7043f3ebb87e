//! Which traces a back end gets.

use std::collections::BTreeSet;
use std::time::Duration;

use blkkin_assembly::catalogue::ERROR;
use blkkin_backends::Servers;
use blkkin_engine::{Engine, Options};
use serde_json::Value;
use tempfile::TempDir;
use tiny_http::{Response, Server};

use crate::late::{CALLER, OUTSIDE, delayed, two_services};
use crate::simulation::{MS, Simulation};
use crate::stored::play;

/// A stand-in for Zipkin, and an engine that sends to it.
fn start() -> (Server, Engine, TempDir) {
    let server = Server::http("127.0.0.1:0").unwrap();
    let servers = Servers { zipkin: Some(format!("http://{}", server.server_addr())), otlp: None };
    let folder = tempfile::tempdir().unwrap();
    let engine = Engine::open(folder.path(), &Options { servers, ..Options::offline() }).unwrap();
    (server, engine, folder)
}

fn next_spans(server: &Server) -> Vec<Value> {
    let mut request = server.recv_timeout(Duration::from_secs(60)).unwrap().unwrap();
    assert_eq!(request.url(), "/api/v2/spans");
    let spans = serde_json::from_reader(request.as_reader()).unwrap();
    request.respond(Response::empty(202)).unwrap();
    spans
}

#[test]
fn an_outside_trace_is_sent_part_by_part_and_hangs_under_its_caller() {
    for late in [0, 1] {
        let (server, mut engine, _folder) = start();
        play(&mut engine, &delayed(&two_services().batches(3000 * MS), late));
        let spans = [next_spans(&server), next_spans(&server)].concat();
        assert_eq!(spans.len(), 4);
        let mut parent = CALLER;
        for expected in ["GET /photo SERVER", "app.client CLIENT", "app.server SERVER", "work "] {
            let span = spans.iter().find(|span| span["parentId"] == parent).unwrap();
            let text = |field: &str| span[field].as_str().unwrap_or_default();
            assert_eq!(format!("{} {}", text("name"), text("kind")), expected);
            assert_eq!(text("traceId"), OUTSIDE);
            parent = text("id");
        }
        assert!(spans.iter().any(|span| span["annotations"][0]["value"] == "found it"));
        assert!(spans.iter().any(|span| span["tags"]["query"] == "a=b"));
    }
}

#[test]
fn the_slowest_failed_and_stuck_requests_are_sent_and_few_others() {
    let (server, mut engine, _folder) = start();
    let mut s = Simulation::new(1);
    s.writes(200, 300 * MS);
    let [slowest, failed, stuck] = [0; 3].map(|_| s.request(MS, 1));
    s.end(slowest, 90 * MS);
    s.value(failed, ERROR, 5, MS);
    s.end(failed, MS + 1);
    s.end(stuck, 3000 * MS);
    play(&mut engine, &s.batches(4000 * MS));

    let id = |trace: u64| format!("{trace:016x}");
    let mut sent = BTreeSet::new();
    while !sent.contains(&id(stuck.trace)) {
        let spans = next_spans(&server);
        sent.extend(spans.iter().map(|span| span["traceId"].as_str().unwrap().to_owned()));
    }
    for notable in [id(slowest.trace), id(failed.trace), id(1) + &id(stuck.trace), id(stuck.trace)]
    {
        assert!(sent.remove(&notable), "{notable}");
    }
    assert_eq!(sent.len(), 1);
}
