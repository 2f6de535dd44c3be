//! `embed`: token ids to the mean of their vectors, for a whole row or for each window of it.
//!
//! [`Embed`] takes the means, over an [`EmbeddingTable`]. When the input is text, [`EmbedText`] first tokenizes it.

mod table;
mod text;

use std::ops::Range;
use std::sync::Arc;

use self::table::{EmbeddingTable, Model2VecRules, ROWS_OVER_MAX_LENGTH};
use self::text::EmbedText;
use super::normalize::{NormalizeKernel, unit_length, vector_offsets};
use crate::batch::{Batch, ColumnId, DType, Layout, TensorType};
use crate::cancel::Cancel;
use crate::error::Result;
use crate::gpu::{DeviceBuffer, Gpu, Kernel, Slot, args};
use crate::limits::VOCABULARY;
use crate::plan::{ColumnKind, Located, Scope, Stage, Table};
use crate::tensor::{
    self, BadRowCause, DeviceValues, HostValues, InputColumn, LiveRows, MAX_BLOCKS, OutputColumn, TensorOp, blocks,
    new_device_column, positive, simd,
};

/// This many vectors are summed in `f32`, and that partial sum is added to an `f64`, so that long rows lose no
/// precision.
const PARTIAL_SUM_IDS: usize = 32;

/// The number of dimensions that a block of the `mean` kernel computes.
const BLOCK_DIMENSIONS: usize = 256;

#[derive(Clone, Copy)]
struct Windows {
    len: usize,
    stride: usize,
}

struct Embed {
    ids: ColumnId,
    /// The column's name, if its ids must be checked against the table. A tokenizer's ids are known to be in it.
    ids_to_check: Option<String>,
    output: ColumnId,
    vectors: EmbeddingTable,
    rules: Model2VecRules,
    windows: Option<Windows>,
}

pub fn build(table: &Table, scope: &mut Scope) -> Option<Box<dyn Stage>> {
    table.allow(&["op", "input", "output", "table", "prefix", "normalize", "truncate", "window", "stride"]);
    let (input, output) = (Scope::name(table, "input"), Scope::name(table, "output"));
    let (window, stride) = (positive(table, "window"), positive(table, "stride"));
    if table.has("stride") && !table.has("window") {
        table.mistake("stride", "`stride` is the step between windows", "add `window`, the ids in each");
    }
    let windows = window.map(|len| Windows { len, stride: stride.unwrap_or(len) });
    if let Some(len) = window.filter(|&len| stride.is_none_or(|stride| stride == len)) {
        table.record_equivalent("stride", len);
        table.record_equivalent_to_absent("stride");
    }
    let (normalize, truncate) = (table.unrecorded("normalize"), table.or("truncate", true));
    let (vectors, mut rules) = EmbeddingTable::load(table)?;
    if let Some(normalize) = normalize.filter(|&normalize| normalize != rules.normalize) {
        table.record("normalize", normalize);
        rules.normalize = normalize;
    }
    rules.max_tokens = rules.max_tokens.filter(|_| truncate && windows.is_none());

    let width = Some(vectors.width);
    let shape = if windows.is_some() { vec![None, width] } else { vec![width] };
    let kind = ColumnKind::Tensor(TensorType { dtype: DType::F32, shape });

    let input = input?;
    if let Some(model) = rules.tokenizer.take().filter(|_| scope.is_text(&input.value)) {
        let (text, output) = (scope.text(&input)?, scope.define(&output?, kind)?);
        let (tokenizer, vocabulary) = text::tokenizer(table, &model)?;
        check_vocabulary(table, &vectors, vocabulary)?;
        let max_tokens = rules.max_tokens;
        let max_chars = max_tokens.map(|max| max.saturating_mul(model.median_token_chars));
        let mean = tensor::stage(Embed { ids: output, ids_to_check: None, output, vectors, rules, windows });
        return Some(Box::new(EmbedText {
            columns: text::TextColumns { text, output },
            max_chars,
            max_tokens,
            tokenizer,
            mean,
        }));
    }
    let (ids, ids_to_check) = find_ids(table, scope, input, &vectors)?;
    let output = scope.define(&output?, kind)?;
    Some(tensor::stage(Embed { ids, ids_to_check, output, vectors, rules, windows }))
}

