//! The vector operations that JSON strings are read with, and the choice of an instruction set for them.
#![allow(unsafe_code)]
#![cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]

#[cfg(target_arch = "x86_64")]
mod x86;

/// The bytes in a vector: one for each bit of a mask.
pub(super) const LANES: usize = 64;

pub(super) trait Simd: Copy {
    type Vector: Copy;

    fn vector(self, bytes: [u8; LANES]) -> Self::Vector;

    /// The first of `bytes`, and zeros after them if there are too few.
    #[inline(always)]
    fn load(self, bytes: &[u8]) -> Self::Vector {
        if let Some(&whole) = bytes.first_chunk() {
            return self.vector(whole);
        }
        let mut padded = [0; LANES];
        padded[..bytes.len()].copy_from_slice(bytes);
        self.vector(padded)
    }

    /// Starts to load the bytes at `address`, which need not be valid, into the core's second cache.
    #[inline(always)]
    fn prefetch(self, address: *const u8) {
        // SAFETY: a prefetch changes nothing and cannot fault, and SSE is part of x86-64.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
        }
        #[cfg(not(target_arch = "x86_64"))]
        let _ = address;
    }

    fn equal(self, a: Self::Vector, b: Self::Vector) -> u64;

    /// Each lane wraps.
    fn add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;

    fn high_nibbles(self, bytes: Self::Vector) -> Self::Vector;

    /// The entry for the low four bits of each index, or 0 for an index of 128 or more.
    fn lookup(self, table: [u8; 16], indices: Self::Vector) -> Self::Vector;

    /// `bytes`, with the lanes of `mask` taken from `new`.
    fn replace(self, bytes: Self::Vector, mask: u64, new: Self::Vector) -> Self::Vector;

    /// Writes the lanes of `mask` to the start of `out`, and anything to the rest of it.
    fn compress(self, bytes: Self::Vector, mask: u64, out: &mut [u8; LANES]);
}

/// Code that is compiled once for each instruction set.
pub(super) trait SimdTask {
    type Output;

    /// This, and all that it calls, should be `#[inline(always)]`.
    fn run<S: Simd>(self, simd: S) -> Self::Output;

    /// The same without vectors, which defines the result.
    fn run_portably(self) -> Self::Output;
}

/// An instruction set that this processor has.
#[derive(Clone, Copy, Debug)]
pub(super) enum InstructionSet {
    #[cfg(target_arch = "x86_64")]
    Avx512(x86::Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(x86::Avx2),
    Portable,
}

impl InstructionSet {
    /// The fastest comes first.
    pub fn all() -> impl Iterator<Item = Self> {
        #[cfg(target_arch = "x86_64")]
        let found = [x86::Avx512::detect().map(Self::Avx512), x86::Avx2::detect().map(Self::Avx2)];
        #[cfg(not(target_arch = "x86_64"))]
        let found = [None];
        found.into_iter().flatten().chain([Self::Portable])
    }

    #[inline]
    pub fn fastest() -> Self {
        static FASTEST: std::sync::OnceLock<InstructionSet> = std::sync::OnceLock::new();
        *FASTEST.get_or_init(|| Self::all().next().unwrap_or(Self::Portable))
    }

    #[inline]
    pub fn run<T: SimdTask>(self, task: T) -> T::Output {
        match self {
            // SAFETY: the token proves that the processor has the features which the function enables.
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(token) => unsafe { token.run(task) },
            // SAFETY: as above.
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(token) => unsafe { token.run(task) },
            Self::Portable => task.run_portably(),
        }
    }
}
