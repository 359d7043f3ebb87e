//! Parquet's encodings of a column's values. The `parquet` crate's own writer hashes every value
//! of a dictionary column, which alone would cost more than all the rest of the collector.

use crate::column::{Dictionary, Integers, NULL};

fn varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

fn zigzag(out: &mut Vec<u8>, value: i64) {
    varint(out, (value << 1 ^ value >> 63) as u64);
}

/// Definition levels, from runs of whether there is a value.
fn levels(out: &mut Vec<u8>, runs: impl Iterator<Item = (bool, u32)>) {
    let start = out.len();
    out.extend([0; 4]);
    let mut runs = runs.filter(|run| run.1 > 0).peekable();
    while let Some((present, mut rows)) = runs.next() {
        while let Some(more) = runs.next_if(|run| run.0 == present) {
            rows += more.1;
        }
        varint(out, u64::from(rows) << 1);
        out.push(present.into());
    }
    let length = (out.len() - start - 4) as u32;
    out[start..start + 4].copy_from_slice(&length.to_le_bytes());
}

/// A data page in `RLE_DICTIONARY`. Codes take whole bytes, in which zstd finds the repeats.
pub fn codes(out: &mut Vec<u8>, column: &Dictionary) {
    levels(out, column.runs.iter().map(|&(code, rows)| (code != NULL, rows)));
    let width = (column.count.saturating_sub(1).max(1).ilog2() / 8 + 1) as usize;
    out.push(width as u8 * 8);
    let runs = column.runs.iter().filter(|run| run.0 != NULL);
    let (count, values) =
        runs.clone().fold((0, 0), |sums, run| (sums.0 + 1, sums.1 + run.1 as usize));
    if width > 1 || count * 2 <= values {
        for &(code, rows) in runs {
            varint(out, u64::from(rows) << 1);
            out.extend_from_slice(&code.to_le_bytes());
            out.truncate(out.len() - 4 + width);
        }
    } else {
        varint(out, (values.div_ceil(8) as u64) << 1 | 1);
        let end = out.len() + values.next_multiple_of(8);
        for &(code, rows) in runs {
            for _ in 0..rows {
                out.push(code as u8);
            }
        }
        out.resize(end, 0);
    }
}

/// A data page in `DELTA_BINARY_PACKED`.
pub fn deltas(out: &mut Vec<u8>, column: &Integers) {
    const BLOCK: usize = 128;
    const MINIBLOCK: usize = 32;

    let mut row = 0;
    let gaps = column
        .nulls
        .iter()
        .flat_map(|&null| [(true, null - std::mem::replace(&mut row, null + 1)), (false, 1)]);
    let rest = column.rows() as u32 - column.nulls.last().map_or(0, |null| null + 1);
    levels(out, gaps.chain([(true, rest)]));

    let values = &column.values;
    for number in [BLOCK, BLOCK / MINIBLOCK, values.len()] {
        varint(out, number as u64);
    }
    zigzag(out, values.first().copied().unwrap_or(0));
    let later = values.get(1..).unwrap_or_default();
    for (block, before) in later.chunks(BLOCK).zip(values.chunks(BLOCK)) {
        let mut deltas = [0; BLOCK];
        let mut least = i64::MAX;
        for ((delta, value), before) in deltas.iter_mut().zip(block).zip(before) {
            *delta = value.wrapping_sub(*before);
            least = least.min(*delta);
        }
        deltas[..block.len()].iter_mut().for_each(|delta| *delta = delta.wrapping_sub(least));
        zigzag(out, least);
        let miniblocks = deltas.as_chunks::<MINIBLOCK>().0;
        let widths: [u32; BLOCK / MINIBLOCK] = std::array::from_fn(|index| {
            64 - miniblocks[index].iter().fold(0, |bits, delta| bits | delta).leading_zeros()
        });
        out.extend(widths.map(|width| width as u8));
        for (miniblock, width) in miniblocks.iter().zip(widths).filter(|(_, width)| *width > 0) {
            pack(out, miniblock, width);
        }
    }
}

/// Appends the low `width` bits of each value, which come to whole bytes.
fn pack(out: &mut Vec<u8>, values: &[i64], width: u32) {
    let (mut word, mut filled) = (0, 0);
    for &value in values {
        word |= (value as u64) << filled;
        filled += width;
        if filled >= 64 {
            out.extend_from_slice(&word.to_le_bytes());
            filled -= 64;
            word = (value as u64).unbounded_shr(width - filled);
        }
    }
    out.extend_from_slice(&word.to_le_bytes()[..filled as usize / 8]);
}
