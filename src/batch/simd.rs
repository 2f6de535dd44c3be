//! Widens token ids.

#![allow(unsafe_code)]

/// With fewer ids than this, the result is likely to be read while it is still in the cache.
#[cfg(target_arch = "x86_64")]
const MIN_IDS_PAST_CACHE: usize = 1 << 18;

/// The slices have equal lengths. Memory bandwidth is the limit, so a large output is written with non-temporal stores,
/// which bypass the cache and do not first read what they overwrite.
pub fn widen(narrow: &[u16], wide: &mut [i32]) {
    let mut done = 0;
    #[cfg(target_arch = "x86_64")]
    if let Ok(vectors) = bytemuck::try_cast_slice_mut(&mut wide[..narrow.len() / 8 * 8])
        && narrow.len() >= MIN_IDS_PAST_CACHE
    {
        use std::arch::x86_64::*;
        let vectors: &mut [[__m128i; 2]] = vectors;
        // SAFETY: every x86-64 processor has SSE2. The stores go through references, and the fence comes before
        // anything else can touch that memory.
        unsafe {
            for ([low, high], ids) in vectors.iter_mut().zip(narrow.as_chunks::<8>().0) {
                let (ids, zeros) = (bytemuck::cast(*ids), _mm_setzero_si128());
                _mm_stream_si128(low, _mm_unpacklo_epi16(ids, zeros));
                _mm_stream_si128(high, _mm_unpackhi_epi16(ids, zeros));
            }
            _mm_sfence();
        }
        done += vectors.len() * 8;
    }
    wide[done..].iter_mut().zip(&narrow[done..]).for_each(|(wide, &narrow)| *wide = narrow.into());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_id_keeps_its_value_at_any_length_and_alignment() {
        let mut random = fastrand::Rng::with_seed(1);
        for (len, start) in [(0, 0), (9, 0), (300_003, 0), (300_003, 1), (300_000, 2), (300_000, 3)] {
            let (narrow, mut wide) = (Vec::from_iter((0..len).map(|_| random.u16(..))), vec![-1; start + len]);
            widen(&narrow, &mut wide[start..]);
            assert!(wide[start..].iter().zip(&narrow).all(|(&wide, &narrow)| wide == i32::from(narrow)));
        }
    }
}
