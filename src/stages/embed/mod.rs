//! `embed`: token ids to the mean of their vectors, for a whole row or for each window of it.

mod table;

use std::ops::Range;
use std::sync::Arc;

use self::table::{Rules, Vectors};
use super::normalize::{UnitLength, unit_length, vector_offsets};
use super::shared::{
    self, DeviceValues, Input, Launch, MAX_BLOCKS, Misfit, NewColumn, Op, Rows, Unary, Values, new_device_column,
    positive, simd,
};
use crate::batch::{Batch, ColumnId, Layout};
use crate::error::Result;
use crate::gpu::{DeviceBuffer, Gpu, Kernel, Slot, args};
use crate::limits::VOCABULARY;
use crate::plan::{ColumnKind, Scope, Stage, Table};

/// The vectors summed in `f32` before the sum moves to `f64`, so that long rows lose nothing.
const RUN: usize = 32;

/// The dimensions that a block of the `mean` kernel takes.
const SLICE: usize = 256;

#[derive(Clone, Copy)]
struct Windows {
    len: usize,
    stride: usize,
}

struct Embed {
    input: Input,
    output: ColumnId,
    vectors: Vectors,
    rules: Rules,
    windows: Option<Windows>,
    /// False if the ids are a tokenizer's, whose vocabulary the table is known to cover.
    check_ids: bool,
}

pub fn build(table: &Table, scope: &mut Scope) -> Option<Box<dyn Stage>> {
    let columns = Unary::read(table, scope, &["table", "normalize", "truncate", "window", "stride"]);
    let (window, stride) = (positive(table, "window"), positive(table, "stride"));
    if table.has("stride") && !table.has("window") {
        table.mistake("stride", "`stride` is the step between windows", "add `window`, the ids in each");
    }
    let windows = window.map(|len| Windows { len, stride: stride.unwrap_or(len) });
    let (normalize, truncate) = (table.unrecorded("normalize"), table.or("truncate", true));
    let (vectors, mut rules) = Vectors::load(table)?;
    if let Some(normalize) = normalize.filter(|&normalize| normalize != rules.normalize) {
        table.record("normalize", normalize);
        rules.normalize = normalize;
    }
    rules.max_tokens = rules.max_tokens.filter(|_| truncate && windows.is_none());

    let columns = columns?;
    let input = &columns.input;
    input.require(
        table,
        input.tensor.rank() == 1 && !input.tensor.dtype.is_float(),
        "it must be a list of token ids",
    )?;
    let check_ids = match scope.column(input.id).kind {
        // A tokenizer that failed to load claims every id.
        ColumnKind::Tokens { vocabulary: VOCABULARY } => true,
        ColumnKind::Tokens { vocabulary } if vocabulary > vectors.count => {
            let title = format!("the table has {} rows, and the tokenizer {vocabulary} ids", vectors.count);
            table.mistake("table", title, "use the tokenizer that this table was made for");
            return None;
        }
        ColumnKind::Tokens { .. } => false,
        _ => true,
    };
    let width = Some(vectors.width);
    let output = columns.define(scope, if windows.is_some() { vec![None, width] } else { vec![width] })?;
    Some(shared::stage(Embed { input: columns.input, output, vectors, rules, windows, check_ids }))
}

impl Embed {
    /// The windows of a row whose ids are at `ids`. The last is the first to reach the end.
    fn windows(&self, ids: Range<usize>) -> impl ExactSizeIterator<Item = Range<usize>> + use<> {
        let Windows { len, stride } = self.windows.unwrap_or(Windows { len: ids.len(), stride: 1 });
        let count = ids.len().saturating_sub(len).div_ceil(stride) + 1;
        (0..count).map(move |window| {
            let start = ids.end.min(ids.start + window * stride);
            start..ids.end.min(start + len)
        })
    }

    /// `ids` are needed only if they must be checked.
    fn rows(&self, batch: &mut Batch, layout: &Layout, ids: Option<&Values>) -> Result<Rows> {
        let mut scratch = Vec::new();
        let rows = Rows::plan(batch, &[layout], 1 + usize::from(self.windows.is_some()), |row, shape| {
            ids.map_or(Ok(()), |ids| self.check(ids.doubles(layout.range(row), &mut scratch)))?;
            shape[0] = self.windows(layout.range(row)).len();
            shape[shape.len() - 1] = self.vectors.width;
            Ok(())
        })?;
        let is_long = |row: &&usize| self.rules.max_tokens.is_some_and(|most| layout.range(**row).len() > most);
        batch.count("rows_over_max_length", rows.live.iter().filter(is_long).count() as u64);
        Ok(rows)
    }

