//! From made-up recordings to the store. One program, so that it is linked once.

mod assembly;
mod backends;
mod damage;
mod delivery;
mod late;
mod simulation;
mod stored;
