//! A frame is two lengths, a JSON message and opaque data.

use std::io::{self, ErrorKind, Read, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;

pub const MAX_MESSAGE: usize = 256 << 10;
pub const MAX_DATA: usize = 8 << 20;

fn check(message: usize, data: usize) -> io::Result<()> {
    for (what, length, limit) in [("message", message, MAX_MESSAGE), ("data", data, MAX_DATA)] {
        if length > limit {
            let problem = format!("a frame's {what} has {length} bytes, over the limit of {limit}");
            return Err(io::Error::new(ErrorKind::InvalidData, problem));
        }
    }
    Ok(())
}

pub fn write(out: &mut impl Write, message: &impl Serialize, data: &[u8]) -> io::Result<()> {
    let json = serde_json::to_vec(message)?;
    check(json.len(), data.len())?;
    let lengths = [json.len(), data.len()].map(|length| (length as u32).to_le_bytes());
    out.write_all(&[lengths.as_flattened(), &json].concat())?;
    out.write_all(data)?;
    out.flush()
}

/// Reuse `buffer`: it only grows, so that it is cleared only once.
pub fn read<'a, T: DeserializeOwned>(
    input: &mut impl Read,
    buffer: &'a mut Vec<u8>,
) -> io::Result<(T, &'a [u8])> {
    let mut lengths = [[0; 4]; 2];
    input.read_exact(lengths.as_flattened_mut())?;
    let [message, data] = lengths.map(|length| u32::from_le_bytes(length) as usize);
    check(message, data)?;
    if buffer.len() < message + data {
        buffer.resize(message + data, 0);
    }
    let body = &mut buffer[..message + data];
    input.read_exact(body)?;
    let (json, data) = body.split_at(message);
    Ok((serde_json::from_slice(json)?, data))
}