/// The column of ids, and its name if its ids must be checked in each batch.
fn find_ids(
    table: &Table,
    scope: &mut Scope,
    name: Located<String>,
    vectors: &EmbeddingTable,
) -> Option<(ColumnId, Option<String>)> {
    if scope.is_text(&name.value) {
        let hint = "put a `tokenize` stage first, or use a Model2Vec folder, which has its own tokenizer";
        table.mistake("input", format!("column `{}` is text, not token ids", name.value), hint);
        return None;
    }
    let input = InputColumn::named(name, scope)?;
    input.require(
        table,
        input.tensor.rank() == 1 && !input.tensor.dtype.is_float(),
        "it must be a list of token ids",
    )?;
    match scope.column(input.id).kind {
        // A tokenizer that failed to load has the largest vocabulary. That mistake is reported already.
        ColumnKind::Tokens { vocabulary: vocabulary @ ..VOCABULARY } => {
            check_vocabulary(table, vectors, vocabulary).map(|()| (input.id, None))
        }
        _ => Some((input.id, Some(input.name.value))),
    }
}

fn check_vocabulary(table: &Table, vectors: &EmbeddingTable, vocabulary: usize) -> Option<()> {
    if vocabulary > vectors.count {
        let title = format!("the table has {} rows, and the tokenizer {vocabulary} ids", vectors.count);
        table.mistake("table", title, "use the tokenizer that this table was made for");
        return None;
    }
    Some(())
}

impl Embed {
    /// The windows of a row whose ids are at `ids`. The last is the first to reach the end.
    fn windows(&self, ids: Range<usize>) -> impl ExactSizeIterator<Item = Range<usize>> + use<> {
        let ids = ids.start..ids.start + ids.len().min(self.rules.max_tokens.unwrap_or(usize::MAX));
        let Windows { len, stride } = self.windows.unwrap_or(Windows { len: ids.len(), stride: 1 });
        let count = ids.len().saturating_sub(len).div_ceil(stride) + 1;
        (0..count).map(move |window| {
            let start = ids.end.min(ids.start + window * stride);
            start..ids.end.min(start + len)
        })
    }

    /// Plans the output. The values of `ids` are needed only if they must be checked.
    fn rows(&self, batch: &mut Batch, layout: &Layout, ids: Option<&HostValues>) -> Result<LiveRows> {
        let mut scratch = Vec::new();
        let rows = LiveRows::plan(batch, &[layout], 1 + usize::from(self.windows.is_some()), |row, shape| {
            if let Some((name, ids)) = self.ids_to_check.as_ref().zip(ids) {
                blocks(layout.range(row)).try_for_each(|block| self.check(name, ids.as_f64(block, &mut scratch)))?;
            }
            shape[0] = self.windows(layout.range(row)).len();
            shape[shape.len() - 1] = self.vectors.width;
            Ok(())
        })?;
        let is_long = |row: &&usize| self.rules.max_tokens.is_some_and(|max| layout.range(**row).len() > max);
        batch.count(ROWS_OVER_MAX_LENGTH, rows.indices().iter().filter(is_long).count() as u64);
        Ok(rows)
    }

    fn check(&self, name: &str, ids: &[f64]) -> Result<(), BadRowCause> {
        let count = self.vectors.count;
        let unknown = ids.iter().find(|&&id| id as usize >= count || id as usize as f64 != id);
        unknown.map_or(Ok(()), |id| {
            let cause = format!("column `{name}` has the id {id}, and the table has {count} rows");
            Err(BadRowCause { reason: "unknown_token", cause })
        })
    }

    /// The mean of the vectors of the ids in `window`, apart from the unknown token's.
    fn mean<'a>(
        &self,
        ids: &HostValues,
        window: Range<usize>,
        buffers: &'a mut MeanBuffers,
        cancel: &Cancel,
    ) -> Result<&'a [f64]> {
        let MeanBuffers { converted, pending, partial_sum, sum } = buffers;
        sum.fill(0.0);
        let mut count = 0;
        for block in blocks(window.clone()) {
            cancel.check()?;
            let is_last = block.end == window.end;
            let all = ids.as_f64(block, converted).iter().map(|&id| id as u32);
            pending.extend(all.filter(|&id| Some(id) != self.rules.unknown));
            // Ids that do not fill a partial sum wait for the next block, so the result does not depend on the blocks.
            let ready = if is_last { pending.len() } else { pending.len() - pending.len() % PARTIAL_SUM_IDS };
            self.add_vectors(&pending[..ready], sum, partial_sum);
            pending.drain(..ready);
            count += ready;
        }
        let count = count.max(1) as f64;
        sum.iter_mut().for_each(|sum| *sum /= count);
        Ok(sum)
    }

    fn add_vectors(&self, ids: &[u32], sum: &mut [f64], partial_sum: &mut [f32]) {
        for group in ids.chunks(PARTIAL_SUM_IDS) {
            partial_sum.fill(0.0);
            simd::vectorized(
                #[inline(always)]
                || {
                    for &id in group {
                        partial_sum.iter_mut().zip(self.vectors.vector(id)).for_each(|(sum, value)| *sum += value);
                    }
                    sum.iter_mut().zip(&*partial_sum).for_each(|(sum, &value)| *sum += f64::from(value));
                },
            );
        }
    }
}

