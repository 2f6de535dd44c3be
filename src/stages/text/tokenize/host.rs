//! The stage, and how it runs on the CPU.

use std::sync::Arc;

use super::columns::{ROWS_CUT, ROWS_WITH_SPECIAL_TEXT, TokenizeColumns, UNKNOWN_BYTES};
use super::device::TokenizeOnDevice;
use super::id_buffers::{self, IdBuffers};
use super::options::TokenizerSource;
use crate::batch::{Batch, HostColumn, Layout, LayoutBuilder};
use crate::error::{Error, Result};
use crate::gpu::Gpu;
use crate::plan::{DeviceStage, Placement, Scope, Stage};
use crate::tokenizer::{PostProcessor, RowEncoder, RowOutcome, Tokenizer};

pub struct Tokenize {
    /// The op that it runs for.
    pub op: &'static str,
    pub tokenizer: Arc<Tokenizer>,
    pub post_processor: PostProcessor,
    /// Whether the pipeline has the key `special_text`, and so has decided what becomes of such text.
    pub has_special_text_key: bool,
    pub columns: TokenizeColumns,
    pub details: Vec<(&'static str, String)>,
    /// How to make the stage end each row with a token.
    pub end_token_advice: &'static str,
    pub id_buffers: IdBuffers,
}

impl Stage for Tokenize {
    fn run(&self, batch: &mut Batch) -> Result<()> {
        let mut ids = self.id_buffers.take();
        let cancel = batch.cancel().clone();
        let encoder = self.tokenizer.encoder(batch.cache_bytes(), &cancel).with_scratch_memory(batch.scratch_memory());
        let layout = self.encode_rows(batch, encoder, &mut ids)?;
        self.columns.put_count(batch, &layout)?;
        // The tokenizer's cache comes first in the thread's memory.
        let keep_bytes = batch.cache_bytes().saturating_sub(self.tokenizer.cache_bytes(batch.cache_bytes()));
        let values = self.id_buffers.finish(ids, self.columns.id_type, keep_bytes, batch)?;
        batch.put_host(self.columns.ids, HostColumn::new(layout, self.columns.id_type, values));
        Ok(())
    }

    fn placement(&self) -> Placement {
        self.tokenizer.check_gpu_support().map_or_else(Placement::Host, |()| Placement::Anywhere)
    }

    fn on_device(&self, gpu: &Arc<Gpu>) -> Result<Box<dyn DeviceStage>> {
        let tokenizer = self.tokenizer.on_gpu(gpu, &self.post_processor, self.columns.id_type)?;
        Ok(Box::new(TokenizeOnDevice { tokenizer, columns: self.columns }))
    }

    fn prepare_host(&self) {
        self.tokenizer.build_cpu_tables();
    }

    fn wanted_cache_bytes(&self) -> usize {
        self.tokenizer.cache_bytes(usize::MAX) + id_buffers::MAX_KEPT_BYTES
    }

    fn wants_scratch_memory(&self) -> bool {
        self.tokenizer.fallback_reason().is_some()
    }

    fn warnings(&self) -> Vec<String> {
        let slow = "falls back to the `tokenizers` crate, on the CPU and many times slower";
        Vec::from_iter(self.tokenizer.fallback_reason().map(|reason| format!("`{}` {slow}: {reason}", self.op)))
    }

    fn missing_end_token(&self) -> Option<&'static str> {
        self.post_processor.suffix.is_empty().then_some(self.end_token_advice)
    }

    fn details(&self) -> Vec<(&'static str, String)> {
        self.details.clone()
    }
}

impl Tokenize {
    pub fn new(
        op: &'static str,
        tokenizer: Tokenizer,
        TokenizerSource { location, commit }: TokenizerSource,
        post_processor: PostProcessor,
        columns: TokenizeColumns,
        scope: &mut Scope,
    ) -> Self {
        let (engine, reason) = tokenizer.engine_and_reason();
        tracing::debug!(
            tokenizer = location,
            engine,
            reason,
            vocabulary = tokenizer.vocab_size(),
            "loaded a tokenizer"
        );
        let mut details = vec![("engine", engine.to_owned()), ("engine_reason", reason), ("tokenizer", location)];
        details.extend(commit.map(|commit| ("commit", commit)));
        let tokenizer = Arc::new(tokenizer);
        let for_later_stages = Arc::clone(&tokenizer);
        scope.set_vocabulary(columns.ids, move |text| for_later_stages.token_to_id(text));
        let (has_special_text_key, end_token_advice, id_buffers) = Default::default();
        Self { op, tokenizer, post_processor, has_special_text_key, columns, details, end_token_advice, id_buffers }
    }

    /// Appends the ids of every row that is kept, and returns their layout. The encoder's scratch memory is freed on
    /// return.
    fn encode_rows(&self, batch: &mut Batch, mut encoder: RowEncoder, ids: &mut Vec<u32>) -> Result<Layout> {
        let text = batch.host(self.columns.text)?;
        let mut layout = LayoutBuilder::new(1, batch.rows());
        for row in 0..batch.rows() {
            if !text.layout.is_valid(row) || !batch.keep()[row] {
                layout.push_null();
                continue;
            }
            let (start, row_text) = (ids.len(), text.text(row)?);
            match encoder.encode(row_text, ids)? {
                RowOutcome::Encoded { unknown_bytes } => {
                    batch.count(UNKNOWN_BYTES, unknown_bytes);
                    batch.count(ROWS_WITH_SPECIAL_TEXT, self.tokenizer.special_text().is_in(row_text).into());
                    batch.count(ROWS_CUT, self.post_processor.apply(ids, start).into());
                    layout.push(&[ids.len() - start]);
                }
                RowOutcome::Unencodable(cause) => {
                    batch.mark_bad(row, "untokenizable", format!("the tokenizer cannot encode it: {cause}"));
                    layout.push_null();
                }
                // This is not a bad row, because which rows are written must not depend on `--memory`.
                RowOutcome::NeedsMemory(cause) => {
                    let origin = batch.origin();
                    return Err(Error::input(&origin.file, format!("{}: {cause}", origin.place(row))));
                }
            }
        }
        layout.finish()
    }
}
