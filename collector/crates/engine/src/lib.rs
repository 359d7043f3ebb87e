//! Leads batches through assembly to the store and the back ends.

mod engine;
mod held;
mod options;
mod recording;
mod status;

pub use blkkin_backends::Export;
pub use engine::Engine;
pub use options::Options;
