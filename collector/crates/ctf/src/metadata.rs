//! A trace's `metadata` file: how its packets and events are laid out.

use std::collections::HashMap;
use std::rc::Rc;

use crate::Error;
use crate::parser::Parser;
use crate::types::Type;

const PACKET_MAGIC: u32 = 0x75d1_1d57;
const PACKET_HEADER: usize = 37;
const BIG_ENDIAN: Error = Error::Corrupt("big-endian traces are not supported");

/// A part of a packet or an event that a trace may leave out.
pub(crate) type Scope = Option<Rc<Type>>;

pub(crate) struct StreamClass {
    pub packet_context: Scope,
    pub event_header: Scope,
    pub event_context: Scope,
}

pub(crate) struct EventClass {
    pub is_batch: bool,
    pub context: Scope,
    pub fields: Scope,
}

#[derive(Default)]
pub struct Metadata {
    pub(crate) packet_header: Scope,
    pub(crate) streams: HashMap<u64, StreamClass>,
    /// By stream class and id.
    pub(crate) events: HashMap<(u64, u64), EventClass>,
    /// From the trace's clock to the Unix epoch. LTTng's clocks count nanoseconds.
    pub(crate) clock_offset: i64,
    pub(crate) is_kernel: bool,
}

impl Metadata {
    pub const MAX_BYTES: u64 = 16 << 20;

    /// Takes plain text, or the packets that LTTng wraps it in.
    pub fn parse(file: &[u8]) -> Result<Self, Error> {
        if file.len() as u64 > Self::MAX_BYTES {
            return Err(Error::Oversized { what: "the metadata", limit: Self::MAX_BYTES });
        }
        let bytes = unwrap_packets(file)?;
        let text = String::from_utf8_lossy(&bytes);
        if !text.starts_with("/* CTF 1.8") {
            return Err(Error::Corrupt("this is not CTF 1.8 metadata"));
        }

        let mut metadata = Self::default();
        let mut parser = Parser::new(&text);
        while let Some((keyword, block)) = parser.next_block()? {
            let id = |key| block.number(key).unwrap_or(0);
            match keyword {
                "trace" if block.text("byte_order") != Some("le") => return Err(BIG_ENDIAN),
                "trace" => metadata.packet_header = block.layout("packet.header"),
                "clock" => metadata.clock_offset = block.number("offset").unwrap_or(0),
                "env" if block.text("domain") == Some("kernel") => {
                    return Ok(Self { is_kernel: true, ..Self::default() });
                }
                "stream" => {
                    let class = StreamClass {
                        packet_context: block.layout("packet.context"),
                        event_header: block.layout("event.header"),
                        event_context: block.layout("event.context"),
                    };
                    metadata.streams.insert(id("id"), class);
                }
                "event" => {
                    let class = EventClass {
                        is_batch: block.text("name") == Some("blkkin:batch"),
                        context: block.layout("context"),
                        fields: block.layout("fields"),
                    };
                    metadata.events.insert((id("stream_id"), id("id")), class);
                }
                _ => {}
            }
        }
        if metadata.packet_header.is_none() {
            return Err(parser.error("no packet header is declared"));
        }
        Ok(metadata)
    }
}

fn unwrap_packets(mut file: &[u8]) -> Result<Vec<u8>, Error> {
    if file.starts_with(&PACKET_MAGIC.to_be_bytes()) {
        return Err(BIG_ENDIAN);
    }
    if !file.starts_with(&PACKET_MAGIC.to_le_bytes()) {
        return Ok(file.to_vec());
    }
    let mut text = Vec::new();
    while !file.is_empty() {
        let header: &[u8; PACKET_HEADER] = file.first_chunk().ok_or(Error::Truncated)?;
        let word = |index: usize| u32::from_le_bytes(header.as_chunks().0[index]);
        // After the magic number, the UUID and the checksum.
        let (content, packet) = (word(6) as usize / 8, word(7) as usize / 8);
        if word(0) != PACKET_MAGIC || content < PACKET_HEADER || content > packet {
            return Err(Error::Corrupt("a metadata packet has a damaged header"));
        }
        text.extend_from_slice(file.get(PACKET_HEADER..content).ok_or(Error::Truncated)?);
        file = file.get(packet..).unwrap_or_default();
    }
    Ok(text)
}
