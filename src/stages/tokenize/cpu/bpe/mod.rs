//! Byte-pair encoding of one piece.
//!
//! Merges inside a span of text happen in the same order whatever surrounds it, as long as none crosses its ends.
//! Two things follow. A token can come about by only one of the merges listed for it, the last one when it is encoded
//! alone; so the others are left out, and a token is known by the rank of that merge, its *symbol*. And a list of
//! tokens is the encoding of its text exactly when each adjacent two are the encoding of theirs; so a long piece is
//! encoded a little at a time.

mod merge;
mod pairs;

use self::merge::{MAX_SCANNED, merge};
use self::pairs::Pairs;
use crate::stages::tokenize::index::TokenIndex;
use crate::stages::tokenize::spec::{Alphabet, Bpe, METASPACE, Merge, NO_TOKEN, Vocab};

/// The new symbols in each round of a long piece. With a few tokens before them, they can still be scanned.
const STEP: usize = 44;

pub struct Merger {
    pairs: Pairs,
    /// The id of each symbol. The symbols that no merge makes come after those of the merges, in order of id.
    ids: Vec<u32>,
    /// The two symbols that each merge joins.
    parts: Vec<[u32; 2]>,
    byte_symbols: [u32; 256],
    /// By code point, for [`Alphabet::Chars`].
    char_symbols: Option<Vec<u32>>,
    /// By id, whether a piece that is this token gives just this token.
    pub whole: Vec<bool>,
    /// The merges that can happen, by rank.
    pub live: Vec<Merge>,
}

/// Buffers that a thread keeps between pieces.
#[derive(Default)]
pub struct Buffers {
    fresh: Vec<u32>,
    run: Vec<u32>,
}

impl Merger {
    pub fn new(bpe: &Bpe, vocab: &Vocab) -> Self {
        let first_plain = bpe.merges.len() as u32;
        let mut merger = Self {
            pairs: Pairs::with_capacity(vocab.len().min(bpe.merges.len())),
            ids: bpe.merges.iter().map(|merge| merge.merged).chain(0..vocab.len() as u32).collect(),
            parts: vec![[NO_TOKEN; 2]; bpe.merges.len()],
            byte_symbols: bpe.byte_ids.map(|id| id.saturating_add(first_plain)),
            char_symbols: (bpe.alphabet == Alphabet::Chars).then(|| char_symbols(vocab, first_plain)),
            whole: vec![false; vocab.len()],
            live: Vec::new(),
        };
        merger.learn(bpe, vocab);
        merger
    }

    /// Finds the merge that makes each token, by encoding it with those of the shorter tokens.
    fn learn(&mut self, bpe: &Bpe, vocab: &Vocab) {
        // For each token, a linked list of the ranks of its merges, the latest first.
        let mut latest = vec![None; vocab.len()];
        let earlier: Vec<Option<u32>> =
            bpe.merges.iter().zip(0..).map(|(merge, rank)| latest[merge.merged as usize].replace(rank)).collect();

        let mut tokens: Vec<_> = vocab.iter().collect();
        tokens.sort_by_key(|(_, token)| token.len());
        let (mut buffers, mut symbols) = (Buffers::default(), Vec::new());
        for (id, token) in tokens {
            symbols.clear();
            self.merge_piece(token, &mut buffers, &mut symbols);
            let is_made = match symbols[..] {
                [only] => self.ids[only as usize] == id,
                [left, right] => {
                    let wanted = Merge { left: self.ids[left as usize], right: self.ids[right as usize], merged: id };
                    let mut ranks = std::iter::successors(latest[id as usize], |&rank| earlier[rank as usize]);
                    let rank = ranks.find(|&rank| bpe.merges[rank as usize] == wanted);
                    if let Some(rank) = rank {
                        self.pairs.insert(left, right, rank);
                        self.parts[rank as usize] = [left, right];
                    }
                    rank.is_some()
                }
                _ => false,
            };
            self.whole[id as usize] = is_made || bpe.ignore_merges;
        }
        let live = bpe.merges.iter().zip(&self.parts).filter(|(_, parts)| parts[0] != NO_TOKEN);
        self.live = live.map(|(merge, _)| *merge).collect();
    }

