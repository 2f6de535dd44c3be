//! Turns pieces into tokens on the device. Each piece is looked up whole, and the model's own kernel takes those that
//! are not one token.

use std::borrow::Cow;

use rayon::prelude::*;

use super::long_pieces::LongPieces;
use super::merges::Symbols;
use super::resources::DeviceResources;
use super::spaces::{whitespace, with_spaces};
use super::tables::{PieceTable, SKIPPED, TrieTable};
use super::text::{LARGEST_TILE, Text, Tokens};
use crate::cancel::Cancel;
use crate::error::Result;
use crate::gpu::{Arg, DeviceSlice, Kernel, Slot, args, kernel_struct};
use crate::tokenizer::cpu::{CpuEngine, WordEncoder};
use crate::tokenizer::spec::{Alphabet, Bpe, Model, SubwordSpec, Unigram, WordPiece};
use crate::tokenizer::trie::Trie;
use crate::tokenizer::vocab::{METASPACE, Vocab};

const FILE: &str = "tokenize_pieces";
const QUEUES: usize = 11;

/// The longest piece that `merge` has shared memory for.
const MAX_MERGE_BYTES: usize = 512;

/// The longest piece of the last queue. One thread walks through it, and the batch waits for that.
const MAX_QUEUED_BYTES: usize = 4 << (QUEUES - 1);

/// `best_paths` keeps a score for each byte that a token can reach.
pub const MAX_UNIGRAM_TOKEN_BYTES: usize = 64;

/// The model's kernel divides the queues among however many blocks it is given. It gets one block for this much text.
const TEXT_PER_BLOCK: usize = 8192;

kernel_struct! {
    struct Queues {
        starts: DeviceSlice<u32>,
        lens: DeviceSlice<u32>,
        max_bytes: u32,
        unused: u32,
    }
}

kernel_struct! {
    struct WordPieces {
        trie: TrieTable,
        continuing_root: u32,
        max_chars: u32,
        unk: u32,
        unused: u32,
    }
}

kernel_struct! {
    struct UnigramModel {
        trie: TrieTable,
        scores: DeviceSlice<u8>,
        unknown_score_bits: u64,
        unk: u32,
        unused: u32,
    }
}

pub struct ModelKernels {
    look_up: Kernel,
    whole_pieces: PieceTable,
    kernel: Kernel,
    model: Arg,
    max_piece_bytes: usize,
    /// Whether the kernel takes a byte of scratch memory for each byte of the text.
    needs_scratch: bool,
}

impl ModelKernels {
    pub fn new(resources: &DeviceResources, spec: &SubwordSpec, engine: &CpuEngine) -> Result<ModelKernels> {
        let ((whole_pieces, model), file, kernel) = match &spec.model {
            Model::Bpe(bpe) => (bpe_tables(resources, &spec.vocab, bpe, engine)?, FILE, "merge"),
            Model::WordPiece(model) => (word_piece_tables(resources, &spec.vocab, model)?, FILE, "word_pieces"),
            Model::Unigram(model) => {
                (unigram_tables(resources, spec, model, engine)?, "tokenize_unigram", "best_paths")
            }
        };
        Ok(ModelKernels {
            look_up: resources.kernel(FILE, "look_up")?,
            whole_pieces,
            kernel: resources.kernel(file, kernel)?,
            model,
            max_piece_bytes: if matches!(spec.model, Model::Bpe(_)) { MAX_MERGE_BYTES } else { MAX_QUEUED_BYTES },
            needs_scratch: matches!(spec.model, Model::Unigram(_)),
        })
    }

    /// Writes the tokens of each piece to `tokens`, which already holds the added tokens. Returns the pieces that it
    /// left out for their length.
    pub fn encode(&self, text: &Text, cuts: DeviceSlice<u32>, tokens: Tokens, slot: &mut Slot) -> Result<LongPieces> {
        let long_pieces = LongPieces::new(text, self.max_piece_bytes, slot)?;
        slot.scratch(|slot| {
            let (starts, lens) = (slot.alloc(text.len() + QUEUES)?, slot.zeroed(QUEUES)?);
            let queues = Queues { starts, lens, max_bytes: self.max_piece_bytes as u32, unused: 0 };
            let tiles = text.len() / LARGEST_TILE + 1;
            slot.launch(&self.look_up, tiles, &args![text, cuts, self.whole_pieces, tokens, queues, long_pieces])?;
            let mut arguments = Vec::from(args![text, cuts, self.model.clone(), tokens, queues]);
            if self.needs_scratch {
                arguments.push(slot.alloc::<u8>(text.len())?.into());
            }
            slot.launch(&self.kernel, text.len().div_ceil(TEXT_PER_BLOCK), &arguments)
        })?;
        Ok(long_pieces)
    }
}