/// The scratch memory of [`Embed::mean`]: one block of ids, and two vectors.
struct MeanBuffers {
    converted: Vec<f64>,
    /// The ids that are not yet in `sum`. It is empty between windows.
    pending: Vec<u32>,
    partial_sum: Vec<f32>,
    sum: Vec<f64>,
}

struct DeviceEmbed {
    table: DeviceBuffer<f32>,
    mean: Kernel,
    unit_length: Option<NormalizeKernel>,
}

impl TensorOp for Embed {
    type DeviceState = DeviceEmbed;

    fn run(&self, batch: &mut Batch) -> Result<()> {
        let input = batch.host(self.ids)?;
        let (layout, values, width) = (&input.layout, HostValues::from(&input), self.vectors.width);
        let rows = self.rows(batch, layout, Some(&values))?;
        let mut y = OutputColumn::<f32>::new(batch, &rows.layout)?;
        let mut buffers = MeanBuffers {
            converted: Vec::new(),
            pending: Vec::new(),
            partial_sum: vec![0.0; width],
            sum: vec![0.0; width],
        };
        let windows = rows.indices().iter().flat_map(|&row| self.windows(layout.range(row)));
        for (window, y) in windows.zip(y.values().chunks_exact_mut(width)) {
            let mean = self.mean(&values, window, &mut buffers, batch.cancel())?;
            if self.rules.normalize {
                unit_length(mean, y);
            } else {
                y.iter_mut().zip(mean).for_each(|(y, &mean)| *y = mean as f32);
            }
        }
        y.put(batch, self.output);
        Ok(())
    }

    fn prepare(&self, gpu: &Arc<Gpu>) -> Result<DeviceEmbed> {
        Ok(DeviceEmbed {
            table: gpu.constant(&self.vectors.values)?,
            mean: gpu.kernel("embed", "mean")?,
            unit_length: self.rules.normalize.then(|| NormalizeKernel::new(gpu)).transpose()?,
        })
    }

    fn run_on_device(&self, device: &DeviceEmbed, batch: &mut Batch, slot: &mut Slot) -> Result<()> {
        let input = batch.device(self.ids)?;
        let mut host_ids = None;
        if self.ids_to_check.is_some() {
            batch.download(self.ids, slot)?;
            host_ids = Some(HostValues::from(&batch.host(self.ids)?));
        }
        let rows = self.rows(batch, &input.layout, host_ids.as_ref())?;
        let y = new_device_column::<f32>(batch, self.output, &rows.layout, slot)?;

        batch.check_size(y.len() / self.vectors.width * size_of::<[u32; 2]>())?;
        let windows = rows.indices().iter().flat_map(|&row| self.windows(input.layout.range(row)));
        let windows: Vec<[u32; 2]> = windows.map(|window| [window.start as u32, window.end as u32]).collect();
        let (ids, count, windows) = (DeviceValues::from(&input), windows.len(), slot.upload(&windows)?);
        let unknown = self.rules.unknown.unwrap_or(u32::MAX);
        let EmbeddingTable { width, stride, .. } = self.vectors;
        let args = args![ids, windows, count as u32, unknown, &device.table, stride as u32 / 4, width as u32, y];
        slot.launch(&device.mean, MAX_BLOCKS.min(count * width.div_ceil(BLOCK_DIMENSIONS)), &args)?;
        let Some(kernel) = &device.unit_length else { return Ok(()) };
        kernel.apply(y.into(), &vector_offsets(&rows, batch)?, y, slot)
    }
}
