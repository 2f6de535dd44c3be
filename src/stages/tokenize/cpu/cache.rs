//! Remembers the ids of the pieces that one thread has met, in a fixed amount of memory.
//!
//! Text repeats its pieces, so nearly all of them end here. A lookup reads one cache line, which holds two entries
//! with their keys and ids; a piece or a list of ids that is too long for an entry goes to an arena.

use std::hash::BuildHasher;
use std::hint::select_unpredictable;

use bytemuck::{Pod, Zeroable};
use memmap2::MmapMut;

use super::simd::{self, Simd, Task};
use super::split::{MAX_PIECES, Span};

const BUCKET_BITS: u32 = 17;
const BUCKETS: usize = 1 << BUCKET_BITS;
/// When the arena is full, everything is forgotten.
const ARENA_WORDS: usize = 1 << 21;
/// Longer pieces seldom come again.
const MAX_PIECE: usize = 256;
const MAX_INLINE_KEY: usize = 15;
const MAX_INLINE_IDS: usize = 4;
/// In place of a count of ids: the first two words are their place in the arena and their number.
const IN_ARENA: u32 = 0xFF;

/// A short piece, padded with zeros, with its length in the last byte. For a longer piece, a hash and the length.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Key([u64; 2]);

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Entry {
    key: Key,
    /// The count is the top byte of the last word, which ids leave free.
    ids: [u32; MAX_INLINE_IDS],
}

/// The newer entry first.
type Bucket = [Entry; 2];

impl Key {
    #[inline(always)]
    fn of(text: &[u8], span: Span) -> Self {
        /// By length, the bytes of a key that are the piece's.
        static KEPT: [[u64; 2]; MAX_INLINE_KEY + 1] = {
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
        match (KEPT.get(len), text.get(span.start..span.start + 16)) {
            (Some(kept), Some(bytes)) => {
                let [low, high] = bytemuck::pod_read_unaligned::<[u64; 2]>(bytes).map(u64::from_le);
                Self([low & kept[0], high & kept[1] | (len as u64) << 56])
            }
            _ => Self::of_long_or_last(&text[span.start..span.end]),
        }
    }

    #[inline(never)]
    fn of_long_or_last(piece: &[u8]) -> Self {
        if piece.len() > MAX_INLINE_KEY {
            let hash = foldhash::fast::FixedState::default().hash_one(&piece[..piece.len().min(MAX_PIECE)]);
            return Self([hash, piece.len() as u64]);
        }
        let mut padded = [0; 16];
        padded[..piece.len()].copy_from_slice(piece);
        Self::of(&padded, Span { start: 0, end: piece.len() })
    }

    #[inline(always)]
    fn bucket(self) -> usize {
        let mixed = self.0[0].wrapping_mul(0x9E37_79B9_7F4A_7C15) ^ self.0[1].wrapping_mul(0xD6E8_FEB8_6659_FD93);
        (mixed >> (64 - BUCKET_BITS)) as usize
    }

    /// Zero for equal keys.
    #[inline(always)]
    fn difference(self, other: Self) -> u64 {
        (self.0[0] ^ other.0[0]) | (self.0[1] ^ other.0[1])
    }
}

pub struct PieceCache {
    /// Mapped, to have huge pages: with small ones nearly every lookup misses the TLB.
    buckets: MmapMut,
    /// Lists of ids. That of a long piece is followed by the piece.
    arena: Vec<u32>,
    keys: Box<[(Key, usize); MAX_PIECES]>,
}

impl PieceCache {
    pub fn new() -> Self {
        let layout = std::alloc::Layout::new::<[Bucket; BUCKETS]>();
        let buckets = MmapMut::map_anon(layout.size()).unwrap_or_else(|_| std::alloc::handle_alloc_error(layout));
        // Only a hint: the cache works without.
        #[cfg(target_os = "linux")]
        let _ = buckets.advise(memmap2::Advice::HugePage);
        Self { buckets, arena: Vec::with_capacity(ARENA_WORDS), keys: Box::new([Default::default(); MAX_PIECES]) }
    }

