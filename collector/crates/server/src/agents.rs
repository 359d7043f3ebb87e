//! One thread for each agent's connection.

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use anyhow::{Result, ensure};
use blkkin_batch::decode_all;
use blkkin_link::{Acceptor, Answer, Connection, Hello, Receipt, Report, VERSION, frame};

use crate::TICK;
use crate::hub::Hub;

/// Anyone can begin a handshake, so only so many may be under way.
const MAX_HANDSHAKES: usize = 256;
const MAX_NAME: usize = 255;

pub fn listen(hub: &Hub, acceptor: &Acceptor, listener: &TcpListener) {
    let handshakes = &AtomicUsize::new(0);
    let admit = &|stream: TcpStream, address: SocketAddr| {
        let accepted = acceptor.accept(stream);
        handshakes.fetch_sub(1, Relaxed);
        match accepted {
            Ok(mut connection) => attend(hub, &mut connection, address),
            Err(error) => eprintln!("Refused {address}: {error:#}"),
        }
    };
    thread::scope(|scope| {
        loop {
            if handshakes.load(Relaxed) >= MAX_HANDSHAKES {
                thread::sleep(TICK);
                continue;
            }
            let started = listener.accept().and_then(|(stream, address)| {
                handshakes.fetch_add(1, Relaxed);
                let thread =
                    thread::Builder::new().spawn_scoped(scope, move || admit(stream, address));
                thread.inspect_err(|_| _ = handshakes.fetch_sub(1, Relaxed))
            });
            if let Err(error) = started {
                eprintln!("Cannot take a connection: {error}");
                thread::sleep(10 * TICK);
            }
        }
    })
}

fn attend(hub: &Hub, connection: &mut impl Connection, address: SocketAddr) {
    let outcome = greet(connection).and_then(|name| {
        eprintln!("Agent {name} connected from {address}");
        hub.connect(&name, address);
        let outcome = receive(hub, connection, &name, address);
        hub.disconnect(&name, address);
        outcome
    });
    if let Err(error) = outcome {
        eprintln!("Closed the connection from {address}: {error:#}");
        // The agent may be gone.
        _ = frame::write(connection, &Answer::Refused(format!("{error:#}")), &[]);
    }
}

fn greet(connection: &mut impl Connection) -> Result<String> {
    let (Hello { version, name }, _) = frame::read(connection, &mut Vec::new())?;
    ensure!(version == VERSION, "the collector speaks protocol {VERSION}, and the agent {version}");
    ensure!(
        (1..=MAX_NAME).contains(&name.len()) && !name.contains(char::is_control),
        "an agent's name must have 1 to {MAX_NAME} bytes and no control characters"
    );
    Ok(name)
}

fn receive(
    hub: &Hub,
    connection: &mut impl Connection,
    name: &str,
    address: SocketAddr,
) -> Result<()> {
    let mut buffer = Vec::new();
    let mut receipt = Receipt::default();
    let (mut ingested, mut checkpoint) = (0, 0);
    loop {
        frame::write(connection, &Answer::Accepted(receipt), &[])?;
        let (report, data): (Report, _) = frame::read(connection, &mut buffer)?;
        let batches = decode_all(data).collect::<Result<Vec<_>, _>>()?;
        let position = report.position;
        let progress = hub.receive(name, address, report, &batches)?;
        if progress.checkpoint > checkpoint {
            receipt.durable = ingested;
        }
        (ingested, checkpoint) = (position, progress.checkpoint);
        receipt.drain = progress.drain;
    }
}
