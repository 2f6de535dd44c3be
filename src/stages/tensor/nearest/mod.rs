//! `nearest`: the `k` closest references to each row.
//!
//! A matrix product screens the references a tile at a time, so memory does not grow with their number. The few
//! best are then scored again in `f64`. That makes scores and ties the same on every device, and gives a near copy its
//! true small distance, which the product would lose to floating-point cancellation.
//!
//! `search` holds the references and settings, which `host` and `device` both use. `ties` says which other answers are
//! right too.

mod device;
mod host;
mod key;
mod references;
mod search;
mod ties;

use std::sync::Arc;

use self::device::DeviceNearest;
use self::search::{Nearest, NearestMetric, References};
use crate::batch::{Batch, DType, TensorType};
use crate::error::Result;
use crate::gpu::{Gpu, Slot};
use crate::plan::{ColumnKind, Disagreement, Located, Scope, Stage, Table};
use crate::tensor::{self, TensorOp, UnaryColumns};

/// The largest `k`. The time that the GPU takes to order the candidates grows as its square.
const MAX_K: usize = 1024;

pub fn build(table: &Table, scope: &mut Scope) -> Option<Box<dyn Stage>> {
    let columns = UnaryColumns::read(table, scope, &["references", "column", "metric", "k"]);
    let metric = table
        .choice("metric", &[("cosine", NearestMetric::Cosine), ("dot", NearestMetric::Dot), ("l2", NearestMetric::L2)]);
    let (k, column) = (table.or("k", 1), table.optional::<String>("column"));
    let references = references::load(table, column.as_deref(), metric)?;
    let References { count, width, .. } = references;
    if !(1..=count.min(MAX_K)).contains(&k) {
        let hint = format!("with {count} references, use 1 to {}", count.min(MAX_K));
        table.mistake("k", format!("`k` cannot be {k}"), hint);
        return None;
    }

    let UnaryColumns { input, output } = columns?;
    let shape = input.mapped_shape(table, [count, width], "references", k)?;
    let kind = |dtype| ColumnKind::Tensor(TensorType { dtype, shape: shape.clone() });
    let indices = scope.define(&output, kind(DType::I32))?;
    let scores = scope.define(&Located { value: format!("{}_score", output.value), ..output }, kind(DType::F32))?;
    Some(tensor::stage(Nearest { input, indices, scores, references, metric, k }))
}

impl TensorOp for Nearest {
    type DeviceState = DeviceNearest;

    fn run(&self, batch: &mut Batch) -> Result<()> {
        host::run(self, batch)
    }

    fn allows(&self, disagreement: &Disagreement) -> Result<bool> {
        ties::allows(self, disagreement)
    }

    fn prepare(&self, gpu: &Arc<Gpu>) -> Result<Self::DeviceState> {
        DeviceNearest::new(&self.references, gpu)
    }

    fn run_on_device(&self, device: &Self::DeviceState, batch: &mut Batch, slot: &mut Slot) -> Result<()> {
        device.run(self, batch, slot)
    }
}
