//! Reads `blkkin:batch` events from the CTF 1.8 traces that LTTng 2.13 writes.
//!
//! [`Metadata`] decodes bytes. [`Follower`] finds those bytes in a tree of traces, which may
//! still be growing.

mod decode;
mod follow;
mod lexer;
mod metadata;
mod packet;
mod parser;
mod scan;
mod stream;
mod types;

pub use follow::{Damage, Follower, Losses, Position};
pub use metadata::Metadata;
pub use packet::Head;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("the data is cut short")]
    Truncated,
    #[error("{0}")]
    Corrupt(&'static str),
    #[error("{what} is over the limit of {limit} bytes")]
    Oversized { what: &'static str, limit: u64 },
    #[error("line {line} of the metadata: {problem}")]
    Syntax { line: usize, problem: String },
    /// In a live session, data can reach the disk before the metadata that describes it.
    #[error("the metadata does not describe {what} {id}")]
    Undescribed { what: &'static str, id: u64 },
    #[error("the field {0} is missing or has the wrong type")]
    Field(&'static str),
}
