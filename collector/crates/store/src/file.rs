//! Parquet files: writing tables to them, and joining them.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use bytes::Bytes;
use foldhash::HashSet;
use parquet::basic::{Compression, Encoding, LogicalType, Repetition, Type as Physical, ZstdLevel};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::column::writer::ColumnCloseResult;
use parquet::data_type::DataType;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{FileReader, RowGroupReader, SerializedFileReader};
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedFileWriter, SerializedPageWriter, TrackedWrite};
use parquet::schema::types::{ColumnDescPtr, Type as Field};

use crate::column::{Dictionary, Integers, NULL};
use crate::pages;
use crate::table::{Table, Type};

/// A table is written out when it has this many rows.
pub const GROUP_ROWS: usize = 250_000;
/// When files are joined, a row group of this size is copied as it is.
const COPIED_ROWS: i64 = 16_000;

/// Turns columns into column chunks, with memory that it keeps.
pub struct Encoder {
    zstd: zstd::bulk::Compressor<'static>,
    page: Vec<u8>,
}

impl Encoder {
    pub fn new() -> Result<Self> {
        Ok(Self { zstd: zstd::bulk::Compressor::new(1)?, page: Vec::new() })
    }

    fn integers(
        &mut self,
        descriptor: ColumnDescPtr,
        column: &Integers,
    ) -> Result<(Bytes, ColumnCloseResult)> {
        self.page.clear();
        pages::deltas(&mut self.page, column);
        // Only times are worth skipping row groups by.
        let statistics = matches!(descriptor.name(), "start_ns" | "time_ns").then(|| {
            let (least, most) =
                (column.values.iter().copied().min(), column.values.iter().copied().max());
            Statistics::int64(least, most, None, Some(column.nulls.len() as u64), false)
        });
        self.chunk(descriptor, column.rows(), None, statistics)
    }

    fn codes(
        &mut self,
        descriptor: ColumnDescPtr,
        rows: usize,
        column: &Dictionary,
    ) -> Result<(Bytes, ColumnCloseResult)> {
        self.page.clear();
        pages::codes(&mut self.page, column);
        self.chunk(descriptor, rows, Some(column), None)
    }

    /// A chunk of the data page in `self.page`, after that of its dictionary.
    fn chunk(
        &mut self,
        descriptor: ColumnDescPtr,
        rows: usize,
        dictionary: Option<&Dictionary>,
        statistics: Option<Statistics>,
    ) -> Result<(Bytes, ColumnCloseResult)> {
        let mut sink = TrackedWrite::new(Vec::new());
        let mut writer = SerializedPageWriter::new(&mut sink);
        let (mut encoding, mut plain_size) = (Encoding::DELTA_BINARY_PACKED, 0);
        if let Some(dictionary) = dictionary {
            let page = Page::DictionaryPage {
                buf: self.zstd.compress(&dictionary.entries)?.into(),
                num_values: dictionary.count,
                encoding: Encoding::PLAIN,
                is_sorted: false,
            };
            let written = writer.write_page(CompressedPage::new(page, dictionary.entries.len()))?;
            (encoding, plain_size) = (Encoding::RLE_DICTIONARY, written.uncompressed_size);
        }
        // Spans' times are noise, which zstd works long on and hardly shrinks.
        let noise = matches!(descriptor.name(), "start_ns" | "duration_ns");
        let (compression, buffer) = match noise {
            true => (Compression::UNCOMPRESSED, self.page.clone()),
            false => (Compression::ZSTD(ZstdLevel::default()), self.zstd.compress(&self.page)?),
        };
        let page = Page::DataPage {
            buf: buffer.into(),
            num_values: rows as u32,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        let written = writer.write_page(CompressedPage::new(page, self.page.len()))?;
        let bytes = Bytes::from(sink.into_inner()?);
        let encodings =
            [Encoding::RLE, encoding].into_iter().chain(dictionary.map(|_| Encoding::PLAIN));
        let mut metadata = ColumnChunkMetaData::builder(descriptor)
            .set_compression(compression)
            .set_encodings(encodings.collect())
            .set_num_values(rows as i64)
            .set_dictionary_page_offset(dictionary.map(|_| 0))
            .set_data_page_offset(written.offset as i64)
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size((plain_size + written.uncompressed_size) as i64);
        if let Some(statistics) = statistics {
            metadata = metadata.set_statistics(statistics);
        }
        Ok((bytes, closed(metadata.build()?, rows as u64)))
    }
}

fn closed(metadata: ColumnChunkMetaData, rows_written: u64) -> ColumnCloseResult {
    let bytes_written = metadata.compressed_size() as u64;
    ColumnCloseResult {
        bytes_written,
        rows_written,
        metadata,
        bloom_filter: None,
        column_index: None,
        offset_index: None,
    }
}

pub struct Writer(SerializedFileWriter<File>);

impl Writer {
    pub fn create(path: &Path, table: &Table) -> Result<Self> {
        let fields = table.columns.iter().map(|(name, kind)| {
            let field = match kind {
                Type::Text => Field::primitive_type_builder(name, Physical::BYTE_ARRAY)
                    .with_logical_type(Some(LogicalType::String)),
                _ => Field::primitive_type_builder(name, Physical::INT64),
            };
            Ok(Arc::new(field.with_repetition(Repetition::OPTIONAL).build()?))
        });
        let schema =
            Field::group_type_builder(table.name).with_fields(fields.collect::<Result<_>>()?);
        let file = crate::durable::create(path)?;
        Ok(Self(SerializedFileWriter::new(file, Arc::new(schema.build()?), Arc::default())?))
    }

