//! `sheaf` on a GPU: the launches of `hip/sheaf.hip`.

use std::sync::Arc;

use super::cuts::CutMeans;
use super::glue::GlueClasses;
use super::overlap::{Overlaps, Pairing, Side};
use super::sections::BatchSections;
use super::stage::Sheaf;
use crate::batch::{Batch, ColumnId, DType, DeviceColumn};
use crate::cancel::Cancel;
use crate::error::Result;
use crate::gpu::{Arg, DeviceBuffer, DeviceSlice, Gpu, Kernel, Slot, args, kernel_struct};
use crate::tensor::{
    CommonKernels, DeviceLinear, DeviceValues, GridStrideLaunch, LiveRows, PerRow, RowNumbers, new_device_column,
};

pub struct DeviceSheaf {
    cut_means: Kernel,
    residuals: Kernel,
    summarize: Kernel,
    glue: Kernel,
    common: CommonKernels,
    /// The constants of each listed overlap's two sides.
    sides: Vec<[DeviceSide; 2]>,
}

struct DeviceSide {
    indices: Option<DeviceBuffer<u32>>,
    map: Option<DeviceLinear>,
}

impl DeviceSide {
    fn new(side: &Side, gpu: &Arc<Gpu>) -> Result<Self> {
        let indices = side.selection.indices().map(|indices| gpu.constant(indices)).transpose()?;
        Ok(Self { indices, map: side.map.as_ref().map(|map| map.upload(gpu)).transpose()? })
    }
}

kernel_struct! {
    /// One side of an overlap: where its values start in each live row. It is `Operand` in hip/sheaf.hip.
    struct Operand {
        values: DeviceValues,
        starts: PerRow,
    }
}

impl Operand {
    fn new(values: DeviceValues, starts: &RowNumbers, slot: &mut Slot) -> Result<Self> {
        Ok(Self { values, starts: PerRow::new(starts, slot)? })
    }
}

impl DeviceSheaf {
    pub fn new(sheaf: &Sheaf, gpu: &Arc<Gpu>) -> Result<Self> {
        let sides = sheaf.overlaps.listed().iter().map(|overlap| {
            let [left, right] = &overlap.sides;
            Ok([DeviceSide::new(left, gpu)?, DeviceSide::new(right, gpu)?])
        });
        Ok(Self {
            cut_means: gpu.kernel("sheaf", "cut_means")?,
            residuals: gpu.kernel("sheaf", "residuals")?,
            summarize: gpu.kernel("sheaf", "summarize")?,
            glue: gpu.kernel("sheaf", "glue")?,
            common: CommonKernels::new(gpu)?,
            sides: sides.collect::<Result<_>>()?,
        })
    }

    pub fn run(&self, sheaf: &Sheaf, batch: &mut Batch, slot: &mut Slot) -> Result<()> {
        let batch_sections = sheaf.sections.locate(batch)?;
        let columns = sheaf.sections.columns.iter().map(|column| Ok(DeviceValues::from(&batch.device(column.id)?)));
        let columns = columns.collect::<Result<_>>()?;
        let rows = batch_sections.residual_rows(batch, &sheaf.overlaps)?;
        let residual = new_device_column(batch, sheaf.residual, &rows.layout, slot)?;
        let offsets = PerRow::new(&rows.offsets(&rows.layout), slot)?;
        let work = DeviceBatch { sheaf, device: self, batch_sections, columns, rows, residual, offsets };
        work.residuals(batch.cancel(), slot)?;
        work.summarize(batch, slot)?;
        sheaf.glue.map_or(Ok(()), |output| work.glue(output, batch, slot))
    }
}

/// One batch's sections and residuals on the device.
struct DeviceBatch<'a> {
    sheaf: &'a Sheaf,
    device: &'a DeviceSheaf,
    batch_sections: BatchSections<'a>,
    columns: Vec<DeviceValues>,
    rows: LiveRows,
    residual: DeviceSlice<f32>,
    /// The offsets of the live rows in `residual`.
    offsets: PerRow,
}

