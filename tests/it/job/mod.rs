//! Which files a run reads and writes, and that every row is written exactly once, whatever goes wrong on the way.

mod crashes;
mod damage;
mod discovery;
pub mod fixture;
mod kubernetes;
mod many_files;
mod overwrite;
pub mod passes;
mod races;
mod rejected;
mod rerun;
pub mod s3;
mod same_pipeline;
mod servers;
pub mod shards;
mod signals;
pub mod slurm;
mod training;
mod upstream;
mod upstream_splits;
mod verify;
mod widening;
