//! Which files a run reads and writes, and that every row is there once whatever happens on the way.

mod crashes;
mod discovery;
mod fixture;
mod overwrite;
mod races;
mod rerun;
mod shards;
mod verify;
