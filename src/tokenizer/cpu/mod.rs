//! Our CPU engine.
//!
//! A [`CpuEngine`] holds the tables that all threads share. They are built on first use. Each thread encodes through a
//! [`CpuEncoder`], which has a cache of pieces to itself.
//!
//! The steps are those of [`super::spec`]: `added` finds the added tokens, the normalizer and `pre_tokenizer` turn the
//! rest into pieces, and `cache` looks those up. Only the pieces that the cache misses reach `model`.

mod added;
mod bpe;
mod cache;
mod lists;
mod model;
mod pre_tokenizer;
mod simd;
mod unigram;
mod word;
mod wordpiece;

use std::sync::OnceLock;

use parking_lot::Mutex;

use self::added::{AddedTokenSearch, Segment};
use self::cache::PieceCache;
pub use self::cache::cache_bytes;
use self::model::{ModelScratch, ModelTables};
use self::pre_tokenizer::{MAX_PIECES, PieceFinder, Span, Spans};
pub use self::word::WordEncoder;
use super::normalizer::NormalizerTable;
use super::spec::{Merge, MetaspaceSplit, PreTokenizer, PrependScheme, Spec, SubwordSpec};
use super::trie::Trie;
use super::vocab::METASPACE;
use crate::cancel::{Cancel, TEXT_BYTES_PER_CHECK};
use crate::error::Result;

/// A longer piece bypasses the cache, whose buffers would hold a copy of both its text and its ids.
const LONG_PIECE_BYTES: usize = 64 << 10;

pub struct CpuEngine {
    spec: Spec,
    normalizer: NormalizerTable,
    finders: OnceLock<Finders>,
    model: OnceLock<ModelTables>,
    /// The caches of dropped encoders. There are never more than the most encoders that were alive at once.
    idle_caches: Mutex<Vec<PieceCache>>,
}

/// What divides a row into added tokens and pieces.
struct Finders {
    raw_tokens: AddedTokenSearch,
    normalized_tokens: AddedTokenSearch,
    pieces: PieceFinder,
}

impl CpuEngine {
    pub fn new(spec: Spec) -> Self {
        let normalizer = NormalizerTable::default();
        Self { spec, normalizer, finders: OnceLock::new(), model: OnceLock::new(), idle_caches: Mutex::default() }
    }

    pub fn spec(&self) -> &Spec {
        &self.spec
    }

    /// Builds every table that encoding would build on first use.
    pub fn build_tables(&self) {
        if let Spec::Subword(spec) = &self.spec {
            self.normalizer.build(&spec.normalizer);
            self.finders(spec);
            self.model(spec);
        }
    }

    /// An encoder whose cache takes at most `cache_limit` bytes, and is passed on to a later encoder when it is
    /// dropped.
    pub fn encoder<'a>(&'a self, cache_limit: usize, cancel: &'a Cancel) -> CpuEncoder<'a> {
        CpuEncoder {
            engine: self,
            cancel,
            cache: None,
            cache_limit,
            shares_cache: true,
            spans: Box::new([Span::default(); MAX_PIECES]),
            cuts: Vec::new(),
            prefixed: String::new(),
            scratch: ModelScratch::default(),
        }
    }

    /// An encoder for a single use on `text_bytes` of text. Its cache is in proportion to the text, and is freed with
    /// it.
    pub fn temporary_encoder<'a>(&'a self, text_bytes: usize, cancel: &'a Cancel) -> CpuEncoder<'a> {
        let mut encoder = self.encoder(text_bytes, cancel);
        encoder.shares_cache = false;
        encoder
    }

    /// For each id, whether a piece with this token's bytes gives just this token. Empty unless the model is BPE.
    pub fn whole_tokens(&self) -> &[bool] {
        self.bpe().map_or(&[], |bpe| &bpe.whole_tokens)
    }

    /// The merges that can ever happen, at most one for each token, in order of rank. Empty unless the model is BPE.
    pub fn reachable_merges(&self) -> &[Merge] {
        self.bpe().map_or(&[], |bpe| &bpe.reachable_merges)
    }

    fn bpe(&self) -> Option<&bpe::BpeTables> {
        let Spec::Subword(spec) = &self.spec else { return None };
        let ModelTables::Bpe(tables) = self.model(spec) else { return None };
        Some(tables)
    }

    fn model(&self, spec: &SubwordSpec) -> &ModelTables {
        self.model.get_or_init(|| ModelTables::new(spec))
    }

    fn finders(&self, spec: &SubwordSpec) -> &Finders {
        self.finders.get_or_init(|| Finders {
            raw_tokens: AddedTokenSearch::new(&spec.added_tokens, false),
            normalized_tokens: AddedTokenSearch::new(&spec.added_tokens, true),
            pieces: PieceFinder::new(spec),
        })
    }
}

/// One thread's state for encoding. Keep it for a batch. Only the cache outlives it, so the scratch memory that a huge
/// row needed is freed with it.
pub struct CpuEncoder<'a> {
    engine: &'a CpuEngine,
    cancel: &'a Cancel,
    /// Taken or made when the first piece is looked up.
    cache: Option<PieceCache>,
    cache_limit: usize,
    /// Whether the cache comes from the engine's idle ones, and goes back there.
    shares_cache: bool,
    spans: Box<Spans>,
    /// A bit for each byte of a segment, for a pre-tokenizer that cuts all of it at once.
    cuts: Vec<u64>,
    /// A copy of a segment with a space in front.
    prefixed: String,
    scratch: ModelScratch,
}

