//! `embed` on text, as the `model2vec` package does it: cut the text by characters, tokenize, and take the mean.
//!
//! The tokenizer is an ordinary `tokenize` stage, which runs on an inner batch. Its ids are then put in the output
//! column, where the mean reads and replaces them.

use std::path::Path;
use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema};

use super::table::{ModelTokenizer, ROWS_OVER_MAX_LENGTH};
use crate::batch::{Batch, ColumnId, DType, DeviceColumn, HostColumn, Layout};
use crate::error::Result;
use crate::gpu::{Gpu, Kernel, Slot, args};
use crate::plan::{ColumnKind, DeviceStage, Pins, Placement, Scope, Stage, Table, TomlDocument};
use crate::stages::text::tokenize::{self, Tokenize};
use crate::tensor::{
    CommonKernels, DeviceValues, Gather, GridStrideLaunch, HostValues, RowNumbers, offsets_from_lengths,
};

/// The bits that mark the later bytes of a character in UTF-8.
const CONTINUATION_MASK: u8 = 0xc0;
const CONTINUATION: u8 = 0x80;

/// The columns of the inner batch, in the order in which the `tokenize` stage asks for them.
const TEXT: ColumnId = ColumnId(0);
const IDS: ColumnId = ColumnId(1);

/// The model's `tokenize` stage, and how many ids it has.
pub fn tokenizer(table: &Table, model: &ModelTokenizer) -> Option<(Tokenize, usize)> {
    let path = toml::Value::from(model.name.as_str());
    let keys = format!("input = 'text'\noutput = 'ids'\nspecial_text = 'match'\ntokenizer = {path}");
    let built = TomlDocument::parse(Path::new("model"), &keys).and_then(|document| {
        let schema = Schema::new(vec![Field::new("text", DataType::Utf8, true)]);
        let mut scope = Scope::new(&document, Some(schema.into()), String::new(), Pins::new());
        let stage = tokenize::build_for("embed", &document.root(), &mut scope);
        document.check()?;
        document.settings().into_iter().for_each(|(key, value)| table.record(&format!("table_{key}"), value));
        Ok(stage.map(|stage| (stage, scope.column(IDS).kind.clone())))
    });
    match built {
        Ok(Some((stage, ColumnKind::Tokens { vocabulary }))) => Some((stage, vocabulary)),
        _ => {
            let hint = "a `tokenize` stage that names this file will say what is wrong with it";
            table.mistake("table", format!("cannot load {}", model.name), hint);
            None
        }
    }
}

#[derive(Clone, Copy)]
pub struct TextColumns {
    pub text: ColumnId,
    pub output: ColumnId,
}

pub struct EmbedText {
    pub columns: TextColumns,
    pub max_chars: Option<usize>,
    pub max_tokens: Option<usize>,
    pub tokenizer: Tokenize,
    pub mean: Box<dyn Stage>,
}

/// The start and end of each row.
fn extents(layout: &Layout) -> Vec<[u32; 2]> {
    layout.offsets().array_windows().copied().collect()
}

/// The copy that puts the `kept` range of each row end to end, and the layout of the result.
fn gather_kept(layout: &Layout, kept: &[[u32; 2]]) -> (Gather, Layout) {
    let offsets = offsets_from_lengths(kept.iter().map(|[start, end]| (end - start) as usize));
    let layout = Layout::lists(offsets.clone(), layout.nulls().cloned());
    let starts = RowNumbers::Listed(kept.iter().map(|[start, _]| *start).collect());
    (Gather { starts, offsets: RowNumbers::Listed(offsets) }, layout)
}

/// Passes on the tokenizer's bad rows, and counts the rows whose text was cut. Rows that also have too many ids are
/// left for the mean to count.
fn pass_on_counts(batch: &mut Batch, inner: &Batch, whole: &Layout, max_tokens: Option<usize>) -> Result<()> {
    for bad in inner.bad_rows() {
        batch.mark_bad((bad.row - batch.origin().first_row) as usize, bad.reason, bad.cause.clone());
    }
    let (kept, ids) = (inner.layout(TEXT)?, inner.layout(IDS)?);
    let only_text_is_cut = |&row: &usize| {
        batch.keep()[row] && kept.range(row).len() < whole.range(row).len() && Some(ids.range(row).len()) <= max_tokens
    };
    batch.count(ROWS_OVER_MAX_LENGTH, (0..batch.rows()).filter(only_text_is_cut).count() as u64);
    Ok(())
}

