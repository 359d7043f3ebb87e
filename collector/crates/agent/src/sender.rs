//! Sends the outbox to the collector, from its start on every new connection.

use std::convert::Infallible;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use blkkin_link::{Connection, Connector, Report, exchange, greet};

use crate::IDLE_POLL;
use crate::log::Complaint;
use crate::shared::Shared;

const RETRY: Duration = Duration::from_secs(1);

pub fn run(shared: &Shared, connector: &Connector, collector: &str, name: &str) -> ! {
    let mut complaint = Complaint::default();
    loop {
        let Err(error) = connector.connect(collector).and_then(|mut connection| {
            greet(&mut connection, name)?;
            complaint.clear();
            eprintln!("Connected to the collector at {collector}");
            deliver(shared, &mut connection)
        });
        complaint.raise(format!("Cannot deliver to the collector at {collector}: {error:#}"));
        thread::sleep(RETRY);
    }
}

fn deliver(shared: &Shared, connection: &mut impl Connection) -> Result<Infallible> {
    let mut report = Report::default();
    let mut sent_facts = None;
    let mut polls = 0;
    // The collector's number for the latest drain, and the reader's.
    let (mut drain, mut ticket) = (0, 0);
    loop {
        let data = {
            let mut state = shared.wait(2 * IDLE_POLL, |state| {
                state.polls != polls || state.outbox.end() > report.position
            });
            polls = state.polls;
            let data;
            (data, report.position) = match state.outbox.read(report.position) {
                Some(next) => next,
                None => (Default::default(), state.outbox.end()),
            };
            let (read_ticket, read_end) = state.drain_read;
            if read_ticket == ticket && report.position >= read_end {
                report.drained = drain;
            }
            report.health = state.outbox.health(state.recording);
            report.facts = (sent_facts.as_ref() != Some(&state.facts)).then(|| state.facts.clone());
            data
        };
        let receipt = exchange(connection, &report, &data)?;
        drop(data);
        sent_facts = report.facts.take().or(sent_facts);

        shared.lock().outbox.acknowledge(receipt.durable.min(report.position));
        if receipt.drain != drain {
            drain = receipt.drain;
            ticket = shared.announce(|state| {
                state.drain_wanted += 1;
                state.drain_wanted
            });
        }
    }
}
