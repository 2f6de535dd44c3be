//! Puts the verdicts of `dedup` in a batch: it drops or flags the duplicates, and writes the `cluster` columns.

use std::borrow::Cow;

use crate::batch::{Batch, ColumnId, DType, HostColumn, Layout, TensorType};
use crate::error::Result;
use crate::plan::{ColumnKind, Located, Scope, Table, Verdicts};

#[derive(Clone)]
pub struct DedupOutputs {
    pub verdicts: Verdicts,
    /// The columns of the kept row's name and of the cluster's size.
    cluster: Option<(ColumnId, ColumnId)>,
}

/// The cluster that a row is in.
pub struct RowCluster {
    /// The kept row, as `file:row`.
    pub kept: String,
    pub size: u64,
}

impl DedupOutputs {
    pub(super) fn read(table: &Table, scope: &mut Scope, op: &str) -> Option<Self> {
        let verdicts = Verdicts::read(table, scope, op);
        let cluster = table.item("cluster").map(|item| {
            let name: Located<String> = item.located()?;
            let kept = scope.define(&name, ColumnKind::Text)?;
            let name = Located { value: format!("{}_size", name.value), ..name };
            Some((kept, scope.define(&name, ColumnKind::Tensor(TensorType::scalar(DType::I64)))?))
        });
        Some(Self { verdicts: verdicts?, cluster: cluster.map_or(Some(None), |columns| columns.map(Some))? })
    }

    pub fn names_clusters(&self) -> bool {
        self.cluster.is_some()
    }

    /// `file` is the input's name. `cluster_of` gives `None` for a row that is alone in its cluster.
    pub fn put<'a>(
        &self,
        batch: &mut Batch,
        file: &str,
        is_duplicate: impl Fn(usize) -> bool,
        cluster_of: impl Fn(usize) -> Option<&'a RowCluster>,
    ) -> Result<()> {
        if let Some((kept, size)) = self.cluster {
            let name = |row: usize| match cluster_of(row) {
                Some(cluster) => Cow::from(&cluster.kept),
                None => format!("{file}:{}", batch.origin().first_row + row as u64).into(),
            };
            let rows = || (0..batch.rows()).map(|row| batch.keep()[row].then_some(row));
            let names = HostColumn::from_strings(rows().map(|row| row.map(name)))?;
            let sizes = rows().flatten().map(|row| cluster_of(row).map_or(1, |cluster| cluster.size as i64)).collect();
            let layout = Layout::uniform(batch.rows(), &[], names.layout.nulls())?;
            batch.put_host(size, HostColumn::from_vec(layout, sizes));
            batch.put_host(kept, names);
        }
        self.verdicts.apply(batch, |row| is_duplicate(row).then_some(0))
    }
}
