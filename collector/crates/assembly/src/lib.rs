//! Turns batches of records into traces: decoding, loss, clocks, trees and their critical path.
//! Nothing here reads a clock or touches a file.

mod assembler;
pub mod catalogue;
mod clocks;
mod critical;
mod finished;
mod messages;
mod pending;
mod record;
mod sequence;
mod streams;
mod tree;

pub use assembler::{Assembler, Loss, Wait};
pub use clocks::HostClock;
pub use finished::Remembered;
pub use pending::Pending;
pub use record::{BUCKETS, Corrupt, Counters, Request, Value};
pub use streams::Stream;
pub use tree::{Annotation, Link, SIDE, Span, State, Tree};
