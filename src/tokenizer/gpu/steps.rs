//! Chooses the kernels that a tokenizer needs, and launches them in order for each batch.

use std::sync::Arc;

use arrow_buffer::bit_iterator::BitIndexIterator;
use arrow_buffer::{BooleanBuffer, NullBuffer};

use super::added::{AddedTokenKernel, SpecialTextKernel};
use super::greedy::TrieKernels;
use super::host_rows::HostRows;
use super::long_pieces::{self, LongPieceKernels, LongPieces};
use super::metaspace::MetaspaceKernel;
use super::model::ModelKernels;
use super::pre_tokenizer::SplitKernel;
use super::resources::DeviceResources;
use super::rewrite::RewriteKernels;
use super::rows::{RowKernels, TokenCounts};
use super::support::max_text_bytes;
use super::text::{Text, TokenFormat, Tokens};
use crate::batch::DeviceColumn;
use crate::cancel::Cancel;
use crate::error::{Error, Result};
use crate::gpu::{Gpu, Slot};
use crate::tokenizer::cpu::CpuEngine;
use crate::tokenizer::post_processor::PostProcessor;
use crate::tokenizer::spec::{PreTokenizer, Spec, SubwordSpec};
use crate::tokenizer::special_text::SpecialText;

/// A tokenizer that [`super::check_support`] accepts, ready on one device.
pub struct GpuTokenizer {
    steps: GpuSteps,
    rows: RowKernels,
    /// Whether ids have 32 bits rather than 16.
    wide: bool,
    /// For the rows and pieces that the kernels leave to the host.
    engine: Arc<CpuEngine>,
    special_text: Arc<SpecialText>,
    /// Keeps alive the tables that the steps point to.
    _resources: DeviceResources,
}

enum GpuSteps {
    Subword(Box<SubwordSteps>),
    Trie(TrieKernels),
}

pub struct GpuEncoding {
    pub ids: DeviceColumn,
    /// Rows that had more ids than the post-processor allows.
    pub truncated_rows: u64,
    /// Bytes that start no token of a trie.
    pub unknown_bytes: u64,
    /// Rows that spell out a special token which is not matched.
    pub special_text_rows: u64,
    /// Rows that the CPU engine encoded.
    pub host_rows: u64,
    /// The text of those rows, and of the long pieces that it encoded in other rows.
    pub host_bytes: u64,
}

/// What the kernels found in the wanted rows.
struct KernelOutcome {
    counts: TokenCounts,
    unknown_bytes: u64,
    /// Among the rows that are not left to the host.
    special_text_rows: u64,
    long_piece_bytes: u64,
}

impl GpuTokenizer {
    /// Ids are `i32` if `wide`, and otherwise `u16`.
    pub fn new(
        gpu: &Arc<Gpu>,
        engine: Arc<CpuEngine>,
        special_text: Arc<SpecialText>,
        post_processor: &PostProcessor,
        wide: bool,
    ) -> Result<GpuTokenizer> {
        let resources = DeviceResources::new(gpu);
        let steps = || match engine.spec() {
            Spec::Subword(spec) => {
                Ok(GpuSteps::Subword(SubwordSteps::new(&resources, spec, &engine, &special_text)?.into()))
            }
            Spec::Trie { trie, unk } => TrieKernels::new(&resources, trie, *unk).map(GpuSteps::Trie),
        };
        // The first batch's audit needs the CPU's tables, and every worker would wait for them then.
        let rows = || rayon::join(|| RowKernels::new(&resources, post_processor, wide), || engine.build_tables()).0;
        let (steps, rows) = rayon::join(steps, rows);
        Ok(GpuTokenizer { steps: steps?, rows: rows?, wide, engine, special_text, _resources: resources })
    }

