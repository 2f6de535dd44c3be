//! Hash partitioning, which brings the entries of a key together in a bucket whose keys fit a small table.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use crate::error::Result;
use crate::memory::{Bucket, Buckets, Workspace};

/// A table of this many keys stays in a core's own cache.
const KEYS_PER_BUCKET: u64 = 8 << 10;

/// Limits the harm of an estimate that is far too low.
const MIN_BUCKETS: usize = 64;

pub(super) struct Partitions {
    buckets: Buckets,
    hasher: FixedState,
}

impl Partitions {
    /// A bucket with too many keys is partitioned again at the next `depth`, by another hash. All depths together take
    /// three quarters of the workspace, of which the first takes a half.
    pub fn new(expected_keys: u64, depth: u32, workspace: &Workspace) -> Self {
        let bytes = if depth == 0 { workspace.bytes / 2 } else { workspace.bytes.unbounded_shr(depth + 2) };
        let count = ((expected_keys / KEYS_PER_BUCKET) as usize).max(MIN_BUCKETS).min(Buckets::max_count(bytes));
        // Seeds that differ in few bits would give related hashes.
        let hasher = FixedState::with_seed(FixedState::default().hash_one(depth));
        Self { buckets: Buckets::new(count, &workspace.with_bytes(bytes)), hasher }
    }

    #[inline]
    pub fn push(&mut self, key: u128, entry: &[u8]) -> Result<()> {
        self.buckets.push(scale(self.hasher.hash_one(key), self.buckets.count()), entry)
    }

    /// Leaves out the empty ones.
    pub fn into_buckets(mut self) -> impl Iterator<Item = Bucket> {
        (0..self.buckets.count()).map(move |index| self.buckets.take(index)).filter(|bucket| bucket.bytes() > 0)
    }
}

/// Maps a hash evenly to `0..count`, with no division.
#[inline]
pub(super) fn scale(hash: u64, count: usize) -> usize {
    ((u128::from(hash) * count as u128) >> 64) as usize
}