    /// The tokens that a piece may be looked up as, before any merging.
    pub fn whole_index(&self, vocab: &Vocab) -> TokenIndex {
        TokenIndex::new(vocab, |id| self.whole[id as usize])
    }

    /// Appends the ids that merging gives.
    pub fn encode(&self, piece: &[u8], buffers: &mut Buffers, ids: &mut Vec<u32>) {
        let start = ids.len();
        self.merge_piece(piece, buffers, ids);
        for symbol in &mut ids[start..] {
            *symbol = self.ids[*symbol as usize];
        }
    }

    fn merge_piece(&self, mut piece: &[u8], buffers: &mut Buffers, merged: &mut Vec<u32>) {
        let Buffers { fresh, run } = buffers;
        let start = merged.len();
        piece = self.take_symbols(piece, MAX_SCANNED, run);
        merge(&self.pairs, run);
        merged.extend_from_slice(run);

        let mut step = STEP;
        while !piece.is_empty() {
            piece = self.take_symbols(piece, step, fresh);
            // Redoes the last tokens with the new symbols. If the first of them comes out the same, all before it stand.
            for tokens in (1..).map(|doublings| 1 << doublings) {
                let kept = merged.len().saturating_sub(tokens).max(start);
                run.clear();
                self.take_apart(&merged[kept..], run);
                // Taking as many new symbols as were redone keeps the total work linear.
                step = run.len().max(STEP);
                run.extend_from_slice(fresh);
                merge(&self.pairs, run);
                if kept == start || run.first() == merged.get(kept) {
                    merged.truncate(kept);
                    merged.extend_from_slice(run);
                    break;
                }
            }
        }
    }

    /// Sets `symbols` to those of about the first `bytes` of `piece`, and returns the rest.
    fn take_symbols<'a>(&self, piece: &'a [u8], bytes: usize, symbols: &mut Vec<u32>) -> &'a [u8] {
        symbols.clear();
        let of_byte = |&byte: &u8| self.byte_symbols[usize::from(byte)];
        let Some(char_symbols) = &self.char_symbols else {
            let (taken, rest) = piece.split_at(bytes.min(piece.len()));
            symbols.extend(taken.iter().map(of_byte).filter(|&symbol| symbol != NO_TOKEN));
            return rest;
        };
        let starts_character = |&end: &usize| !(0x80..0xC0).contains(&piece[end]);
        let (taken, rest) = piece.split_at((bytes..piece.len()).find(starts_character).unwrap_or(piece.len()));
        for c in taken.utf8_chunks().flat_map(|chunk| chunk.valid().chars()) {
            match char_symbols.get(c as usize) {
                Some(&symbol) if symbol != NO_TOKEN => symbols.push(symbol),
                _ => symbols.extend(c.encode_utf8(&mut [0; 4]).as_bytes().iter().map(of_byte)),
            }
        }
        rest
    }

    /// Appends the symbols that `merged` were made from.
    fn take_apart(&self, merged: &[u32], symbols: &mut Vec<u32>) {
        let mut pending: Vec<u32> = merged.iter().rev().copied().collect();
        while let Some(symbol) = pending.pop() {
            match self.parts.get(symbol as usize) {
                Some(&[left, right]) => pending.extend([right, left]),
                None => symbols.push(symbol),
            }
        }
    }
}

/// A space counts as [`METASPACE`], so that text need not be rewritten.
fn char_symbols(vocab: &Vocab, first_plain: u32) -> Vec<u32> {
    let mut symbols = Vec::new();
    let mut set = |c: char, id: u32| {
        symbols.resize(symbols.len().max(c as usize + 1), NO_TOKEN);
        symbols[c as usize] = first_plain + id;
    };
    for (id, token) in vocab.iter() {
        match str::from_utf8(token).ok().and_then(|token| token.parse::<char>().ok()) {
            None | Some(' ') => {}
            Some(c) => set(c, id),
        }
        if token == METASPACE.as_bytes() {
            set(' ', id);
        }
    }
    symbols
}
