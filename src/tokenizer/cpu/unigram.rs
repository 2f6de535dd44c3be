//! Unigram: finds the sequence of tokens with the best total score for a word, by the Viterbi algorithm.

use std::hint::select_unpredictable;

use crate::cancel::Cancel;
use crate::error::Result;
use crate::tokenizer::spec::Unigram;
use crate::tokenizer::trie::Trie;
use crate::tokenizer::vocab::Vocab;

/// How far an unknown character scores below the worst token, as in SentencePiece.
const UNKNOWN_PENALTY: f64 = 10.0;

/// A shorter word is done in a moment, so it need not pay for watching the stop flag.
const LONG_WORD: usize = 1 << 10;

pub struct UnigramTables {
    /// The states of `trie`, with all that a step needs in one cache line.
    nodes: Vec<Node>,
    trie: Trie,
    /// The length of the token that ends at each state.
    token_lens: Vec<u32>,
    unk: u32,
    unknown_score: f64,
    /// A power of two that is larger than the length of every token and every character.
    ring_len: usize,
}

#[derive(Clone, Copy)]
#[repr(align(16))]
struct Node {
    base: u32,
    parent: u32,
    /// Minus infinity where no token ends.
    score: f64,
}

/// Buffers that an encoder reuses between words.
#[derive(Default)]
pub struct UnigramScratch {
    /// The best score of the text up to each byte. It is a ring buffer of the bytes that a token can still reach.
    scores: Vec<f64>,
    /// For each byte, the trie state of the last token on the best path to it. An unknown character has the root.
    last_states: Vec<u32>,
}

impl Unigram {
    /// The score of a character that has no token.
    pub fn unknown_score(&self) -> f64 {
        self.scores.iter().copied().fold(f64::INFINITY, f64::min) - UNKNOWN_PENALTY
    }
}

impl UnigramTables {
    pub fn new(model: &Unigram, vocab: &Vocab) -> Self {
        let trie = Trie::from_tokens(vocab.iter());
        let node = |state: usize| Node {
            base: trie.base[state] as u32,
            parent: trie.check[state] as u32,
            score: usize::try_from(trie.values[state]).map_or(f64::NEG_INFINITY, |id| model.scores[id]),
        };
        let token_len = |&id: &i32| u32::try_from(id).map_or(0, |id| vocab.token(id).len() as u32);
        let longest = vocab.iter().map(|(_, token)| token.len()).fold(char::MAX.len_utf8(), usize::max);
        Self {
            nodes: (0..trie.base.len()).map(node).collect(),
            token_lens: trie.values.iter().map(token_len).collect(),
            trie,
            unk: model.unk,
            unknown_score: model.unknown_score(),
            ring_len: (longest + 1).next_power_of_two(),
        }
    }

    pub fn encode(&self, word: &str, scratch: &mut UnigramScratch, ids: &mut Vec<u32>, cancel: &Cancel) -> Result<()> {
        self.find_best_paths(word, scratch, cancel)?;
        let state_before = |end: usize| scratch.last_states[end] as usize;
        let id_before = |end: usize| u32::try_from(self.trie.values[state_before(end)]).unwrap_or(self.unk);
        let step_back = |end: usize| match state_before(end) {
            Trie::ROOT => word.floor_char_boundary(end - 1),
            state => end - self.token_lens[state] as usize,
        };
        let first = ids.len();
        let mut end = word.len();
        while end > 0 {
            let (mut id, mut start) = (id_before(end), step_back(end));
            if id == self.unk {
                // Consecutive unknown characters become one token.
                while start > 0 && id_before(start) == self.unk {
                    start = step_back(start);
                }
                id = self.trie.get(&word.as_bytes()[start..end]).unwrap_or(self.unk);
            }
            ids.push(id);
            end = start;
        }
        ids[first..].reverse();
        Ok(())
    }

    fn find_best_paths(&self, word: &str, scratch: &mut UnigramScratch, cancel: &Cancel) -> Result<()> {
        let UnigramScratch { scores, last_states } = scratch;
        let ring_mask = self.ring_len - 1;
        scores.clear();
        scores.resize(self.ring_len.min(word.len() + 1), f64::NEG_INFINITY);
        scores[0] = 0.0;
        last_states.clear();
        last_states.resize(word.len() + 1, Trie::ROOT as u32);
        for (start, c) in word.char_indices() {
            if start >= LONG_WORD {
                cancel.check()?;
            }
            let so_far = std::mem::replace(&mut scores[start & ring_mask], f64::NEG_INFINITY);
            let mut offer = |state: usize, len: usize, score: f64| {
                let (best, last_state) = (&mut scores[(start + len) & ring_mask], &mut last_states[start + len]);
                // If two scores are equal the first offer stays, which is the longer token.
                let is_better = score + so_far > *best;
                *last_state = select_unpredictable(is_better, state as u32, *last_state);
                *best = select_unpredictable(is_better, score + so_far, *best);
            };
            let mut is_known = false;
            let mut state = Trie::ROOT;
            for (&byte, len) in word.as_bytes()[start..].iter().zip(1..) {
                let next = self.nodes[state].base as usize + usize::from(byte);
                let Some(node) = self.nodes.get(next).filter(|node| node.parent as usize == state) else { break };
                state = next;
                offer(state, len, node.score);
                is_known |= (len == c.len_utf8()) & (node.score > f64::NEG_INFINITY);
            }
            if !is_known {
                offer(Trie::ROOT, c.len_utf8(), self.unknown_score);
            }
        }
        Ok(())
    }
}
