//! Unigram: the best-scoring way to spell a word in tokens, by the Viterbi algorithm.

use crate::stages::tokenize::spec::{NO_TOKEN, Unigram, Vocab};
use crate::stages::tokenize::trie::Trie;

/// How far an unknown character scores below the worst token, as in SentencePiece.
const UNKNOWN_PENALTY: f64 = 10.0;

/// In place of an id: one unknown character.
const UNKNOWN: u32 = NO_TOKEN - 1;

pub struct Lattice {
    trie: Trie,
    unknown_score: f64,
    /// A power of two above the length of every token and character.
    reach: usize,
}

/// Buffers that a thread keeps between words.
#[derive(Default)]
pub struct Buffers {
    /// The best score of the text up to each byte. Only those within reach are kept, in a ring.
    scores: Vec<f64>,
    /// The last token on the best path to each byte.
    last: Vec<u32>,
}

impl Lattice {
    pub fn new(model: &Unigram, vocab: &Vocab) -> Self {
        let longest = vocab.iter().map(|(_, token)| token.len()).fold(char::MAX.len_utf8(), usize::max);
        Self {
            trie: Trie::from_tokens(vocab.iter()),
            unknown_score: model.scores.iter().copied().fold(f64::INFINITY, f64::min) - UNKNOWN_PENALTY,
            reach: (longest + 1).next_power_of_two(),
        }
    }

    pub fn encode(&self, model: &Unigram, vocab: &Vocab, word: &str, buffers: &mut Buffers, ids: &mut Vec<u32>) {
        self.find_paths(model, word, buffers);
        let is_unknown = |id: u32| id == UNKNOWN || id == model.unk;
        let step_back = |end: usize| match buffers.last[end] {
            UNKNOWN => word.floor_char_boundary(end - 1),
            id => end - vocab.token(id).len(),
        };
        let first = ids.len();
        let mut end = word.len();
        while end > 0 {
            let mut id = buffers.last[end];
            let mut start = step_back(end);
            if is_unknown(id) {
                while start > 0 && is_unknown(buffers.last[start]) {
                    start = step_back(start);
                }
                id = self.trie.get(&word.as_bytes()[start..end]).unwrap_or(model.unk);
            }
            ids.push(id);
            end = start;
        }
        ids[first..].reverse();
    }

    fn find_paths(&self, model: &Unigram, word: &str, Buffers { scores, last }: &mut Buffers) {
        let ring = self.reach - 1;
        scores.resize(self.reach, 0.0);
        scores[0] = 0.0;
        last.clear();
        last.resize(word.len() + 1, NO_TOKEN);
        for (start, c) in word.char_indices() {
            let so_far = scores[start & ring];
            let mut offer = |id: u32, score: f64, end: usize| {
                // Of equal scores the first stays, which is the longer token.
                if last[end] == NO_TOKEN || score + so_far > scores[end & ring] {
                    (last[end], scores[end & ring]) = (id, score + so_far);
                }
            };
            let mut is_known = false;
            for (id, len) in self.trie.matches(&word.as_bytes()[start..]) {
                offer(id, model.scores[id as usize], start + len);
                is_known |= len == c.len_utf8();
            }
            if !is_known {
                offer(UNKNOWN, self.unknown_score, start + c.len_utf8());
            }
        }
    }
}