    /// Appends the ids of each of `spans`. `encode` appends those of a piece that is not remembered.
    pub fn encode(&mut self, text: &str, spans: &[Span], ids: &mut Vec<u32>, encode: impl FnMut(&str, &mut Vec<u32>)) {
        simd::dispatch(Lookups { cache: self, text, spans, ids, encode });
    }
}

struct Lookups<'a, F> {
    cache: &'a mut PieceCache,
    text: &'a str,
    spans: &'a [Span],
    ids: &'a mut Vec<u32>,
    encode: F,
}

impl<F: FnMut(&str, &mut Vec<u32>)> Task for Lookups<'_, F> {
    type Output = ();

    #[inline(always)]
    fn run(self, _: impl Simd) {
        let Self { cache: PieceCache { buckets, arena, keys }, text, spans, ids, mut encode } = self;
        let buckets = &mut bytemuck::cast_slice_mut::<u8, Bucket>(buckets)[..BUCKETS];
        for (&span, slot) in spans.iter().zip(keys.iter_mut()) {
            let key = Key::of(text.as_bytes(), span);
            simd::prefetch(&buckets[key.bucket()]);
            *slot = (key, key.bucket());
        }
        for (span, &(key, bucket)) in spans.iter().zip(keys.iter()) {
            let [newer, older] = &buckets[bucket % BUCKETS];
            let entry = select_unpredictable(newer.key.difference(key) == 0, newer, older);
            let found = entry.key.difference(key) == 0;
            let count = entry.ids[MAX_INLINE_IDS - 1] >> 24;
            if found && count != IN_ARENA {
                // Copying all and dropping the excess is faster than a copy of varying length.
                let len = ids.len() + count as usize;
                let [a, b, c, d] = entry.ids;
                ids.extend_from_slice(&[a, b, c, d & 0xFF_FFFF]);
                ids.truncate(len);
                continue;
            }
            let piece = &text[span.start..span.end];
            if !(found && recall(arena, entry, piece.as_bytes(), ids)) {
                let start = ids.len();
                encode(piece, ids);
                remember(buckets, arena, key, piece.as_bytes(), &ids[start..]);
            }
        }
    }
}

/// Appends the ids that `entry` has in the arena. False if they are another piece's, of the same hash.
#[inline]
fn recall(arena: &[u32], entry: &Entry, piece: &[u8], ids: &mut Vec<u32>) -> bool {
    let (stored, after) = arena[entry.ids[0] as usize..].split_at(entry.ids[1] as usize);
    let is_same = piece.len() <= MAX_INLINE_KEY || bytemuck::cast_slice(after).starts_with(piece);
    if is_same {
        ids.extend_from_slice(stored);
    }
    is_same
}

fn remember(buckets: &mut [Bucket], arena: &mut Vec<u32>, key: Key, piece: &[u8], ids: &[u32]) {
    if piece.len() > MAX_PIECE {
        return;
    }
    let mut entry = Entry { key, ids: [0; MAX_INLINE_IDS] };
    if piece.len() <= MAX_INLINE_KEY && ids.len() <= MAX_INLINE_IDS {
        entry.ids = std::array::from_fn(|index| ids.get(index).copied().unwrap_or(0));
        entry.ids[MAX_INLINE_IDS - 1] |= (ids.len() as u32) << 24;
    } else {
        let spelling = if piece.len() > MAX_INLINE_KEY { piece } else { &[] };
        let words = ids.len() + spelling.len().div_ceil(4);
        if arena.len() + words > ARENA_WORDS {
            arena.clear();
            bytemuck::fill_zeroes(buckets);
        }
        let start = arena.len();
        entry.ids = [start as u32, ids.len() as u32, 0, IN_ARENA << 24];
        arena.extend_from_slice(ids);
        arena.resize(start + words, 0);
        bytemuck::cast_slice_mut(&mut arena[start + ids.len()..])[..spelling.len()].copy_from_slice(spelling);
    }
    let bucket = &mut buckets[key.bucket()];
    *bucket = [entry, bucket[0]];
}
