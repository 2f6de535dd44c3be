//! Joins links into clusters and chooses the row to keep of each, in bounded memory and with no sort of the input.
//!
//! [`Components`] gives each linked row its root, the first row of its cluster. [`Winners`] groups the rows by root to
//! find each cluster's size and best row. Both work on one range of row numbers at a time: a [`row_map::RowMap`]
//! holds the present range, and a [`range_queue::RangeQueue`] holds what waits for the others.

mod components;
mod range_queue;
mod row_map;
#[cfg(test)]
mod tests;
mod union_find;
mod winners;

use components::Components;
use winners::Winners;

use super::Link;
use crate::error::{Error, Result};
use crate::memory::Workspace;

/// A row of a cluster of two or more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Member {
    pub row: u64,
    /// The row that is kept of this cluster.
    pub kept: u64,
    pub size: u64,
}

/// Says which row of a cluster to keep: the one with the least bytes, and of those the first.
pub trait Ranks {
    /// Is called at most once for each row, in ascending order, and only for rows in clusters of two or more.
    fn rank(&mut self, row: u64) -> Result<&[u8]>;
}

pub struct Clusters {
    rows: u64,
    links: u64,
    components: Components,
    workspace: Workspace,
}

impl Clusters {
    pub fn new(rows: u64, workspace: &Workspace) -> Self {
        Self { rows, links: 0, components: Components::new(rows, workspace), workspace: workspace.clone() }
    }

    /// Links may come in any order, and may be repeated.
    pub fn add(&mut self, links: &[Link]) -> Result<()> {
        for batch in links.chunks(union_find::LINKS_PER_BATCH) {
            self.workspace.cancel.check()?;
            if let Some(Link { row, other }) = batch.iter().find(|link| link.row.max(link.other) >= self.rows) {
                let rows = self.rows;
                return Err(Error::output(format!("a match joins rows {row} and {other}, but there are {rows} rows")));
            }
            self.components.add(batch)?;
        }
        self.links += links.len() as u64;
        Ok(())
    }

    /// Gives every row of every cluster of two or more, in ascending order. With no `ranks`, the first row is kept.
    pub fn finish(self, mut ranks: Option<&mut dyn Ranks>, each: impl FnMut(Member) -> Result<()>) -> Result<()> {
        let mut winners = Winners::new(self.rows, self.links.min(self.rows / 2), &self.workspace);
        self.components.finish(|row, root| match &mut ranks {
            Some(ranks) => winners.add(row, root, ranks.rank(row)?),
            None => winners.add(row, root, &[]),
        })?;
        winners.finish(each)
    }
}