    /// A row whose `keep` is false gives a null, and is left out of every count.
    pub fn encode(&self, text: &DeviceColumn, keep: &[bool], cancel: &Cancel, slot: &mut Slot) -> Result<GpuEncoding> {
        let wanted: NullBuffer =
            BooleanBuffer::collect_bool(keep.len(), |row| keep[row] && text.layout.is_valid(row)).into();
        let KernelOutcome { counts, unknown_bytes, special_text_rows, long_piece_bytes } =
            match (&self.steps, self.engine.spec()) {
                (_, spec) if !(1..=max_text_bytes(spec)).contains(&text.bytes.len()) => {
                    let counts = TokenCounts::for_host(&text.layout);
                    KernelOutcome { counts, unknown_bytes: 0, special_text_rows: 0, long_piece_bytes: 0 }
                }
                (GpuSteps::Subword(steps), Spec::Subword(spec)) => {
                    self.run_subword(steps, spec, text, &wanted, cancel, slot)?
                }
                (GpuSteps::Trie(greedy), _) => self.run_trie(greedy, text, &wanted, slot)?,
                (GpuSteps::Subword(_), _) => return Err(Error::internal("a trie was given a subword model's kernels")),
            };
        let for_host: Vec<usize> = wanted.valid_indices().filter(|&row| counts.is_for_host(row)).collect();
        let host = HostRows::encode(&self.engine, &self.special_text, text, &for_host, cancel, slot)?;
        let (ids, truncated_rows) = self.rows.pack(&wanted, &counts, &host, slot)?;
        Ok(GpuEncoding {
            ids,
            truncated_rows,
            unknown_bytes: unknown_bytes + host.unknown_bytes,
            special_text_rows: special_text_rows + host.special_text_rows,
            host_rows: for_host.len() as u64,
            host_bytes: long_piece_bytes + host.text_bytes,
        })
    }

    fn mark_rows(&self, column: &DeviceColumn, tallies: usize, slot: &mut Slot) -> Result<Text> {
        let offsets = slot.upload(column.layout.offsets())?;
        let row_states = slot.zeroed(offsets.len() + tallies)?;
        self.rows.mark(column.bytes, offsets, row_states, slot)
    }

    fn run_trie(
        &self,
        greedy: &TrieKernels,
        column: &DeviceColumn,
        wanted: &NullBuffer,
        slot: &mut Slot,
    ) -> Result<KernelOutcome> {
        let text = self.mark_rows(column, column.layout.rows(), slot)?;
        let counts = self.rows.count(&text, greedy.encode(&text, self.wide, slot)?, slot)?;
        let unknown_bytes = wanted.valid_indices().map(|row| u64::from(counts.tallies[row])).sum();
        Ok(KernelOutcome { counts, unknown_bytes, special_text_rows: 0, long_piece_bytes: 0 })
    }

    fn run_subword(
        &self,
        steps: &SubwordSteps,
        spec: &SubwordSpec,
        column: &DeviceColumn,
        wanted: &NullBuffer,
        cancel: &Cancel,
        slot: &mut Slot,
    ) -> Result<KernelOutcome> {
        let row_mask = long_pieces::TALLIES..long_pieces::TALLIES + wanted.len().div_ceil(32);
        let text = self.mark_rows(column, row_mask.end, slot)?;
        if let Some(kernel) = &steps.special_text {
            kernel.find(&text, text.tallies().slice(row_mask.clone()), slot)?;
        }
        let (text, tokens, long_pieces) = steps.encode(text, self.wide, &self.rows, slot)?;
        let mut counts = self.rows.count(&text, tokens, slot)?;
        let mut long_piece_bytes = 0;
        if let Some(mut pieces) = steps.long_pieces.download(&text, long_pieces, &counts.tallies, slot)? {
            pieces.retain_rows(|row| wanted.is_valid(row) && !counts.is_for_host(row));
            long_piece_bytes = pieces.bytes();
            steps.long_pieces.place(&pieces.encode(&self.engine, spec, cancel)?, tokens, slot)?;
            counts = self.rows.count(&text, tokens, slot)?;
        }
        let marked = BitIndexIterator::new(bytemuck::cast_slice(&counts.tallies[row_mask]), 0, wanted.len());
        let special_text_rows = marked.filter(|&row| wanted.is_valid(row) && !counts.is_for_host(row)).count() as u64;
        Ok(KernelOutcome { counts, unknown_bytes: 0, special_text_rows, long_piece_bytes })
    }
}

