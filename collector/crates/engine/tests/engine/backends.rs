//! Which traces a back end gets.

use std::collections::BTreeSet;
use std::time::Duration;

use blkkin_assembly::catalogue::ERROR;
use blkkin_backends::Servers;
use blkkin_engine::{Engine, Options};
use serde_json::Value;
use tiny_http::{Response, Server};

use crate::simulation::{MS, Simulation};
use crate::stored::play;

#[test]
fn the_slowest_failed_and_stuck_requests_are_sent_and_few_others() {
    let server = Server::http("127.0.0.1:0").unwrap();
    let servers = Servers { zipkin: Some(format!("http://{}", server.server_addr())), otlp: None };
    let folder = tempfile::tempdir().unwrap();
    let mut engine =
        Engine::open(folder.path(), &Options { servers, ..Options::offline() }).unwrap();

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
        let mut request = server.recv_timeout(Duration::from_secs(60)).unwrap().unwrap();
        assert_eq!(request.url(), "/api/v2/spans");
        let spans: Vec<Value> = serde_json::from_reader(request.as_reader()).unwrap();
        sent.extend(spans.iter().map(|span| span["traceId"].as_str().unwrap().to_owned()));
        request.respond(Response::empty(202)).unwrap();
    }
    for notable in [id(slowest.trace), id(failed.trace), id(1) + &id(stuck.trace), id(stuck.trace)]
    {
        assert!(sent.remove(&notable), "{notable}");
    }
    assert_eq!(sent.len(), 1);
}