impl CpuEncoder<'_> {
    /// Appends the ids of a row, and returns how many of its bytes a trie had no token for. Only cancelling makes it
    /// fail.
    pub fn encode(&mut self, text: &str, ids: &mut Vec<u32>) -> Result<u64> {
        let (engine, cancel) = (self.engine, self.cancel);
        cancel.check()?;
        let spec = match engine.spec() {
            Spec::Subword(spec) => spec,
            Spec::Trie { trie, unk } => return match_greedily(trie, *unk, text.as_bytes(), ids, cancel),
        };
        let finders = engine.finders(spec);
        finders.raw_tokens.split(text, cancel, |segment| match segment {
            Segment::AddedToken(id) => {
                ids.push(id);
                Ok(())
            }
            Segment::Text(raw) => {
                let normalized = engine.normalizer.normalize(&spec.normalizer, &text[raw.clone()], cancel)?;
                finders.normalized_tokens.split(&normalized, cancel, |segment| match segment {
                    Segment::AddedToken(id) => {
                        ids.push(id);
                        Ok(())
                    }
                    Segment::Text(range) => {
                        self.encode_segment(spec, raw.start + range.start == 0, &normalized[range], ids)
                    }
                })
            }
        })?;
        if let Some(cache) = &mut self.cache {
            let model = engine.model(spec);
            cache.insert_pending(ids, |pieces, ids| model.encode(spec, pieces, &mut self.scratch, ids, cancel))?;
        }
        Ok(0)
    }

    /// May leave pieces pending in the cache.
    fn encode_segment(&mut self, spec: &SubwordSpec, starts_row: bool, text: &str, ids: &mut Vec<u32>) -> Result<()> {
        let Self { engine, cancel, cache, cache_limit, shares_cache, spans, cuts, prefixed, scratch } = self;
        let text = if needs_prefix_space(spec.pre_tokenizer, starts_row, text) {
            prefixed.clear();
            prefixed.extend([" ", text]);
            prefixed
        } else {
            text
        };
        let (finder, model) = (&engine.finders(spec).pieces, engine.model(spec));
        let cache = cache.get_or_insert_with(|| {
            let idle = shares_cache.then(|| engine.idle_caches.lock().pop()).flatten();
            let has_right_size = |cache: &PieceCache| cache.bytes() == cache_bytes(*cache_limit);
            idle.filter(has_right_size).unwrap_or_else(|| PieceCache::new(*cache_limit))
        });
        finder.prepare(text, cuts, cancel)?;
        let mut start = 0;
        while start < text.len() {
            cancel.check()?;
            let found = finder.next_pieces(text, cuts, start, spans);
            // Pieces are looked up together, unless there may be a long one among them.
            let group_len = if found.next - start <= LONG_PIECE_BYTES { MAX_PIECES } else { 1 };
            for group in spans[..found.count].chunks(group_len) {
                let first = group[0].start..group[0].end;
                let is_long = first.len() > LONG_PIECE_BYTES;
                if !is_long {
                    cache.look_up(text, group, ids);
                }
                if is_long || cache.has_many_pending() {
                    cache.insert_pending(ids, |pieces, ids| model.encode(spec, pieces, scratch, ids, cancel))?;
                }
                if is_long {
                    model.encode_long_piece(spec, &text[first], scratch, ids, cancel)?;
                }
            }
            start = found.next;
        }
        Ok(())
    }
}

impl Drop for CpuEncoder<'_> {
    fn drop(&mut self) {
        if self.shares_cache {
            self.engine.idle_caches.lock().extend(self.cache.take().and_then(PieceCache::into_idle));
        }
    }
}

fn needs_prefix_space(pre_tokenizer: PreTokenizer, starts_row: bool, text: &str) -> bool {
    match pre_tokenizer {
        PreTokenizer::ByteLevel { add_prefix_space, .. } => add_prefix_space && !text.starts_with(' '),
        PreTokenizer::Metaspace { split: MetaspaceSplit::Whitespace, .. } | PreTokenizer::Bert => false,
        PreTokenizer::Metaspace { prepend, .. } => {
            let applies = prepend == PrependScheme::Always || (prepend == PrependScheme::First && starts_row);
            applies && !text.starts_with(' ') && !text.starts_with(METASPACE)
        }
    }
}

/// Returns how many bytes started no token.
fn match_greedily(trie: &Trie, unk: u32, mut text: &[u8], ids: &mut Vec<u32>, cancel: &Cancel) -> Result<u64> {
    let mut unknown = 0;
    while !text.is_empty() {
        cancel.check()?;
        let left_at_next_check = text.len().saturating_sub(TEXT_BYTES_PER_CHECK);
        while text.len() > left_at_next_check {
            let found = trie.longest_match(text);
            unknown += u64::from(found.is_none());
            let (id, len) = found.unwrap_or((unk, 1));
            ids.push(id);
            text = &text[len..];
        }
    }
    Ok(unknown)
}

#[cfg(test)]
mod tests;