    fn check(&self, ids: &[f64]) -> Result<(), Misfit> {
        let (name, count) = (&self.input.name.value, self.vectors.count);
        let stray = ids.iter().find(|&&id| id as usize >= count || id as usize as f64 != id);
        stray.map_or(Ok(()), |id| {
            let cause = format!("column `{name}` has the id {id}, and the table has {count} rows");
            Err(Misfit { reason: "unknown_token", cause })
        })
    }

    fn mean(&self, ids: &[u32], sum: &mut [f64], run_sum: &mut [f32]) {
        sum.fill(0.0);
        for run in ids.chunks(RUN) {
            run_sum.fill(0.0);
            simd::vectorized(
                #[inline(always)]
                || {
                    for &id in run {
                        run_sum.iter_mut().zip(self.vectors.vector(id)).for_each(|(sum, value)| *sum += value);
                    }
                    sum.iter_mut().zip(&*run_sum).for_each(|(sum, &value)| *sum += f64::from(value));
                },
            );
        }
        let count = ids.len().max(1) as f64;
        sum.iter_mut().for_each(|sum| *sum /= count);
    }
}

struct Device {
    table: DeviceBuffer<f32>,
    cut: Kernel,
    mean: Kernel,
    unit_length: Option<UnitLength>,
}

impl Op for Embed {
    type Device = Device;

    fn run(&self, batch: &mut Batch) -> Result<()> {
        let input = batch.host(self.input.id)?;
        let (layout, values, width) = (&input.layout, Values::from(&input), self.vectors.width);
        let rows = self.rows(batch, layout, self.check_ids.then_some(&values))?;
        let mut y = NewColumn::<f32>::new(batch, &rows.layout)?;
        let (mut scratch, mut ids) = (Vec::new(), Vec::new());
        let (mut mean, mut run_sum) = (vec![0.0; width], vec![0.0; width]);
        let windows = rows.live.iter().flat_map(|&row| self.windows(layout.range(row)));
        for (window, y) in windows.zip(y.values().chunks_exact_mut(width)) {
            let all = values.doubles(window, &mut scratch).iter().map(|&id| id as u32);
            ids.clear();
            ids.extend(
                all.filter(|&id| Some(id) != self.rules.unknown).take(self.rules.max_tokens.unwrap_or(usize::MAX)),
            );
            self.mean(&ids, &mut mean, &mut run_sum);
            if self.rules.normalize {
                unit_length(&mean, y);
            } else {
                y.iter_mut().zip(&mean).for_each(|(y, &mean)| *y = mean as f32);
            }
        }
        y.put(batch, self.output);
        Ok(())
    }

    fn prepare(&self, gpu: &Arc<Gpu>) -> Result<Device> {
        Ok(Device {
            table: gpu.constant(&self.vectors.values)?,
            cut: gpu.kernel("embed", "cut")?,
            mean: gpu.kernel("embed", "mean")?,
            unit_length: self.rules.normalize.then(|| UnitLength::new(gpu)).transpose()?,
        })
    }

    fn run_on(&self, device: &Device, batch: &mut Batch, slot: &mut Slot) -> Result<()> {
        let input = batch.device(self.input.id)?;
        let mut unchecked = None;
        if self.check_ids {
            batch.download(self.input.id, slot)?;
            unchecked = Some(Values::from(&batch.host(self.input.id)?));
        }
        let rows = self.rows(batch, &input.layout, unchecked.as_ref())?;
        let y = new_device_column::<f32>(batch, self.output, &rows.layout, slot)?;

        let windows = rows.live.iter().flat_map(|&row| self.windows(input.layout.range(row)));
        let windows: Vec<[u32; 2]> = windows.map(|window| [window.start as u32, window.end as u32]).collect();
        let (ids, count, windows) = (DeviceValues::from(&input), windows.len(), slot.upload(&windows)?);
        let unknown = self.rules.unknown.unwrap_or(u32::MAX);
        if let Some(most) = self.rules.max_tokens {
            slot.launch_waves(&device.cut, count, &args![ids, windows, count as u32, unknown, most as u32])?;
        }
        let Vectors { width, stride, .. } = self.vectors;
        let args = args![ids, windows, count as u32, unknown, &device.table, stride as u32 / 4, width as u32, y];
        slot.launch(&device.mean, MAX_BLOCKS.min(count * width.div_ceil(SLICE)), &args)?;
        device.unit_length.as_ref().map_or(Ok(()), |kernel| kernel.apply(y.into(), &vector_offsets(&rows), y, slot))
    }
}
