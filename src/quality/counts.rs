//! All that measuring a row finds. `hip/quality.h` has the same structs.

use bytemuck::{Pod, Zeroable};

use super::c4::C4Counts;
use super::fineweb::FineWebCounts;
use super::gopher_quality::QualityCounts;
use super::gopher_repetition::RepetitionCounts;

/// The counts of a set that is not used are 0.
#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
pub struct RowCounts {
    pub repetition: RepetitionCounts,
    pub quality: QualityCounts,
    pub c4: C4Counts,
    pub fineweb: FineWebCounts,
}

/// One row's counts, wherever they are stored.
#[derive(Clone, Copy)]
pub struct Counts<'a> {
    pub row: &'a RowCounts,
    /// Two numbers for each of `top_n_grams`, which are the commonest n-gram's occurrences and characters. Then one for
    /// each of `dup_n_grams`: the characters of the repeats.
    pub n_grams: &'a [u32],
}

#[derive(Default)]
pub struct OwnedCounts {
    pub(super) row: RowCounts,
    pub(super) n_grams: Vec<u32>,
}

impl OwnedCounts {
    pub fn view(&self) -> Counts<'_> {
        Counts { row: &self.row, n_grams: &self.n_grams }
    }
}
