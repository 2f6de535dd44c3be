//! [`Simd`] for AVX2 and AVX-512. Only `detect` makes a value of either type, so having one proves that the processor
//! has the instructions. That is the condition of every `unsafe` block here.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::{LANES, Simd, SimdTask};

#[derive(Clone, Copy, Debug)]
pub struct Avx2(());

impl Avx2 {
    pub(super) fn detect() -> Option<Self> {
        let has_bit_counts = is_x86_feature_detected!("bmi1") && is_x86_feature_detected!("popcnt");
        (has_bit_counts && is_x86_feature_detected!("avx2")).then_some(Self(()))
    }

    #[target_feature(enable = "avx2,bmi1,popcnt")]
    pub(super) fn run<T: SimdTask>(self, task: T) -> T::Output {
        task.run(self)
    }
}

/// For each mask of eight lanes, the indices of those that are set.
static SET_LANES: [[u8; 8]; 256] = {
    let (mut table, mut mask) = ([[0; 8]; 256], 0usize);
    while mask < 256 {
        let (mut rest, mut len) = (mask, 0);
        while rest != 0 {
            table[mask][len] = rest.trailing_zeros() as u8;
            (rest, len) = (rest & (rest - 1), len + 1);
        }
        mask += 1;
    }
    table
};

impl Simd for Avx2 {
    type Vector = [__m256i; 2];

    #[inline(always)]
    fn vector(self, bytes: [u8; LANES]) -> Self::Vector {
        cast(bytes)
    }

    #[inline(always)]
    fn equal(self, a: Self::Vector, b: Self::Vector) -> u64 {
        // SAFETY: `self` proves AVX2.
        unsafe {
            cast([
                _mm256_movemask_epi8(_mm256_cmpeq_epi8(a[0], b[0])),
                _mm256_movemask_epi8(_mm256_cmpeq_epi8(a[1], b[1])),
            ])
        }
    }

    #[inline(always)]
    fn add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector {
        // SAFETY: `self` proves AVX2.
        unsafe { [_mm256_add_epi8(a[0], b[0]), _mm256_add_epi8(a[1], b[1])] }
    }

    #[inline(always)]
    fn high_nibbles(self, [a, b]: Self::Vector) -> Self::Vector {
        let nibble = cast([15u8; 32]);
        // SAFETY: `self` proves AVX2.
        unsafe {
            [_mm256_and_si256(_mm256_srli_epi16::<4>(a), nibble), _mm256_and_si256(_mm256_srli_epi16::<4>(b), nibble)]
        }
    }

    #[inline(always)]
    fn lookup(self, table: [u8; 16], [a, b]: Self::Vector) -> Self::Vector {
        let table = cast([table; 2]);
        // SAFETY: `self` proves AVX2.
        unsafe { [_mm256_shuffle_epi8(table, a), _mm256_shuffle_epi8(table, b)] }
    }

    #[inline(always)]
    fn replace(self, mut bytes: Self::Vector, mask: u64, new: Self::Vector) -> Self::Vector {
        // Each lane gets the byte of the mask that has its bit, and then tests that bit.
        let owners: Self::Vector = cast([[0u8; 8], [1; 8], [2; 8], [3; 8], [4; 8], [5; 8], [6; 8], [7; 8]]);
        let bits = cast([[1u8, 2, 4, 8, 16, 32, 64, 128]; 4]);
        for half in 0..2 {
            // SAFETY: `self` proves AVX2.
            bytes[half] = unsafe {
                let own_bits =
                    _mm256_and_si256(_mm256_shuffle_epi8(_mm256_set1_epi64x(mask as i64), owners[half]), bits);
                _mm256_blendv_epi8(bytes[half], new[half], _mm256_cmpeq_epi8(own_bits, bits))
            };
        }
        bytes
    }

    #[inline(always)]
    fn compress(self, bytes: Self::Vector, mask: u64, out: &mut [u8; LANES]) {
        let (quarters, masks): ([__m128i; 4], [[u8; 2]; 4]) = (cast(bytes), cast(mask));
        let mut len = 0;
        for quarter in 0..4 {
            let [low, high] = masks[quarter];
            let lanes = cast([SET_LANES[usize::from(low)], SET_LANES[usize::from(high)]]);
            // SAFETY: `self` proves AVX2.
            let packed: [[u8; 8]; 2] =
                cast(unsafe { _mm_shuffle_epi8(quarters[quarter], _mm_or_si128(lanes, cast([[0u8; 8], [8; 8]]))) });
            out[len..len + 8].copy_from_slice(&packed[0]);
            len += low.count_ones() as usize;
            out[len..len + 8].copy_from_slice(&packed[1]);
            len += high.count_ones() as usize;
        }
    }
}

/// With VBMI2, which Intel has had since Ice Lake and AMD since Zen 4.
#[derive(Clone, Copy, Debug)]
pub struct Avx512(());

impl Avx512 {
    pub(super) fn detect() -> Option<Self> {
        let has_byte_lanes = is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512vbmi2");
        Avx2::detect().filter(|_| has_byte_lanes).map(|_| Self(()))
    }

    #[target_feature(enable = "avx512bw,avx512vbmi2,bmi1,popcnt")]
    pub(super) fn run<T: SimdTask>(self, task: T) -> T::Output {
        task.run(self)
    }
}

impl Simd for Avx512 {
    type Vector = __m512i;

    #[inline(always)]
    fn vector(self, bytes: [u8; LANES]) -> __m512i {
        // SAFETY: any 64 bytes are a vector.
        unsafe { std::mem::transmute(bytes) }
    }

    #[inline(always)]
    fn load(self, bytes: &[u8]) -> __m512i {
        match bytes.first_chunk() {
            Some(&whole) => self.vector(whole),
            None if bytes.is_empty() => self.vector([0; LANES]),
            // SAFETY: `self` proves AVX-512, and the mask lets only the lanes within `bytes` be read.
            None => unsafe { _mm512_maskz_loadu_epi8((1 << bytes.len()) - 1, bytes.as_ptr().cast()) },
        }
    }

    #[inline(always)]
    fn equal(self, a: __m512i, b: __m512i) -> u64 {
        // SAFETY: `self` proves AVX-512.
        unsafe { _mm512_cmpeq_epi8_mask(a, b) }
    }

    #[inline(always)]
    fn add(self, a: __m512i, b: __m512i) -> __m512i {
        // SAFETY: `self` proves AVX-512.
        unsafe { _mm512_add_epi8(a, b) }
    }

    #[inline(always)]
    fn high_nibbles(self, bytes: __m512i) -> __m512i {
        // SAFETY: `self` proves AVX-512.
        unsafe { _mm512_and_si512(_mm512_srli_epi16::<4>(bytes), _mm512_set1_epi8(15)) }
    }

    #[inline(always)]
    fn lookup(self, table: [u8; 16], indices: __m512i) -> __m512i {
        // SAFETY: `self` proves AVX-512.
        unsafe { _mm512_shuffle_epi8(self.vector(cast([table; 4])), indices) }
    }

    #[inline(always)]
    fn replace(self, bytes: __m512i, mask: u64, new: __m512i) -> __m512i {
        // SAFETY: `self` proves AVX-512.
        unsafe { _mm512_mask_mov_epi8(bytes, mask, new) }
    }

    #[inline(always)]
    fn compress(self, bytes: __m512i, mask: u64, out: &mut [u8; LANES]) {
        // SAFETY: `self` proves AVX-512, and `out` has room for a vector.
        unsafe { _mm512_storeu_si512(out.as_mut_ptr().cast(), _mm512_maskz_compress_epi8(mask, bytes)) }
    }
}
