//! `gemm`: `y = activation(x·Wᵀ + b)` over the last axis.

use std::sync::Arc;

use crate::batch::{Batch, ColumnId, Layout};
use crate::error::Result;
use crate::gpu::{Gpu, Precision, Slot};
use crate::plan::{Scope, Stage, Table};
use crate::tensor::{
    self, DeviceLinear, HostValues, InputColumn, Linear, LiveRows, OutputColumn, TensorOp, UnaryColumns,
    new_device_column, weights,
};

struct GemmOp {
    input: InputColumn,
    output: ColumnId,
    layer: Linear,
}

pub fn build(table: &Table, scope: &mut Scope) -> Option<Box<dyn Stage>> {
    let columns = UnaryColumns::read(table, scope, &["weights", "prefix", "activation", "precision"]);
    let relu = table.choice("activation", &[("none", false), ("relu", true)]);
    let precision = table.choice("precision", &Precision::ALL.map(|precision| (precision.name(), precision)));
    let layer =
        weights::load_layer(table, "weights", |file| Linear::load(file)?.with_relu(relu).with_precision(precision));
    let (columns, layer) = (columns?, layer?);

    let shape = columns.input.mapped_shape(table, [layer.outputs, layer.inputs], "weights", layer.outputs)?;
    let output = columns.define(scope, shape)?;
    Some(tensor::stage(GemmOp { input: columns.input, output, layer }))
}

impl GemmOp {
    fn rows(&self, batch: &mut Batch, input: &Layout) -> Result<LiveRows> {
        LiveRows::plan_last_axis(batch, &self.input, input, self.layer.inputs, self.layer.outputs)
    }
}

impl TensorOp for GemmOp {
    type DeviceState = DeviceLinear;

    fn run(&self, batch: &mut Batch) -> Result<()> {
        let input = batch.host(self.input.id)?;
        let rows = self.rows(batch, &input.layout)?;
        let mut y = OutputColumn::new(batch, &rows.layout)?;
        self.layer.apply(&HostValues::live(&input, &rows, batch)?, y.values(), batch)?;
        y.put(batch, self.output);
        Ok(())
    }

    fn prepare(&self, gpu: &Arc<Gpu>) -> Result<DeviceLinear> {
        self.layer.upload(gpu)
    }

    fn run_on_device(&self, device: &DeviceLinear, batch: &mut Batch, slot: &mut Slot) -> Result<()> {
        let input = batch.device(self.input.id)?;
        let rows = self.rows(batch, &input.layout)?;
        let y = new_device_column(batch, self.output, &rows.layout, slot)?;
        slot.scratch(|slot| {
            let x = device.common.gather_live(&input, &rows, slot)?;
            self.layer.apply_on_device(device, x, y, slot)
        })
    }
}