    /// Moves the table's rows into a row group.
    pub fn write(&mut self, table: &mut Table, encoder: &mut Encoder) -> Result<()> {
        let rows = table.rows();
        if rows == 0 {
            return Ok(());
        }
        let descriptors = self.0.schema_descr().columns().to_vec();
        let mut group = self.0.next_row_group()?;
        let (mut integers, mut dictionaries) = (0, 0);
        for (descriptor, (_, kind)) in descriptors.into_iter().zip(&table.columns) {
            let (bytes, closed) = if *kind == Type::Integer {
                integers += 1;
                encoder.integers(descriptor, &table.integers[integers - 1])?
            } else {
                dictionaries += 1;
                encoder.codes(descriptor, rows, &table.dictionaries[dictionaries - 1])?
            };
            group.append_column(&bytes, closed)?;
        }
        group.close()?;
        table.clear();
        Ok(())
    }

    /// Appends another file's rows, but for those of `unwanted` traces, and returns how many those
    /// were. Rows of small row groups gather in `table`.
    pub fn append(
        &mut self,
        source: Bytes,
        unwanted: &HashSet<u64>,
        table: &mut Table,
        encoder: &mut Encoder,
    ) -> Result<usize> {
        let reader = SerializedFileReader::new(source.clone())?;
        ensure!(
            reader.metadata().file_metadata().schema_descr() == self.0.schema_descr(),
            "it has other columns"
        );
        let mut left_out = 0;
        for (index, metadata) in reader.metadata().row_groups().iter().enumerate() {
            let rows = reader.get_row_group(index)?;
            let skipped = rows_of(&*rows, unwanted)?;
            left_out += skipped.len();
            if metadata.num_rows() < COPIED_ROWS || !skipped.is_empty() {
                read(&*rows, &skipped, table)?;
                if table.rows() >= GROUP_ROWS / 2 {
                    self.write(table, encoder)?;
                }
                continue;
            }
            self.write(table, encoder)?;
            let mut group = self.0.next_row_group()?;
            for column in metadata.columns() {
                group.append_column(&source, closed(column.clone(), metadata.num_rows() as u64))?;
            }
            group.close()?;
        }
        Ok(left_out)
    }

