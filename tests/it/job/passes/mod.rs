//! Jobs of several passes, which a `dedup` stage makes. The tests of kills, Slurm, S3 and widening take them too.

pub mod check;
pub mod damage;
mod fixture;
mod incremental;
mod memory;
mod races;
mod shards;
pub mod unreadable;

use serde_json::Value;

/// A run's `tasks_done` in each pass.
pub fn done(report: &Value) -> Vec<u64> {
    report["passes"].as_array().unwrap().iter().map(|pass| pass["tasks_done"].as_u64().unwrap()).collect()
}
