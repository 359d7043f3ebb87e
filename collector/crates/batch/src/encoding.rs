//! An encoded batch is its body's length, the body's CRC-32, and the body. Encoded batches are
//! laid end to end.

use std::borrow::Cow;

use crate::Batch;

/// The largest body. A batch has to fit in an LTTng sub-buffer, and is far smaller.
pub const MAX_ENCODED: usize = 4 << 20;

const PREFIX: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("a batch is cut short")]
    Truncated,
    #[error("a batch of {0} bytes is over the limit of {MAX_ENCODED}")]
    Oversized(usize),
    #[error("a batch does not match its checksum")]
    Checksum,
    #[error("a batch's fields do not fit its length")]
    Malformed,
}

impl<'a> Batch<'a> {
    /// Appends the batch to `out`, which an error leaves unchanged.
    pub fn encode(&self, out: &mut Vec<u8>) -> Result<(), Error> {
        let start = out.len();
        out.extend([0; PREFIX]);
        for number in [self.format, self.flags, self.pid] {
            out.extend(number.to_le_bytes());
        }
        for number in [
            self.stream,
            self.sequence,
            self.boot,
            self.anchor_tick,
            self.anchor_ns,
            self.anchor_wall_ns,
            self.tick_scale,
            self.flushed_tick,
            self.dropped,
            self.first_span,
            self.first_trace,
            self.first_tick,
        ] {
            out.extend(number.to_le_bytes());
        }
        for text in [&self.host, &self.service, &self.names] {
            out.extend((text.len() as u32).to_le_bytes());
            out.extend_from_slice(text.as_bytes());
        }
        out.extend_from_slice(self.words.as_flattened());

        let (prefix, body) = out[start..].split_at_mut(PREFIX);
        let length = body.len();
        if length > MAX_ENCODED {
            out.truncate(start);
            return Err(Error::Oversized(length));
        }
        prefix[..4].copy_from_slice(&(length as u32).to_le_bytes());
        prefix[4..].copy_from_slice(&crc32fast::hash(body).to_le_bytes());
        Ok(())
    }

    /// The batch at the start of `bytes`, and what follows it.
    pub fn decode(bytes: &'a [u8]) -> Result<(Self, &'a [u8]), Error> {
        let mut input = Input(bytes);
        let (length, checksum) = input.u32().zip(input.u32()).ok_or(Error::Truncated)?;
        if length as usize > MAX_ENCODED {
            return Err(Error::Oversized(length as usize));
        }
        let body = input.take(length as usize).ok_or(Error::Truncated)?;
        if crc32fast::hash(body) != checksum {
            return Err(Error::Checksum);
        }
        Ok((Input(body).batch().ok_or(Error::Malformed)?, input.0))
    }
}

/// The batches in `bytes`. An error is the last item.
pub fn decode_all(bytes: &[u8]) -> Batches<'_> {
    Batches(bytes)
}

pub struct Batches<'a>(&'a [u8]);

impl<'a> Iterator for Batches<'a> {
    type Item = Result<Batch<'a>, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let bytes = std::mem::take(&mut self.0);
        (!bytes.is_empty()).then(|| {
            let (batch, rest) = Batch::decode(bytes)?;
            self.0 = rest;
            Ok(batch)
        })
    }
}

struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    fn u32(&mut self) -> Option<u32> {
        Some(u32::from_le_bytes(self.take(4)?.try_into().ok()?))
    }

    fn u64(&mut self) -> Option<u64> {
        Some(u64::from_le_bytes(self.take(8)?.try_into().ok()?))
    }

    fn text(&mut self) -> Option<Cow<'a, str>> {
        let length = self.u32()?;
        str::from_utf8(self.take(length as usize)?).ok().map(Cow::Borrowed)
    }

    fn batch(mut self) -> Option<Batch<'a>> {
        Some(Batch {
            format: self.u32()?,
            flags: self.u32()?,
            pid: self.u32()?,
            stream: self.u64()?,
            sequence: self.u64()?,
            boot: self.u64()?,
            anchor_tick: self.u64()?,
            anchor_ns: self.u64()?,
            anchor_wall_ns: self.u64()?,
            tick_scale: self.u64()?,
            flushed_tick: self.u64()?,
            dropped: self.u64()?,
            first_span: self.u64()?,
            first_trace: self.u64()?,
            first_tick: self.u64()?,
            host: self.text()?,
            service: self.text()?,
            names: self.text()?,
            words: match self.0.as_chunks() {
                (words, []) => words,
                _ => return None,
            },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample() -> Batch<'static> {
        Batch {
            format: 1,
            flags: 2,
            stream: 3,
            sequence: 4,
            boot: 5,
            pid: 6,
            host: "nœud".into(),
            service: "osd.2".into(),
            anchor_tick: 7,
            anchor_ns: 8,
            anchor_wall_ns: 9,
            tick_scale: 10,
            flushed_tick: 11,
            dropped: 12,
            first_span: 13,
            first_trace: 14,
            first_tick: u64::MAX,
            names: "1 a work app;".into(),
            words: &[[1; 8], [2; 8]],
        }
    }

    fn encoded() -> Vec<u8> {
        let mut bytes = Vec::new();
        sample().encode(&mut bytes).unwrap();
        bytes
    }

    #[test]
    fn batches_survive_encoding() {
        let mut bytes = encoded();
        Batch::default().encode(&mut bytes).unwrap();
        assert_eq!(decode_all(&bytes).collect::<Vec<_>>(), [Ok(sample()), Ok(Batch::default())]);
    }

    #[test]
    fn every_cut_and_every_flipped_bit_is_noticed() {
        let bytes = encoded();
        for length in 0..bytes.len() {
            assert_eq!(Batch::decode(&bytes[..length]), Err(Error::Truncated));
        }
        for bit in 0..bytes.len() * 8 {
            let mut damaged = bytes.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert!(Batch::decode(&damaged).is_err(), "bit {bit}");
        }
    }

    #[test]
    fn an_oversized_batch_is_refused_both_ways() {
        let words = vec![[0; 8]; MAX_ENCODED / 8];
        let mut bytes = encoded();
        let refused = Batch { words: &words, ..sample() }.encode(&mut bytes);
        assert!(matches!(refused, Err(Error::Oversized(_))));
        assert_eq!(bytes, encoded());
        assert_eq!(Batch::decode(&[0xff; 8]), Err(Error::Oversized(u32::MAX as usize)));
    }
}