    /// Returns the file's size.
    pub fn close(self) -> Result<u64> {
        Ok(self.0.into_inner()?.metadata()?.len())
    }
}

/// Whether the file has a row of one of the traces.
pub fn holds(path: &Path, traces: &HashSet<u64>) -> Result<bool> {
    let reader = SerializedFileReader::new(File::open(path)?)?;
    for index in 0..reader.num_row_groups() {
        if !rows_of(&*reader.get_row_group(index)?, traces)?.is_empty() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The numbers of the traces' rows, in order.
fn rows_of(group: &dyn RowGroupReader, traces: &HashSet<u64>) -> Result<Vec<usize>> {
    let (mut found, mut row) = (Vec::new(), 0);
    if !traces.is_empty()
        && group
            .metadata()
            .columns()
            .first()
            .is_some_and(|c| c.column_descr().name() == "trace_key")
        && let ColumnReader::Int64ColumnReader(reader) = group.get_column_reader(0)?
    {
        each(reader, group.metadata().num_rows() as usize, &[], |key| {
            found.extend(key.filter(|&&key| traces.contains(&(key as u64))).map(|_| row));
            row += 1;
        })?;
    }
    Ok(found)
}

fn each<T: DataType>(
    mut reader: ColumnReaderImpl<T>,
    rows: usize,
    mut skipped: &[usize],
    mut take: impl FnMut(Option<&T::T>),
) -> Result<()> {
    let (mut levels, mut values) = (Vec::new(), Vec::new());
    reader.read_records(rows, Some(&mut levels), None, &mut values)?;
    ensure!(levels.len() == rows, "a column is cut short");
    let mut values = values.iter();
    for (row, &level) in levels.iter().enumerate() {
        let value = if level == 0 { None } else { values.next() };
        match skipped {
            [first, rest @ ..] if *first == row => skipped = rest,
            _ => take(value),
        }
    }
    Ok(())
}

fn read(group: &dyn RowGroupReader, skipped: &[usize], table: &mut Table) -> Result<()> {
    let rows = group.metadata().num_rows() as usize;
    let (mut integers, mut dictionaries) =
        (table.integers.iter_mut(), table.dictionaries.iter_mut());
    for (index, (name, kind)) in table.columns.iter().enumerate() {
        match (kind, group.get_column_reader(index)?) {
            (Type::Integer, ColumnReader::Int64ColumnReader(reader)) => {
                let column = integers.next().expect("a column for each type");
                each(reader, rows, skipped, |value| column.push(value.copied()))?;
            }
            (Type::Key, ColumnReader::Int64ColumnReader(reader)) => {
                let column = dictionaries.next().expect("a column for each type");
                each(reader, rows, skipped, |key| {
                    column.push_key(key.map_or(0, |&key| key as u64), 1)
                })?;
            }
            (Type::Text, ColumnReader::ByteArrayColumnReader(reader)) => {
                let column = dictionaries.next().expect("a column for each type");
                each(reader, rows, skipped, |text| {
                    let code = text.map_or(NULL, |text| column.text_code(text.data()));
                    column.repeat(code, 1);
                })?;
            }
            _ => bail!("column {name} has another type"),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use parquet::record::Field as Cell;

    use super::*;
    use crate::table::ANNOTATIONS;

    /// Writes random rows, and returns them as the `parquet` crate would show them.
    fn write_random(path: &Path, rows: usize, random: &mut fastrand::Rng) -> Vec<Vec<Cell>> {
        let mut table = Table::new(&ANNOTATIONS);
        let (bits, words, nulls) =
            (random.u32(..64), 1 << random.u32(..11), random.f32() * 1.3 - 0.15);
        let mut expected = Vec::new();
        for _ in 0..rows {
            let key = random.u64(..words).wrapping_mul(u64::MAX / 7);
            let integers = [(); 3].map(|()| (random.f32() > nulls).then(|| random.i64(..) >> bits));
            let texts = [(); 2].map(|()| {
                (random.f32() > nulls)
                    .then(|| "é".repeat(random.usize(..3)) + &random.u64(..words).to_string())
            });
            table.dictionaries[0].push_key(key, 1);
            table.push(&integers, &texts.each_ref().map(Option::as_deref));
            let [a, b, c] = integers.map(|value| value.map_or(Cell::Null, Cell::Long));
            let [d, e] = texts.map(|value| value.map_or(Cell::Null, Cell::Str));
            expected.push(vec![Cell::Long(key as i64), a, b, d, c, e]);
        }
        let mut writer = Writer::create(path, &table).unwrap();
        writer.write(&mut table, &mut Encoder::new().unwrap()).unwrap();
        writer.close().unwrap();
        expected
    }

    fn read_back(path: &Path) -> Vec<Vec<Cell>> {
        let rows = SerializedFileReader::new(File::open(path).unwrap()).unwrap().into_iter();
        rows.map(|row| row.unwrap().into_columns().into_iter().map(|c| c.1).collect()).collect()
    }

    #[test]
    fn the_parquet_crate_reads_what_was_written_and_joined() {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(3));
        let (part, whole) = (folder.path().join("part"), folder.path().join("whole"));
        let (mut table, mut encoder) = (Table::new(&ANNOTATIONS), Encoder::new().unwrap());
        let mut writer = Writer::create(&whole, &table).unwrap();
        let mut all = Vec::new();
        for rows in (1..300).chain([COPIED_ROWS as usize, COPIED_ROWS as usize + 1, 1000]) {
            let expected = write_random(&part, rows, &mut random);
            assert_eq!(read_back(&part), expected, "{rows} rows");
            let unwanted: HashSet<u64> = (rows % 2 == 1).then_some(0).into_iter().collect();
            let before = all.len();
            all.extend(expected.into_iter().filter(|row| rows % 2 == 0 || row[0] != Cell::Long(0)));
            let source = std::fs::read(&part).unwrap().into();
            let left_out = writer.append(source, &unwanted, &mut table, &mut encoder).unwrap();
            assert_eq!(holds(&part, &unwanted).unwrap(), left_out > 0);
            assert_eq!(all.len() + left_out, before + rows);
        }
        writer.write(&mut table, &mut encoder).unwrap();
        writer.close().unwrap();
        assert!(read_back(&whole) == all);
    }
}
