//! Union-find over one range of rows, whose trees may have their roots below the range.

use super::row_map::RowMap;
use crate::dedup::Link;
use crate::error::Result;
use crate::memory::Workspace;

/// The links whose rows are fetched together, so that their cache misses overlap.
pub(super) const LINKS_PER_BATCH: usize = 128;

/// A parent is never above its child, so a root is the first row of its tree. The parents of rows below the range are
/// not known here, so such a row counts as a root.
pub(super) struct UnionFind {
    /// Each parent plus one. A row that has no link is not set, and a root is its own parent.
    parents: RowMap<u64>,
}

impl UnionFind {
    pub fn new(rows: u64, workspace: &Workspace) -> Self {
        Self { parents: RowMap::new(rows, workspace) }
    }

    pub fn width(&self) -> u64 {
        self.parents.width()
    }

    /// Forgets all links, and moves to the range that begins at `start`.
    pub fn reset(&mut self, start: u64) -> Result<()> {
        self.parents.reset(start)
    }

    #[inline]
    pub fn parent(&self, row: u64) -> u64 {
        parent_in(&self.parents, row)
    }

    #[inline]
    pub fn set_parent(&mut self, row: u64, parent: u64) -> Result<()> {
        self.parents.set(row, parent + 1)
    }

    /// Takes up to [`LINKS_PER_BATCH`] links, each with its higher row in the range. When two roots below the range
    /// turn out to be connected, they are given to `defer`, the higher first.
    pub fn join(&mut self, batch: &[Link], mut defer: impl FnMut([u64; 2]) -> Result<()>) -> Result<()> {
        let start = self.parents.start();
        self.parents.prefetch(bytemuck::cast_slice(batch));
        // Most repeats of a link find one parent at both ends, and need no search for the roots.
        let (mut new, mut new_parents, mut count) = ([[0; 2]; LINKS_PER_BATCH], [[0; 2]; LINKS_PER_BATCH], 0);
        for link in batch {
            let (high, low) = (link.row.max(link.other), link.row.min(link.other));
            let parents = [self.parent(high), if low < start { low } else { self.parent(low) }];
            (new[count], new_parents[count]) = ([high, low], parents);
            count += usize::from(parents[0] != parents[1]);
        }
        self.parents.prefetch(new_parents[..count].as_flattened());
        for &[high, low] in &new[..count] {
            let (top, root) = self.find(high)?;
            let (other_top, other_root) = if low < start { (top, low) } else { self.find(low)? };
            if root != other_root {
                let (high_root, low_root) = (root.max(other_root), root.min(other_root));
                self.set_parent(top.max(other_top), top.min(other_top))?;
                self.set_parent(top.min(other_top), low_root)?;
                if high_root < start {
                    defer([high_root, low_root])?;
                }
            }
        }
        Ok(())
    }

    /// Returns the top of the row's tree within the range, and the root. It halves the path on the way.
    #[inline(always)]
    fn find(&mut self, mut row: u64) -> Result<(u64, u64)> {
        let start = self.parents.start();
        loop {
            let parent = self.parent(row);
            if parent < start {
                return Ok((row, parent));
            }
            let grandparent = self.parent(parent);
            if grandparent == parent || grandparent < start {
                return Ok((parent, grandparent));
            }
            self.set_parent(row, grandparent)?;
            row = grandparent;
        }
    }

    /// Gives each linked row of the range and its root, in ascending order of row.
    pub fn roots(&mut self, mut each: impl FnMut(u64, u64) -> Result<()>) -> Result<()> {
        self.parents.visit(|parents, row| {
            // The parent was visited before, so it points at the root by now.
            let parent = parent_in(parents, row);
            let root = if parent < parents.start() { parent } else { parent_in(parents, parent) };
            parents.set(row, root + 1)?;
            each(row, root)
        })
    }
}

#[inline]
fn parent_in(parents: &RowMap<u64>, row: u64) -> u64 {
    parents.get(row).checked_sub(1).unwrap_or(row)
}