impl Stage for EmbedText {
    fn run(&self, batch: &mut Batch) -> Result<()> {
        let text = batch.host(self.columns.text)?;
        let mut kept = extents(&text.layout);
        for (row, [start, end]) in kept.iter_mut().enumerate() {
            let bytes = text.row::<u8>(row);
            let mut starts = (*start..).zip(bytes).filter(|(_, byte)| **byte & CONTINUATION_MASK != CONTINUATION);
            let excess = self.max_chars.filter(|&max| bytes.len() > max).and_then(|max| starts.nth(max));
            *end = excess.map_or(*end, |(place, _)| place);
        }
        let (gather, layout) = gather_kept(&text.layout, &kept);
        let mut inner = batch.scratch(batch.rows());
        if let Some(budget) = batch.scratch_memory() {
            inner.set_scratch_memory(budget);
        }
        let shortened = HostValues::from(&text).gather(&gather, None, batch)?;
        inner.put_host(TEXT, HostColumn::new(layout, DType::U8, shortened.bytes));
        self.tokenizer.run(&mut inner)?;
        pass_on_counts(batch, &inner, &text.layout, self.max_tokens)?;
        batch.put_host(self.columns.output, inner.host(IDS)?);
        self.mean.run(batch)
    }

    fn placement(&self) -> Placement {
        self.tokenizer.placement()
    }

    fn on_device(&self, gpu: &Arc<Gpu>) -> Result<Box<dyn DeviceStage>> {
        Ok(Box::new(DeviceEmbedText {
            columns: self.columns,
            max_chars: self.max_chars.and_then(|max| max.try_into().ok()),
            max_tokens: self.max_tokens,
            cut: gpu.kernel("embed", "cut")?,
            common: CommonKernels::new(gpu)?,
            tokenizer: self.tokenizer.on_device(gpu)?,
            mean: self.mean.on_device(gpu)?,
        }))
    }

    fn prepare_host(&self) {
        self.tokenizer.prepare_host();
    }

    fn wanted_cache_bytes(&self) -> usize {
        self.tokenizer.wanted_cache_bytes()
    }

    fn wants_scratch_memory(&self) -> bool {
        self.tokenizer.wants_scratch_memory()
    }

    fn warnings(&self) -> Vec<String> {
        self.tokenizer.warnings()
    }

    fn details(&self) -> Vec<(&'static str, String)> {
        self.tokenizer.details()
    }
}

struct DeviceEmbedText {
    columns: TextColumns,
    max_chars: Option<u32>,
    max_tokens: Option<usize>,
    cut: Kernel,
    common: CommonKernels,
    tokenizer: Box<dyn DeviceStage>,
    mean: Box<dyn DeviceStage>,
}

impl DeviceEmbedText {
    fn shorten(&self, text: &DeviceColumn, slot: &mut Slot) -> Result<DeviceColumn> {
        let Some(max) = self.max_chars else { return Ok(text.clone()) };
        let (bytes, rows, kept) = (DeviceValues::from(text), text.layout.rows(), slot.upload(&extents(&text.layout))?);
        slot.launch_waves(&self.cut, rows, &args![text.bytes, kept, rows as u32, max])?;
        let (gather, layout) = gather_kept(&text.layout, &slot.download_vec(kept)?);
        Ok(DeviceColumn::new(layout, self.common.gather(bytes, &gather, None, slot)?.bytes))
    }
}

impl DeviceStage for DeviceEmbedText {
    fn run(&self, batch: &mut Batch, slot: &mut Slot) -> Result<()> {
        let text = batch.device(self.columns.text)?;
        let mut inner = batch.scratch(batch.rows());
        inner.put_device(TEXT, self.shorten(&text, slot)?);
        self.tokenizer.run(&mut inner, slot)?;
        pass_on_counts(batch, &inner, &text.layout, self.max_tokens)?;
        batch.put_device(self.columns.output, inner.device(IDS)?);
        self.mean.run(batch, slot)
    }
}
