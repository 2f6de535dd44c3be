//! Connected components of a graph that need not fit in memory, by Sibeyn's sweep over ranges of rows.
//!
//! A link waits for the range of its higher row. The sweep down joins each range's links, which leaves each of its rows
//! with a parent that is a root or lies in a lower range. The sweep up then passes the roots from parents to children.
//! If one range holds all rows, links are joined as they come, and there is no sweep.

use super::range_queue::{Order, RangeQueue};
use super::union_find::{LINKS_PER_BATCH, UnionFind};
use crate::dedup::Link;
use crate::error::Result;
use crate::memory::{Workspace, return_freed_memory};

/// The union-find takes two fifths of the workspace and each of two queues a sixth; the rest is for what the allocator
/// keeps. The queue of links is gone before the first root is given, which leaves that sixth to the caller.
pub(super) struct Components {
    rows: u64,
    forest: UnionFind,
    /// Each link as its higher and its lower row. It is `None` if there is one range.
    links: Option<RangeQueue<2>>,
    queue_workspace: Workspace,
}

impl Components {
    pub fn new(rows: u64, workspace: &Workspace) -> Self {
        let forest = UnionFind::new(rows, &workspace.with_bytes(workspace.bytes / 5 * 2));
        let queue_workspace = workspace.with_bytes(workspace.bytes / 6);
        let width = forest.width();
        let links = (rows > width).then(|| RangeQueue::new(rows, width, Order::Descending, &queue_workspace));
        Self { rows, forest, links, queue_workspace }
    }

    pub fn add(&mut self, batch: &[Link]) -> Result<()> {
        match &mut self.links {
            Some(links) => {
                batch.iter().try_for_each(|&Link { row, other }| links.push([row.max(other), row.min(other)]))
            }
            None => self.forest.join(batch, |_| unreachable!("no row lies below the first range")),
        }
    }

    /// Gives each linked row and the first row of its component, in ascending order of row.
    pub fn finish(mut self, each: impl FnMut(u64, u64) -> Result<()>) -> Result<()> {
        let Some(links) = self.links.take() else { return self.forest.roots(each) };
        let relatives = self.sweep_down(links)?;
        return_freed_memory();
        self.sweep_up(relatives, each)
    }

    /// Each entry of the result is a row and a relative: its child if the relative is higher, and otherwise its root.
    fn sweep_down(&mut self, mut links: RangeQueue<2>) -> Result<RangeQueue<2>> {
        let mut relatives = RangeQueue::new(self.rows, self.forest.width(), Order::Ascending, &self.queue_workspace);
        while let Some((start, bucket)) = links.pop()? {
            self.forest.reset(start)?;
            bucket.read(|block| {
                let block: Vec<Link> = bytemuck::pod_collect_to_vec(block);
                block.chunks(LINKS_PER_BATCH).try_for_each(|batch| self.forest.join(batch, |link| links.push(link)))
            })?;
            self.forest.roots(|row, root| relatives.push(if root < start { [root, row] } else { [row, root] }))?;
        }
        Ok(relatives)
    }

    fn sweep_up(&mut self, mut relatives: RangeQueue<2>, mut each: impl FnMut(u64, u64) -> Result<()>) -> Result<()> {
        let forest = &mut self.forest;
        while let Some((start, bucket)) = relatives.pop()? {
            forest.reset(start)?;
            bucket.for_each(|[row, root]: [u64; 2]| if root <= row { forest.set_parent(row, root) } else { Ok(()) })?;
            bucket.for_each(|[row, child]: [u64; 2]| {
                if child <= row {
                    return Ok(());
                }
                // A root whose children are all in higher ranges is not set yet.
                let root = forest.parent(row);
                forest.set_parent(row, root)?;
                relatives.push([child, root])
            })?;
            forest.roots(&mut each)?;
        }
        Ok(())
    }
}
