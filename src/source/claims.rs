//! What a size in a header may be, before anything is allocated on its word.

// The most that one byte of each codec expands to: its longest copy or run, over the bytes that spell it.
pub(super) const SNAPPY: usize = 22;
pub(super) const LZ4: usize = 255;
pub(super) const GZIP: usize = 1032;
pub(super) const ZSTD: usize = 1 << 15;

/// Smaller requests are part of ordinary work, and are not tried first.
const LARGE: usize = 128 << 20;

/// Decoders abort the process when an allocation fails, so a large one is tried first. No memory is touched.
pub(super) fn can_allocate(bytes: usize) -> bool {
    let mut trial = Vec::<u8>::new();
    let fits = bytes < LARGE || trial.try_reserve_exact(bytes).is_ok();
    // The optimiser would otherwise remove an allocation that is never used.
    std::hint::black_box(trial);
    fits
}
