//! The few vector operations that the CPU engine needs, chosen at run time.
#![allow(unsafe_code)]

/// The bytes classified at once: one for each bit of a mask.
pub const BLOCK: usize = 64;

pub trait Simd: Copy {
    /// A bit for each byte of `block` that is from `low` to `high`. They must not span all 256 values.
    fn between(self, block: &[u8; BLOCK], low: u8, high: u8) -> u64;

    fn min(self, values: &[u32; BLOCK]) -> u32;
}

/// Code that is compiled once for each instruction set. `run`, and all that it calls, should be `#[inline(always)]`.
pub trait SimdTask {
    type Output;

    fn run(self, simd: impl Simd) -> Self::Output;
}

/// Runs `task` with the best instructions that this processor has.
#[inline]
pub fn dispatch<T: SimdTask>(task: T) -> T::Output {
    #[cfg(target_arch = "x86_64")]
    if x86::has_avx2() {
        // SAFETY: the processor has the features that the function enables.
        return unsafe { x86::run_with_avx2(task) };
    }
    task.run(Portable)
}

/// Starts to load `value` into the processor's cache.
#[inline(always)]
pub fn prefetch<T>(value: &T) {
    let address = std::ptr::from_ref(value);
    // SAFETY: a prefetch changes nothing and cannot fault, and SSE is part of x86-64.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Plain code, in a form that compilers vectorize.
#[derive(Clone, Copy)]
pub struct Portable;

impl Simd for Portable {
    #[inline(always)]
    fn between(self, block: &[u8; BLOCK], low: u8, high: u8) -> u64 {
        /// Moves the low bit of each of eight bytes into the product's top byte.
        const GATHER: u64 = 0x0102_0408_1020_4080;
        let hits = block.map(|byte| u8::from(byte.wrapping_sub(low) <= high - low));
        let words = hits.as_chunks::<8>().0.iter().rev();
        words.fold(0, |mask, &word| mask << 8 | u64::from_le_bytes(word).wrapping_mul(GATHER) >> 56)
    }

    #[inline(always)]
    fn min(self, values: &[u32; BLOCK]) -> u32 {
        values.iter().fold(u32::MAX, |least, &value| least.min(value))
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{
        __m256i, _mm256_add_epi8, _mm256_cmpgt_epi8, _mm256_cvtsi256_si32, _mm256_min_epu32, _mm256_movemask_epi8,
        _mm256_permute2x128_si256, _mm256_set1_epi8, _mm256_shuffle_epi32,
    };
    use std::sync::LazyLock;

    use super::{BLOCK, Simd, SimdTask};

    #[inline]
    pub fn has_avx2() -> bool {
        static FOUND: LazyLock<bool> = LazyLock::new(|| {
            is_x86_feature_detected!("avx2")
                && is_x86_feature_detected!("bmi1")
                && is_x86_feature_detected!("bmi2")
                && is_x86_feature_detected!("lzcnt")
                && is_x86_feature_detected!("popcnt")
        });
        *FOUND
    }

    #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt")]
    pub fn run_with_avx2<T: SimdTask>(task: T) -> T::Output {
        task.run(Avx2)
    }

    /// Only `run_with_avx2` makes one, so having one proves that the processor has AVX2.
    #[derive(Clone, Copy)]
    struct Avx2;

    impl Simd for Avx2 {
        #[inline(always)]
        fn between(self, block: &[u8; BLOCK], low: u8, high: u8) -> u64 {
            let [first, second]: [__m256i; 2] = bytemuck::cast(*block);
            // SAFETY: `self` proves that the processor has AVX2, and these touch only registers.
            unsafe {
                // Shifts the range to the bottom of the signed bytes, so that one comparison tests it.
                let slide = _mm256_set1_epi8(0x80u8.wrapping_sub(low) as i8);
                let limit = _mm256_set1_epi8(0x81u8.wrapping_add(high - low) as i8);
                let first = _mm256_movemask_epi8(_mm256_cmpgt_epi8(limit, _mm256_add_epi8(first, slide)));
                let second = _mm256_movemask_epi8(_mm256_cmpgt_epi8(limit, _mm256_add_epi8(second, slide)));
                u64::from(first as u32) | u64::from(second as u32) << 32
            }
        }

        /// The compiler's own version takes several times as many instructions.
        #[inline(always)]
        fn min(self, values: &[u32; BLOCK]) -> u32 {
            let vectors: [__m256i; BLOCK / 8] = bytemuck::cast(*values);
            // SAFETY: `self` proves that the processor has AVX2, and these touch only registers.
            unsafe {
                let mut least = vectors[0];
                for vector in vectors {
                    least = _mm256_min_epu32(least, vector);
                }
                least = _mm256_min_epu32(least, _mm256_permute2x128_si256::<1>(least, least));
                least = _mm256_min_epu32(least, _mm256_shuffle_epi32::<0b01_00_11_10>(least));
                least = _mm256_min_epu32(least, _mm256_shuffle_epi32::<0b10_11_00_01>(least));
                _mm256_cvtsi256_si32(least) as u32
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Between([u8; BLOCK], u8, u8);

    impl SimdTask for Between {
        type Output = u64;

        fn run(self, simd: impl Simd) -> u64 {
            simd.between(&self.0, self.1, self.2)
        }
    }

    struct Min([u32; BLOCK]);

    impl SimdTask for Min {
        type Output = u32;

        fn run(self, simd: impl Simd) -> u32 {
            simd.min(&self.0)
        }
    }

    #[test]
    fn every_instruction_set_finds_the_least_value_in_any_place() {
        for place in 0..BLOCK {
            let values = std::array::from_fn(|index| if index == place { 7 } else { u32::MAX - index as u32 });
            assert_eq!([dispatch(Min(values)), Min(values).run(Portable)], [7, 7]);
        }
    }

    #[test]
    fn every_instruction_set_finds_the_bytes_in_a_range() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let block = std::array::from_fn(|_| random.u8(..));
            let low = random.u8(1..);
            let high = random.u8(low..);
            let expected: u64 = (0..BLOCK).map(|index| u64::from((low..=high).contains(&block[index])) << index).sum();
            assert_eq!(dispatch(Between(block, low, high)), expected);
            assert_eq!(Between(block, low, high).run(Portable), expected);
        }
    }
}
