//! The kernels, and the sets of strings that they search.

use std::sync::Arc;

use foldhash::HashMap;

use crate::error::{Error, Result};
use crate::gpu::{Arg, DeviceBuffer, DeviceSlice, Gpu, Kernel, Slot, kernel_struct};
use crate::quality::StringSet;
use crate::tensor::offsets_from_lengths;

const FILES: [(&str, &[&str]); 4] = [
    (
        "quality_text",
        &["copy_rows", "keep_bytes", "rank_windows", "rank_tiles", "list_spans", "mark_bytes", "split_chunks"],
    ),
    (
        "quality_lines",
        &[
            "trim_paragraphs",
            "hash_segments",
            "count_repeated_paragraphs",
            "count_repeated_lines",
            "count_fineweb_lines",
            "count_gopher_lines",
        ],
    ),
    (
        "quality_words",
        &[
            "list_words",
            "classify_words",
            "tally_n_grams",
            "find_commonest",
            "record_commonest",
            "tally_prefixes",
            "mark_candidates",
            "tally_candidates",
            "scan_repeats",
        ],
    ),
    ("quality_c4", &["mark_citations", "mark_phrases", "judge_lines", "mark_kept", "count_sentences"]),
];

pub struct Kernels {
    by_name: HashMap<&'static str, Kernel>,
    /// The lanes of a wave.
    pub wave: usize,
}

impl Kernels {
    pub fn new(gpu: &Gpu) -> Result<Self> {
        let names = FILES.iter().flat_map(|&(file, names)| names.iter().map(move |&name| (file, name)));
        let by_name = names.map(|(file, name)| Ok((name, gpu.kernel(file, name)?))).collect::<Result<_>>()?;
        Ok(Self { by_name, wave: gpu.info().wave_size as usize })
    }

    pub fn get(&self, name: &str) -> Result<&Kernel> {
        self.by_name.get(name).ok_or_else(|| Error::internal(format!("`quality` has no kernel {name}")))
    }

    /// Launches at least `threads` threads.
    pub fn launch(&self, name: &str, threads: usize, args: &[Arg], slot: &mut Slot) -> Result<()> {
        let kernel = self.get(name)?;
        slot.launch(kernel, kernel.blocks_for(threads), args)
    }
}

kernel_struct! {
    /// `StringSet` in hip/quality.h.
    pub struct SearchedStrings {
        bytes: DeviceSlice<u8>,
        offsets: DeviceSlice<u32>,
        pub count: u32,
        max_len: u32,
    }
}

/// Owns a [`StringSet`]'s copy on a device.
pub struct DeviceStrings {
    bytes: DeviceBuffer<u8>,
    offsets: DeviceBuffer<u32>,
    max_len: u32,
}

impl DeviceStrings {
    pub fn new(set: &StringSet, gpu: &Arc<Gpu>) -> Result<Self> {
        let offsets = gpu.constant(&offsets_from_lengths(set.strings().iter().map(String::len)))?;
        Ok(Self { bytes: gpu.constant(set.strings().concat().as_bytes())?, offsets, max_len: set.max_len() as u32 })
    }

    pub fn set(&self) -> SearchedStrings {
        let (bytes, offsets) = (self.bytes.slice(), self.offsets.slice());
        SearchedStrings { bytes, offsets, count: offsets.len() as u32 - 1, max_len: self.max_len }
    }
}
