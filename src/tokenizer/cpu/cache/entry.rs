//! The cache's entry for one piece, which takes half a cache line.

use std::hash::BuildHasher;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use crate::tokenizer::cpu::pre_tokenizer::Span;

/// The largest cache has this power of two of buckets, which take 16 MiB.
pub const MAX_BUCKET_BITS: u32 = 18;

/// Longer pieces are not cached, because they seldom come again.
pub const MAX_CACHED_PIECE: usize = 256;

pub const MAX_INLINE_KEY: usize = 15;
pub const MAX_INLINE_IDS: usize = 4;

/// An entry has one of these in place of its count when its ids are not inline.
const IN_ARENA: u32 = 0xFF;
const MISSED: u32 = 0xFE;

/// A short piece is its own key, padded with zeros and with its length in the last byte. A longer piece has its hash
/// and its length.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Key([u64; 2]);

impl Key {
    #[inline(always)]
    pub fn of(text: &[u8], span: Span) -> Self {
        /// For each length, a mask of the bytes of a key that belong to the piece.
        static MASKS: [[u64; 2]; MAX_INLINE_KEY + 1] = {
            let mut masks = [[0; 2]; MAX_INLINE_KEY + 1];
            let mut len = 0;
            while len < masks.len() {
                let mask = (1u128 << (8 * len)) - 1;
                masks[len] = [mask as u64, (mask >> 64) as u64];
                len += 1;
            }
            masks
        };
        let len = span.end - span.start;
        match (MASKS.get(len), text.get(span.start..span.start + 16)) {
            (Some(mask), Some(bytes)) => {
                let [low, high] = bytemuck::pod_read_unaligned::<[u64; 2]>(bytes).map(u64::from_le);
                Self([low & mask[0], high & mask[1] | (len as u64) << 56])
            }
            _ => Self(Self::of_long_or_last(&text[span.start..span.end]).into()),
        }
    }

    /// A pair is returned in registers. An array would send every key through the stack, where two narrow stores and a
    /// wide load stall the processor.
    #[inline(never)]
    fn of_long_or_last(piece: &[u8]) -> (u64, u64) {
        if piece.len() > MAX_INLINE_KEY {
            let hash = foldhash::fast::FixedState::default().hash_one(&piece[..piece.len().min(MAX_CACHED_PIECE)]);
            return (hash, piece.len() as u64);
        }
        let mut padded = [0; 16];
        padded[..piece.len()].copy_from_slice(piece);
        Self::of(&padded, Span { start: 0, end: piece.len() }).0.into()
    }

    /// The index of this key's bucket. `buckets` is a power of two.
    #[inline(always)]
    pub fn bucket(self, buckets: usize) -> usize {
        let mixed = self.0[0].wrapping_mul(0x9E37_79B9_7F4A_7C15) ^ self.0[1].wrapping_mul(0xD6E8_FEB8_6659_FD93);
        (mixed >> (64 - MAX_BUCKET_BITS)) as usize & (buckets - 1)
    }

    /// Zero for equal keys.
    #[inline(always)]
    pub fn difference(self, other: Self) -> u64 {
        (self.0[0] ^ other.0[0]) | (self.0[1] ^ other.0[1])
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Entry {
    pub key: Key,
    /// The ids, with their count in the top byte of the last word, which ids leave free. Or else an [`IdsLocation`].
    words: [u32; MAX_INLINE_IDS],
}

/// Where the ids of a piece are, when they are not in its entry.
#[derive(Clone, PartialEq)]
pub enum IdsLocation {
    /// In the arena. For a piece whose key is only a hash, its bytes follow the ids.
    Arena(Range<usize>),
    /// Not known yet. This is the index among the missed pieces, which wait for the model.
    Missed(usize),
}

impl Entry {
    pub fn inline(key: Key, ids: &[u32]) -> Self {
        let mut words: [u32; MAX_INLINE_IDS] = std::array::from_fn(|index| ids.get(index).copied().unwrap_or(0));
        words[MAX_INLINE_IDS - 1] |= (ids.len() as u32) << 24;
        Self { key, words }
    }

    pub fn indirect(key: Key, location: IdsLocation) -> Self {
        let words = match location {
            IdsLocation::Arena(range) => [range.start as u32, range.end as u32, 0, IN_ARENA << 24],
            IdsLocation::Missed(index) => [index as u32, 0, 0, MISSED << 24],
        };
        Self { key, words }
    }

    /// The count is above [`MAX_INLINE_IDS`] if the ids are not inline.
    #[inline(always)]
    pub fn ids_and_count(&self) -> ([u32; MAX_INLINE_IDS], usize) {
        let ids = std::array::from_fn(|index| self.words[index] & 0xFF_FFFF);
        (ids, (self.words[MAX_INLINE_IDS - 1] >> 24) as usize)
    }

    pub fn location(&self) -> Option<IdsLocation> {
        let [first, second, _, last] = self.words;
        match last >> 24 {
            IN_ARENA => Some(IdsLocation::Arena(first as usize..second as usize)),
            MISSED => Some(IdsLocation::Missed(first as usize)),
            _ => None,
        }
    }
}