/// The pieces that are one token, and the argument of the kernel that takes the others. A single byte is never queued,
/// so one that is not in the table leaves its row to the host.
type Tables = (PieceTable, Arg);

fn bpe_tables(resources: &DeviceResources, vocab: &Vocab, bpe: &Bpe, engine: &CpuEngine) -> Result<Tables> {
    let symbols = Symbols::new(vocab, bpe, engine.reachable_merges());
    let whole_pieces = || {
        let mut pieces: Vec<_> = symbols.bytes().map(|(byte, id)| (Cow::Owned(vec![byte]), id)).collect();
        let is_whole = engine.whole_tokens();
        let whole = vocab.iter().filter(|&(id, _)| is_whole[id as usize]);
        pieces.extend(whole.filter_map(|(id, token)| match bpe.alphabet {
            Alphabet::Bytes => Some((token.into(), id)),
            Alphabet::Chars => Some((with_spaces(token)?, id)),
        }));
        PieceTable::new(resources, &pieces)
    };
    let (whole_pieces, merges) = rayon::join(whole_pieces, || symbols.upload(resources));
    Ok((whole_pieces?, merges?.into()))
}

fn word_piece_tables(resources: &DeviceResources, vocab: &Vocab, model: &WordPiece) -> Result<Tables> {
    let mut pieces: Vec<_> = whitespace().map(|c| (c.to_string().into_bytes(), SKIPPED)).collect();
    let words = vocab.iter().filter(|(_, token)| String::from_utf8_lossy(token).chars().count() <= model.max_chars);
    pieces.extend(words.map(|(id, token)| (token.to_vec(), id)));
    // Earlier entries take precedence over these.
    pieces.extend((0..0x80).map(|byte| (vec![byte], model.unk)));

    let trie = Trie::from_tokens(vocab.iter());
    let word_pieces = WordPieces {
        trie: TrieTable::new(resources, &trie)?,
        continuing_root: trie.state(model.prefix.as_bytes()).unwrap_or(trie.base.len()) as u32,
        max_chars: model.max_chars.try_into().unwrap_or(u32::MAX),
        unk: model.unk,
        unused: 0,
    };
    Ok((PieceTable::new(resources, &pieces)?, word_pieces.into()))
}

fn unigram_tables(
    resources: &DeviceResources,
    spec: &SubwordSpec,
    model: &Unigram,
    engine: &CpuEngine,
) -> Result<Tables> {
    let trie = || {
        let tokens: Vec<_> = spec.vocab.iter().filter_map(|(id, token)| Some((id, with_spaces(token)?))).collect();
        TrieTable::new(resources, &Trie::from_tokens(tokens.iter().map(|(id, token)| (*id, &**token))))
    };
    let (whole_pieces, trie) = rayon::join(|| unigram_words(resources, spec, engine), trie);
    let model = UnigramModel {
        trie: trie?,
        scores: resources.constant(&model.scores)?,
        unknown_score_bits: model.unknown_score().to_bits(),
        unk: model.unk,
        unused: 0,
    };
    Ok((whole_pieces?, model.into()))
}

/// A word that is a token may still score better as several, so each is encoded here. Nearly all words start with `▁`.
fn unigram_words(resources: &DeviceResources, spec: &SubwordSpec, engine: &CpuEngine) -> Result<PieceTable> {
    let ascii: Vec<String> = ('\0'..='\x7F').map(|c| String::from(c).replace(' ', METASPACE)).collect();
    let tokens = spec.vocab.iter().filter_map(|(_, token)| str::from_utf8(token).ok());
    let words: Vec<&str> =
        ascii.iter().map(String::as_str).chain(tokens.filter(|token| token.starts_with(METASPACE))).collect();
    let never_cancelled = Cancel::default();
    let whole = |encoder: &mut WordEncoder, word| {
        let &[id] = encoder.encode(word, &never_cancelled).expect("only cancelling can fail it") else { return None };
        Some((with_spaces(word.as_bytes())?, id))
    };
    // Made first, because it builds the engine's tables, for which the other threads would only wait.
    drop(WordEncoder::new(engine, spec));
    let pieces: Vec<_> =
        words.into_par_iter().map_init(|| WordEncoder::new(engine, spec), whole).flatten_iter().collect();
    PieceTable::new(resources, &pieces)
}
