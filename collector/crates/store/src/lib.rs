//! Keeps traces in Parquet files, as `docs/store.md` describes.

mod column;
mod compaction;
mod durable;
mod file;
mod manifest;
mod pages;
mod rows;
mod store;
mod table;

pub use rows::{Current, Rows};
pub use store::{Caps, Store, Usage};
