//! The agent's turns.

use anyhow::{Result, bail};
use serde::Serialize;

use crate::{Answer, Connection, Hello, Receipt, Report, VERSION, frame};

pub fn greet(connection: &mut impl Connection, name: &str) -> Result<()> {
    turn(connection, &Hello { version: VERSION, name: name.into() }, &[]).map(drop)
}

pub fn exchange(
    connection: &mut impl Connection,
    report: &Report,
    batches: &[u8],
) -> Result<Receipt> {
    turn(connection, report, batches)
}

fn turn(
    connection: &mut impl Connection,
    message: &impl Serialize,
    data: &[u8],
) -> Result<Receipt> {
    frame::write(connection, message, data)?;
    match frame::read(connection, &mut Vec::new())?.0 {
        Answer::Accepted(receipt) => Ok(receipt),
        Answer::Refused(reason) => bail!("it refused: {reason}"),
    }
}
