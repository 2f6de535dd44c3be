//! Finds the size and the best row of each cluster, and tells them to each of its rows.
//!
//! The rows are partitioned by their root. One scan of a partition fills a [`Table`] with each root's best row so far,
//! and a second sends the result to the range of each row, which puts the rows back in order.

use bytemuck::{Pod, Zeroable};
use foldhash::HashMap;
use smallvec::SmallVec;

use super::Member;
use super::range_queue::{Order, RangeQueue};
use super::row_map::RowMap;
use crate::dedup::partitions::Partitions;
use crate::error::Result;
use crate::memory::{Bucket, Buckets, MIB, Workspace, return_freed_memory};

/// A larger table would miss the cache so often that partitioning again is as fast.
const MAX_TABLE_BYTES: usize = 64 * MIB;

/// Ranges of this many rows are put in order within the cache.
const ROWS_PER_RANGE: u64 = 1 << 15;

/// It takes a sixth of the workspace until [`Winners::finish`], and then all of it.
pub(super) struct Winners {
    rows: u64,
    by_root: Partitions,
    entry: Vec<u8>,
    workspace: Workspace,
}

/// An entry of a partition is this and then the rank.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Header {
    root: u64,
    row: u64,
    rank_bytes: u64,
}

impl Winners {
    pub fn new(rows: u64, expected_clusters: u64, workspace: &Workspace) -> Self {
        let by_root = partitions(expected_clusters, 0, workspace);
        Self { rows, by_root, entry: Vec::new(), workspace: workspace.clone() }
    }

    /// Rows must come in ascending order.
    pub fn add(&mut self, row: u64, root: u64, rank: &[u8]) -> Result<()> {
        self.entry.clear();
        self.entry.extend_from_slice(bytemuck::bytes_of(&Header { root, row, rank_bytes: rank.len() as u64 }));
        self.entry.extend_from_slice(rank);
        self.by_root.push(root.into(), &self.entry)
    }

    pub fn finish(self, mut each: impl FnMut(Member) -> Result<()>) -> Result<()> {
        return_freed_memory();
        let Self { rows, by_root, workspace, .. } = self;
        let queue_workspace = workspace.with_bytes(workspace.bytes / 4);
        let wanted_width = rows.div_ceil(Buckets::max_count(queue_workspace.bytes) as u64).max(ROWS_PER_RANGE);
        let mut range = RowMap::new(wanted_width.min(rows), &workspace.with_bytes(workspace.bytes / 5 * 2));
        let mut members = RangeQueue::new(rows, range.width(), Order::Ascending, &queue_workspace);
        choose(by_root, 0, &mut Table::default(), &mut members, &workspace)?;
        return_freed_memory();

        while let Some((start, bucket)) = members.pop()? {
            range.reset(start)?;
            bucket.for_each(|[row, kept, size]: [u64; 3]| range.set(row, [kept, size]))?;
            range.visit(|range, row| {
                let [kept, size] = range.get(row);
                each(Member { row, kept, size })
            })?;
        }
        Ok(())
    }
}

fn partitions(expected_clusters: u64, depth: u32, workspace: &Workspace) -> Partitions {
    Partitions::new(expected_clusters, depth, &workspace.with_bytes(workspace.bytes / 3))
}

/// Pushes each row with its cluster's kept row and size to `members`.
fn choose(
    by_root: Partitions,
    depth: u32,
    table: &mut Table,
    members: &mut RangeQueue<3>,
    workspace: &Workspace,
) -> Result<()> {
    for bucket in by_root.into_buckets() {
        if table.fill(&bucket, (workspace.bytes / 4).min(MAX_TABLE_BYTES))? {
            for_each_entry(&bucket, |Header { root, row, .. }, _| {
                let Winner { kept, size, .. } = table.winners[&root];
                members.push([row, kept, size])
            })?;
        } else {
            let mut smaller = partitions(bucket.bytes() / size_of::<Header>() as u64, depth + 1, workspace);
            for_each_entry(&bucket, |header, entry| smaller.push(header.root.into(), entry))?;
            drop(bucket);
            choose(smaller, depth + 1, table, members, workspace)?;
        }
    }
    Ok(())
}

/// Gives each entry's header, and the whole entry.
fn for_each_entry(bucket: &Bucket, mut each: impl FnMut(Header, &[u8]) -> Result<()>) -> Result<()> {
    bucket.read(|mut block| {
        while !block.is_empty() {
            let header: Header = bytemuck::pod_read_unaligned(&block[..size_of::<Header>()]);
            let entry;
            (entry, block) = block.split_at(size_of::<Header>() + header.rank_bytes as usize);
            each(header, entry)?;
        }
        Ok(())
    })
}

#[derive(Default)]
struct Table {
    winners: HashMap<u64, Winner>,
}

struct Winner {
    kept: u64,
    size: u64,
    rank: Rank,
}

type Rank = SmallVec<[u8; 32]>;

impl Table {
    /// Returns whether the bucket's clusters fit in `bytes`. A single cluster always does.
    fn fill(&mut self, bucket: &Bucket, bytes: usize) -> Result<bool> {
        // The hash table keeps its size from bucket to bucket, so it and the long ranks each have their own share.
        // While it grows, it has up to 3.5 slots for each entry.
        let (max_clusters, max_heap_bytes) = (bytes / 5 / size_of::<(u64, Winner)>(), bytes / 4);
        let (mut heap_bytes, mut fits) = (0, true);
        self.winners.clear();
        for_each_entry(bucket, |Header { root, row, .. }, entry| {
            if !fits {
                return Ok(());
            }
            let rank = &entry[size_of::<Header>()..];
            let winner = self.winners.entry(root).or_insert(Winner { kept: row, size: 0, rank: Rank::new() });
            // Rows come in ascending order, so of equal ranks the first stays. Empty ranks need no comparison.
            if winner.size == 0 || (!winner.rank.is_empty() && rank < &winner.rank[..]) {
                heap_bytes -= heap_bytes_of(&winner.rank);
                (winner.kept, winner.rank) = (row, Rank::from_slice(rank));
                heap_bytes += heap_bytes_of(&winner.rank);
            }
            winner.size += 1;
            fits = self.winners.len() == 1 || (self.winners.len() <= max_clusters && heap_bytes <= max_heap_bytes);
            Ok(())
        })?;
        Ok(fits)
    }
}

fn heap_bytes_of(rank: &Rank) -> usize {
    if rank.spilled() { rank.capacity() } else { 0 }
}
