//! The store's tables. `harness/blkkin/store/schema.py` reads what these define.

use crate::column::{Dictionary, Integers};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Type {
    Integer,
    /// An integer that is far from its neighbours, unless it is the same.
    Key,
    Text,
}

pub struct Schema {
    pub name: &'static str,
    /// `name:t` is text and `name:k` a key. `name*24` stands for `name_0` to `name_23`.
    columns: &'static str,
}

const SPAN_COLUMNS: &str = "trace_key:k span_id parent_id host:t service:t layer:t stage:t kind:t \
    start_ns duration_ns critical_ns object:t pg:t peer:t peer_host:t";
const ANNOTATION_COLUMNS: &str = "trace_key:k span_id time_ns key:t number text:t";

pub const TRACES: Schema = Schema {
    name: "traces",
    columns: "trace_key op:t vm:t disk:t volume:t byte_offset byte_count start_ns duration_ns error \
        state:t weight host:t service:t root_only span_count cut_at:t",
};
pub const SPANS: Schema = Schema { name: "spans", columns: SPAN_COLUMNS };
pub const ANNOTATIONS: Schema = Schema { name: "annotations", columns: ANNOTATION_COLUMNS };
pub const LINKS: Schema =
    Schema { name: "links", columns: "trace_key span_id to_trace_key to_span_id" };
pub const BACKGROUND: Schema = Schema { name: "background", columns: SPAN_COLUMNS };
pub const BACKGROUND_ANNOTATIONS: Schema =
    Schema { name: "background_annotations", columns: ANNOTATION_COLUMNS };
/// The high halves of the ids that came from outside.
pub const WIDE_IDS: Schema = Schema { name: "wide_ids", columns: "trace_key high" };
pub const COUNTERS: Schema = Schema {
    name: "counters",
    columns: "time_ns host:t service:t stream:k volume_id vm:t disk:t volume:t op:t \
        requests errors bytes latency_ns bucket*24",
};
pub const HOST_FACTS: Schema = Schema { name: "host_facts", columns: "host:t key:t value:t" };
pub const CLOCKS: Schema =
    Schema { name: "clocks", columns: "host:t offset_ns uncertainty_ns drift_ppb" };
pub const LOSSES: Schema =
    Schema { name: "losses", columns: "time_ns host:t service:t cause:t batches records traces" };

/// The tables that grow with time.
pub const PARTITIONED: [&Schema; 8] = [
    &TRACES,
    &SPANS,
    &ANNOTATIONS,
    &LINKS,
    &BACKGROUND,
    &BACKGROUND_ANNOTATIONS,
    &WIDE_IDS,
    &COUNTERS,
];
/// The tables that show the present, and are replaced whole.
pub const CURRENT: [&Schema; 3] = [&HOST_FACTS, &CLOCKS, &LOSSES];

impl Schema {
    fn columns(&self) -> Vec<(String, Type)> {
        let mut columns = Vec::new();
        for column in self.columns.split_whitespace() {
            match (column.split_once(':'), column.split_once('*')) {
                (Some((name, "t")), _) => columns.push((name.into(), Type::Text)),
                (Some((name, _)), _) => columns.push((name.into(), Type::Key)),
                (_, Some((name, count))) => columns.extend(
                    (0..count.parse().unwrap_or(0))
                        .map(|n: u8| (format!("{name}_{n}"), Type::Integer)),
                ),
                _ => columns.push((column.into(), Type::Integer)),
            }
        }
        columns
    }
}

/// Rows on their way to a file.
pub struct Table {
    pub name: &'static str,
    pub columns: Vec<(String, Type)>,
    /// The integer columns, in their order.
    pub integers: Vec<Integers>,
    /// The others, in their order.
    pub dictionaries: Vec<Dictionary>,
}

impl Table {
    pub fn new(schema: &Schema) -> Self {
        let columns = schema.columns();
        let (integers, others): (Vec<_>, Vec<_>) =
            columns.iter().partition(|c| c.1 == Type::Integer);
        let integers = integers.iter().map(|_| Integers::default()).collect();
        let dictionaries = others.iter().map(|_| Dictionary::default()).collect();
        Self { name: schema.name, columns, integers, dictionaries }
    }

    pub fn rows(&self) -> usize {
        self.integers.first().map_or_else(|| self.dictionaries[0].rows(), Integers::rows)
    }

    /// Adds a row's integers, and its texts. The caller adds its keys.
    pub fn push(&mut self, integers: &[Option<i64>], texts: &[Option<&str>]) {
        self.integers.iter_mut().zip(integers).for_each(|(column, value)| column.push(*value));
        let types =
            self.columns.iter().map(|column| column.1).filter(|&kind| kind != Type::Integer);
        let columns =
            self.dictionaries.iter_mut().zip(types).filter(|column| column.1 == Type::Text);
        columns.zip(texts).for_each(|((column, _), text)| column.push_text(*text));
    }

    /// The integer columns and the others. The sizes must be those of the schema.
    pub fn split<const I: usize, const D: usize>(
        &mut self,
    ) -> (&mut [Integers; I], &mut [Dictionary; D]) {
        let columns = self
            .integers
            .as_mut_slice()
            .try_into()
            .ok()
            .zip(self.dictionaries.as_mut_slice().try_into().ok());
        columns.expect("the table has these columns")
    }

    pub fn clear(&mut self) {
        self.integers.iter_mut().for_each(Integers::clear);
        self.dictionaries.iter_mut().for_each(Dictionary::clear);
    }
}
