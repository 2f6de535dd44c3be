//! Builds the tables of hip/tokenize_tables.h, which describes their entries.
//!
//! Both hash tables probe linearly and are sparse. Earlier keys lie nearer their home position, so callers give the
//! most common keys first.

use super::resources::DeviceResources;
use crate::error::Result;
use crate::gpu::{DeviceSlice, kernel_struct};
use crate::tokenizer::trie::Trie;

/// Symbols, and ids in the table of pieces, have 21 bits.
pub const NO_SYMBOL: u32 = (1 << 21) - 1;

/// The id of a piece that gives no token.
pub const SKIPPED: u32 = NO_SYMBOL;

/// A longer piece is not looked up whole.
const MAX_LOOKUP_BYTES: usize = 512;

const OVERFLOWED: u32 = 1 << 31;
const INLINE_BYTES: usize = 12;

/// A wave waits for its slowest lane, so second probes must be rare. With these sizes, about 1 in 70 buckets of pairs
/// and 1 in 25 entries of pieces overflow.
const BUCKETS_PER_PAIR: usize = 2;
const ENTRIES_PER_PIECE: usize = 4;

fn mix(hash: u32, word: u32) -> u32 {
    let hash = (hash ^ word).wrapping_mul(0x9E37_79B1);
    hash ^ (hash >> 15)
}

pub fn home(first: u32, rest: &[u32], homes: usize) -> usize {
    let hash = rest.iter().fold(first.wrapping_mul(0x85EB_CA6B), |hash, &word| mix(hash, word));
    (hash.wrapping_mul(0xC2B2_AE35) as usize * homes) >> 32
}

/// Returns the first entry from `home` on that `has_room`, and marks those before it as overflowed. The table grows at
/// its end, so that probing never wraps around.
fn free_entry(
    table: &mut Vec<[u32; 4]>,
    home: usize,
    empty: [u32; 4],
    has_room: impl Fn(&[u32; 4]) -> bool,
) -> &mut [u32; 4] {
    let mut position = home;
    while !has_room(&table[position]) {
        table[position][3] |= OVERFLOWED;
        position += 1;
        if position == table.len() {
            table.push(empty);
        }
    }
    &mut table[position]
}

#[derive(Clone, Copy)]
pub struct Pair {
    pub left: u32,
    pub right: u32,
    pub result: u32,
}

kernel_struct! {
    pub struct PairTable {
        buckets: DeviceSlice<u8>,
        homes: u32,
        unused: u32,
    }
}

impl PairTable {
    pub fn new(resources: &DeviceResources, pairs: &[Pair]) -> Result<PairTable> {
        const EMPTY: [u32; 4] = [NO_SYMBOL, 0, NO_SYMBOL, 0];
        let homes = pairs.len() * BUCKETS_PER_PAIR + 1;
        let mut buckets = vec![EMPTY; homes];
        for &Pair { left, right, result } in pairs {
            let bucket = free_entry(&mut buckets, home(left, &[right], homes), EMPTY, |bucket| bucket[2] == NO_SYMBOL);
            let half = if bucket[0] == NO_SYMBOL { 0 } else { 2 };
            bucket[half] = left | right << 21;
            bucket[half + 1] = right >> 11 | result << 10;
        }
        Ok(PairTable { buckets: resources.constant(&buckets)?, homes: homes as u32, unused: 0 })
    }
}

kernel_struct! {
    pub struct PieceTable {
        entries: DeviceSlice<u8>,
        tails: DeviceSlice<u8>,
        homes: u32,
        unused: u32,
    }
}

impl PieceTable {
    /// If two pieces are equal, the first counts.
    pub fn new(resources: &DeviceResources, pieces: &[(impl AsRef<[u8]>, u32)]) -> Result<PieceTable> {
        let homes = pieces.len() * ENTRIES_PER_PIECE + 1;
        let mut entries = vec![[0; 4]; homes];
        let mut tails = Vec::new();
        for (piece, id) in pieces {
            let piece = piece.as_ref();
            let len = piece.len();
            if !(1..=MAX_LOOKUP_BYTES).contains(&len) {
                continue;
            }
            let mut key = [word_at(piece, 0), word_at(piece, 4), word_at(piece, 8)];
            let mut third = key[2];
            if len > INLINE_BYTES {
                key[2] = word_at(piece, len - 4);
                third = tails.len() as u32;
                tails.extend((8..len).step_by(4).map(|at| word_at(piece, at)));
            }
            let entry = free_entry(&mut entries, home(len as u32, &key, homes), [0; 4], |entry| entry[3] == 0);
            *entry = [key[0], key[1], third, (len as u32) << 21 | id];
        }
        let (entries, tails) = (resources.constant(&entries)?, resources.constant(&tails)?);
        Ok(PieceTable { entries, tails, homes: homes as u32, unused: 0 })
    }
}

/// Four little-endian bytes, with zeros for those past the end.
fn word_at(bytes: &[u8], at: usize) -> u32 {
    bytes.iter().skip(at).take(4).rev().fold(0, |word, &byte| word << 8 | u32::from(byte))
}

kernel_struct! {
    pub struct TrieTable {
        nodes: DeviceSlice<u8>,
        len: u32,
        root: u32,
    }
}

impl TrieTable {
    /// A node's three numbers are stored together, so that a step is one load. A node with no children follows the
    /// last, to serve as the root of an empty search.
    pub fn new(resources: &DeviceResources, trie: &Trie) -> Result<TrieTable> {
        let node = |index: usize| [trie.base[index], trie.check[index], trie.values[index], 0];
        let len = trie.base.len();
        let nodes: Vec<[i32; 4]> = (0..len).map(node).chain([[len as i32, -1, -1, 0]]).collect();
        Ok(TrieTable { nodes: resources.constant(&nodes)?, len: len as u32, root: 0 })
    }
}