impl DeviceBatch<'_> {
    fn residuals(&self, cancel: &Cancel, slot: &mut Slot) -> Result<()> {
        let Self { batch_sections, rows, .. } = self;
        let widths = || rows.per_row(|row| batch_sections.width(row, 0));
        if let Overlaps::Pattern(pairing) = self.sheaf.overlaps {
            let all = Operand::new(self.columns[0], &rows.starts(&batch_sections.layouts[0]), slot)?;
            return self.compare([all, all], &widths(), pairing, 0, slot);
        }
        if let Overlaps::Cuts { min_sections } = self.sheaf.overlaps {
            return slot.scratch(|slot| {
                let operands = self.cut_means(min_sections, slot)?;
                self.compare(operands, &widths(), Pairing::InStep, 0, slot)
            });
        }
        for (place, (overlap, constants)) in self.sheaf.overlaps.listed().iter().zip(&self.device.sides).enumerate() {
            cancel.check()?;
            let [left, right] = &overlap.sides;
            slot.scratch(|slot| {
                let operands = [self.operand(left, &constants[0], slot)?, self.operand(right, &constants[1], slot)?];
                self.compare(operands, &batch_sections.compared_widths(rows, left), Pairing::Single, place, slot)
            })?;
        }
        Ok(())
    }

    /// The means before the cuts, and those after them.
    fn cut_means(&self, min_sections: usize, slot: &mut Slot) -> Result<[Operand; 2]> {
        let Self { batch_sections, rows, .. } = self;
        let means = CutMeans::plan(batch_sections, rows);
        let (before, after) = (slot.alloc::<f32>(means.values())?, slot.alloc::<f32>(means.values())?);
        let starts = PerRow::new(&means.offsets, slot)?;
        let widths =
            rows.per_row(|row| if rows.layout.range(row).is_empty() { 0 } else { batch_sections.width(row, 0) });
        let dimensions = widths.sum();
        let args = args![
            self.device.common.convert(self.columns[0], DType::F32, slot)?.bytes,
            PerRow::new(&rows.starts(&batch_sections.layouts[0]), slot)?,
            PerRow::new(&rows.per_row(|row| batch_sections.count(row)), slot)?,
            PerRow::new(&widths.prefix_sums(), slot)?,
            rows.count() as u32,
            dimensions as u32,
            min_sections as u32,
            starts,
            before,
            after,
        ];
        slot.launch_threads(&self.device.cut_means, 2 * dimensions, &args)?;
        Ok([before, after].map(|side| Operand { values: side.into(), starts }))
    }

    fn operand(&self, side: &Side, constants: &DeviceSide, slot: &mut Slot) -> Result<Operand> {
        let column = self.columns[self.sheaf.sections.column(side.section)];
        let gather = self.batch_sections.gather(&self.rows, side)?;
        if side.is_in_place() {
            return Operand::new(column, &gather.starts, slot);
        }
        let indices = constants.indices.as_ref().map(DeviceBuffer::slice);
        let selected = self.device.common.gather(column, &gather, indices, slot)?;
        let Some((map, weights)) = side.map.as_ref().zip(constants.map.as_ref()) else {
            return Operand::new(selected, &gather.offsets, slot);
        };
        let mapped = slot.alloc(self.rows.count() * map.outputs)?;
        map.apply_on_device(weights, selected, mapped, slot)?;
        Operand::new(mapped.into(), &RowNumbers::multiples(map.outputs, self.rows.count()), slot)
    }

    fn compare(
        &self,
        operands: [Operand; 2],
        widths: &RowNumbers,
        pairing: Pairing,
        place: usize,
        slot: &mut Slot,
    ) -> Result<()> {
        let rows = self.rows.count();
        let items = if pairing == Pairing::Single { rows } else { self.residual.len() };
        let metric = self.sheaf.metric;
        let args = args![
            operands[0],
            operands[1],
            PerRow::new(widths, slot)?,
            PerRow::new(&self.rows.per_row(|row| self.batch_sections.count(row)), slot)?,
            pairing as u32,
            Arg::by_value(&[metric.kind as u32, metric.prime, metric.digits]),
            rows as u32,
            items as u32,
            self.offsets,
            place as u32,
            self.residual,
        ];
        slot.launch_waves(&self.device.residuals, items, &args)
    }

    fn summarize(&self, batch: &mut Batch, slot: &mut Slot) -> Result<()> {
        let Self { sheaf, rows, .. } = self;
        let count = rows.count();
        let scalars = rows.scalars(|_| true)?;
        let with_overlaps = rows.scalars(|row| !rows.layout.range(row).is_empty())?;
        let largest = new_device_column::<f32>(batch, sheaf.max, &scalars, slot)?;
        let worst = new_device_column::<i32>(batch, sheaf.worst, &with_overlaps, slot)?;
        let worst_offsets = PerRow::new(&rows.starts(&with_overlaps), slot)?;
        let (mut ok, mut tolerance) = (None, 0.0f32);
        if let Some((output, limit)) = sheaf.ok {
            let bytes = slot.alloc::<u8>(count)?;
            batch.put_device(output, DeviceColumn { layout: scalars, dtype: DType::Bool, bytes });
            (ok, tolerance) = (Some(bytes), limit);
        }
        let args = args![self.residual, self.offsets, count as u32, tolerance, largest, worst, worst_offsets, ok];
        slot.launch_threads(&self.device.summarize, count, &args)
    }

    fn glue(&self, output: ColumnId, batch: &mut Batch, slot: &mut Slot) -> Result<()> {
        let classes = GlueClasses::plan(batch, &self.batch_sections, &self.rows, &self.sheaf.overlaps)?;
        let rows = &classes.rows;
        let glued = new_device_column::<f32>(batch, output, &rows.layout, slot)?;
        let columns = self.columns.iter().zip(&self.batch_sections.layouts);
        let columns = columns.map(|(&values, layout)| Operand::new(values, &rows.starts(layout), slot));
        let columns: Vec<Operand> = columns.collect::<Result<_>>()?;
        let args = args![
            slot.upload_structs(columns)?,
            slot.upload(&classes.bounds)?,
            slot.upload(&classes.members)?,
            PerRow::new(&classes.first_classes, slot)?,
            PerRow::new(&rows.offsets(&rows.layout), slot)?,
            rows.count() as u32,
            glued.len() as u32,
            glued,
        ];
        slot.launch_threads(&self.device.glue, glued.len(), &args)
    }
}
