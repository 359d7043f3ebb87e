//! Packets, the units in which LTTng writes a stream, and the batches in them.

use blkkin_batch::Batch;

use crate::decode::Decoder;
use crate::metadata::StreamClass;
use crate::{Error, Metadata};

const MAGIC: u32 = 0xc1fc_1fc1;
const MAX_BYTES: u64 = 256 << 20;

/// What a packet says about itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Head {
    /// Names the stream: one CPU's buffer of one channel of one trace.
    pub stream: String,
    /// Counts the stream's packets from 0.
    pub sequence: u64,
    /// From the Unix epoch.
    pub begin_ns: i64,
    pub content_bits: u64,
    /// With padding.
    pub bytes: u64,
    /// Events that the stream has had no room for, since it began.
    pub discarded: u64,
}

impl Metadata {
    /// `packet` need not be whole.
    pub fn head(&self, packet: &[u8]) -> Result<Head, Error> {
        self.open(&mut Decoder::new(packet)).map(|(head, ..)| head)
    }

    /// All the packet's batches, or none. Other events are skipped.
    pub fn batches<'a>(&self, packet: &'a [u8]) -> Result<Vec<Batch<'a>>, Error> {
        let content_bits = self.head(packet)?.content_bits as usize;
        let content = packet.get(..content_bits.div_ceil(8)).ok_or(Error::Truncated)?;
        let mut decoder = Decoder::new(content);
        let (_, class_id, class) = self.open(&mut decoder)?;
        let mut batches = Vec::new();
        while decoder.bit() < content_bits {
            decoder.forget();
            decoder.scope(&class.event_header)?;
            let id = decoder.number("id")?;
            let event = self.events.get(&(class_id, id));
            let event = event.ok_or(Error::Undescribed { what: "event", id })?;
            decoder.scope(&class.event_context)?;
            decoder.scope(&event.context)?;
            decoder.scope(&event.fields)?;
            if event.is_batch {
                batches.push(batch(&decoder)?);
            }
        }
        Ok(batches)
    }

    fn open<'m>(
        &'m self,
        decoder: &mut Decoder<'m, '_>,
    ) -> Result<(Head, u64, &'m StreamClass), Error> {
        decoder.scope(&self.packet_header)?;
        if decoder.number::<u32>("magic")? != MAGIC {
            return Err(Error::Corrupt("no CTF packet starts here"));
        }
        let id = decoder.number("stream_id")?;
        let class = self.streams.get(&id).ok_or(Error::Undescribed { what: "stream", id })?;
        decoder.scope(&class.packet_context)?;

        let uuid = decoder.bytes("uuid")?.try_into().map_err(|_| Error::Field("uuid"))?;
        let instance: u64 = decoder.number("stream_instance_id")?;
        let begin: u64 = decoder.number("timestamp_begin")?;
        let head = Head {
            stream: format!("{:032x}-{id}-{instance}", u128::from_be_bytes(uuid)),
            sequence: decoder.number("packet_seq_num")?,
            begin_ns: self.clock_offset.saturating_add_unsigned(begin),
            content_bits: decoder.number("content_size")?,
            bytes: decoder.number::<u64>("packet_size")? / 8,
            discarded: decoder.number("events_discarded")?,
        };
        if head.bytes > MAX_BYTES {
            return Err(Error::Oversized { what: "a packet", limit: MAX_BYTES });
        }
        if !(decoder.bit() as u64..=head.bytes * 8).contains(&head.content_bits) {
            return Err(Error::Corrupt("a packet's content does not fit its size"));
        }
        Ok((head, id, class))
    }
}

fn batch<'a>(event: &Decoder<'_, 'a>) -> Result<Batch<'a>, Error> {
    let (words, []) = event.bytes("words")?.as_chunks() else { return Err(Error::Field("words")) };
    Ok(Batch {
        format: event.number("format")?,
        flags: event.number("flags")?,
        stream: event.number("stream")?,
        sequence: event.number("sequence")?,
        boot: event.number("boot")?,
        pid: event.number("pid")?,
        host: event.text("host")?,
        service: event.text("service")?,
        anchor_tick: event.number("anchor_tick")?,
        anchor_ns: event.number("anchor_ns")?,
        anchor_wall_ns: event.number("anchor_wall_ns")?,
        tick_scale: event.number("tick_scale")?,
        flushed_tick: event.number("flushed_tick")?,
        dropped: event.number("dropped")?,
        first_span: event.number("first_span")?,
        first_trace: event.number("first_trace")?,
        first_tick: event.number("first_tick")?,
        names: event.text("names")?,
        words,
    })
}
