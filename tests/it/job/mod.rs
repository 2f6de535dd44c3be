//! Which files a run reads and writes, and that every row is written exactly once, whatever goes wrong on the way.

mod crashes;
mod damage;
mod discovery;
mod fixture;
mod kubernetes;
mod many_files;
mod overwrite;
mod passes;
mod races;
mod rejected;
mod rerun;
mod s3;
mod same_pipeline;
mod servers;
mod shards;
mod signals;
mod slurm;
mod training;
mod upstream;
mod upstream_splits;
mod verify;
mod widening;