struct SubwordSteps {
    special_text: Option<SpecialTextKernel>,
    raw_tokens: Option<AddedTokenKernel>,
    rewriter: Option<RewriteKernels>,
    normalized_tokens: Option<AddedTokenKernel>,
    splitter: Splitter,
    pieces: ModelKernels,
    long_pieces: LongPieceKernels,
}

enum Splitter {
    Automaton(SplitKernel),
    Metaspace(MetaspaceKernel),
}

impl SubwordSteps {
    fn new(
        resources: &DeviceResources,
        spec: &SubwordSpec,
        engine: &CpuEngine,
        special_text: &SpecialText,
    ) -> Result<SubwordSteps> {
        let splitter = || match &spec.pre_tokenizer {
            PreTokenizer::Metaspace { split, .. } => {
                MetaspaceKernel::new(resources, spec, *split).map(Splitter::Metaspace)
            }
            _ => SplitKernel::new(resources, spec).map(Splitter::Automaton),
        };
        let added = || {
            let special_text = SpecialTextKernel::new(resources, special_text)?;
            Ok::<_, Error>((
                special_text,
                AddedTokenKernel::raw(resources, spec)?,
                AddedTokenKernel::normalized(resources, spec)?,
            ))
        };
        let ((pieces, (splitter, long_pieces)), (rewriter, added)) = rayon::join(
            || {
                rayon::join(
                    || ModelKernels::new(resources, spec, engine),
                    || (splitter(), LongPieceKernels::new(resources)),
                )
            },
            || rayon::join(|| RewriteKernels::new(resources, spec), added),
        );
        let (special_text, raw_tokens, normalized_tokens) = added?;
        Ok(SubwordSteps {
            special_text,
            raw_tokens,
            rewriter: rewriter?,
            normalized_tokens,
            splitter: splitter?,
            pieces: pieces?,
            long_pieces: long_pieces?,
        })
    }

    /// Returns the text that positions refer to, which may be a rewritten copy, its tokens, and the pieces that have
    /// none yet.
    fn encode(&self, text: Text, wide: bool, rows: &RowKernels, slot: &mut Slot) -> Result<(Text, Tokens, LongPieces)> {
        let format = TokenFormat { wide, has_added: self.raw_tokens.is_some() || self.normalized_tokens.is_some() };
        let (text, mut tokens) = self.normalize(text, format, rows, slot)?;
        if let Some(added) = &self.normalized_tokens {
            added.find(&text, tokens, self.raw_tokens.is_some(), slot)?;
        }
        let cuts = match &self.splitter {
            Splitter::Automaton(kernel) => kernel.split(&text, tokens, slot)?,
            Splitter::Metaspace(kernel) => kernel.split(&text, &mut tokens, slot)?,
        };
        Ok((text, tokens, self.pieces.encode(&text, cuts, tokens, slot)?))
    }

    /// Finds the added tokens that are matched before normalizing, and rewrites the text between them.
    fn normalize(&self, text: Text, format: TokenFormat, rows: &RowKernels, slot: &mut Slot) -> Result<(Text, Tokens)> {
        let mut found = None;
        if let Some(added) = &self.raw_tokens {
            added.find(&text, *found.insert(Tokens::new(text.len(), format, slot)?), false, slot)?;
        }
        if let Some(rewriter) = &self.rewriter
            && let Some(rewritten) = rewriter.rewrite(&text, found.unwrap_or_else(Tokens::none), format, rows, slot)?
        {
            return Ok(rewritten);
        }
        Ok((text, found.map_or_else(|| Tokens::new(text.len(), format, slot), Ok)?))
    }
}
