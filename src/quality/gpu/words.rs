//! Launches the kernels of `hip/quality_words.hip`.

use super::Measurer;
use super::bitmaps::{Bitmap, Bitmaps, Span};
use super::kernels::SearchedStrings;
use super::text::MarkedText;
use crate::error::Result;
use crate::gpu::{DeviceSlice, Slot, args, kernel_struct};
use crate::quality::GopherRepetition;

/// The waves that scan each size of repeated n-gram. If there are more rows, a wave takes several.
const MAX_SCANNING_WAVES: usize = 1 << 15;

kernel_struct! {
    pub struct Words {
        joined: DeviceSlice<u8>,
        starts: DeviceSlice<u32>,
        rows: DeviceSlice<u32>,
        row_firsts: DeviceSlice<u32>,
        count: u32,
    }
}

kernel_struct! {
    struct Tally {
        keys: DeviceSlice<u64>,
        repeats: DeviceSlice<u32>,
    }
}

impl Tally {
    /// An empty table, with two slots for each item.
    fn new(items: usize, slot: &mut Slot) -> Result<Self> {
        let zeros = slot.zeroed::<u64>(3 * items)?;
        Ok(Self { keys: zeros.slice(0..2 * items), repeats: zeros.slice(2 * items..3 * items).cast() })
    }
}

kernel_struct! {
    struct Candidates {
        marks: Bitmap,
        list: DeviceSlice<Span>,
        sizes: DeviceSlice<u32>,
        tallies: Tally,
        slots: DeviceSlice<u32>,
        count: u32,
        size_count: u32,
    }
}

impl Measurer<'_> {
    pub(super) fn list_words(&self, marked: &MarkedText, slot: &mut Slot) -> Result<Words> {
        let text = marked.text;
        let words = Words {
            joined: slot.alloc(marked.solid_bytes)?,
            starts: slot.alloc(marked.words + 1)?,
            rows: slot.alloc(marked.words)?,
            row_firsts: slot.alloc(self.rows + 1)?,
            count: marked.words as u32,
        };
        self.kernels.keep_bytes(text.bytes, text.solid, None, words.joined, slot)?;
        self.kernels.launch("list_words", text.solid.windows(), &args![text, words], slot).map(|()| words)
    }

    pub(super) fn classify_words(&self, words: Words, stop_words: SearchedStrings, slot: &mut Slot) -> Result<()> {
        slot.scratch(|slot| {
            let found = slot.zeroed::<u32>(self.rows * stop_words.count.div_ceil(u32::BITS) as usize)?;
            let args = args![words, self.chars, stop_words, found, self.results];
            self.kernels.launch("classify_words", words.count as usize, &args, slot)
        })
    }

    pub(super) fn count_n_grams(&self, set: &GopherRepetition, words: Words, slot: &mut Slot) -> Result<()> {
        slot.scratch(|slot| self.find_commonest(&set.top_sizes(), words, slot))?;
        let (sizes, place) = set.dup_sizes();
        slot.scratch(|slot| self.scan_repeats(&sizes, place, words, slot))
    }

    fn find_commonest(&self, sizes: &[(usize, usize)], words: Words, slot: &mut Slot) -> Result<()> {
        let (Self { kernels, rows, results, .. }, count) = (*self, words.count as usize);
        let (slots, best) = (slot.zeroed::<u32>(count)?, slot.zeroed::<u64>(rows)?);
        sizes.iter().try_for_each(|&(n, place)| {
            slot.scratch(|slot| {
                let (tally, n) = (Tally::new(count, slot)?, n as u32);
                kernels.launch("tally_n_grams", count, &args![words, n, tally, slots], slot)?;
                kernels.launch("find_commonest", count, &args![words, tally, slots, best], slot)?;
                kernels.launch(
                    "record_commonest",
                    rows,
                    &args![words, n, best, rows as u32, place as u32, results],
                    slot,
                )
            })
        })
    }

    fn scan_repeats(&self, sizes: &[usize], place: usize, words: Words, slot: &mut Slot) -> Result<()> {
        let Some(&smallest) = sizes.iter().min() else { return Ok(()) };
        let (marks, count) = self.find_candidates(smallest, words, slot)?;
        if count == 0 {
            return Ok(());
        }
        let candidates = Candidates {
            marks,
            list: self.kernels.list_spans(marks, slot.alloc(count)?, slot)?,
            sizes: slot.upload(&Vec::from_iter(sizes.iter().map(|&n| n as u32)))?,
            tallies: Tally::new(sizes.len() * count, slot)?,
            slots: slot.alloc(sizes.len() * count)?,
            count: count as u32,
            size_count: sizes.len() as u32,
        };
        let (tally, scan) = (self.kernels.get("tally_candidates")?, self.kernels.get("scan_repeats")?);
        slot.launch(tally, sizes.len() * tally.blocks_for(count), &args![words, candidates])?;
        let blocks = sizes.len() * scan.blocks_for(self.rows.min(MAX_SCANNING_WAVES) * self.kernels.wave);
        slot.launch(scan, blocks, &args![words, candidates, self.rows as u32, place as u32, self.results])
    }

    /// Marks and counts the words at which an n-gram of `smallest` or more words may repeat.
    fn find_candidates(&self, smallest: usize, words: Words, slot: &mut Slot) -> Result<(Bitmap, usize)> {
        let (kernels, count) = (self.kernels, words.count as usize);
        let bitmaps = Bitmaps::new(count, slot)?;
        let [marks] = bitmaps.each();
        slot.fill(marks.bits, 0)?;
        slot.scratch(|slot| {
            let (tally, slots) = (Tally::new(count, slot)?, slot.alloc::<u32>(count)?);
            kernels.launch("tally_prefixes", count, &args![words, tally, slots], slot)?;
            kernels.launch("mark_candidates", count, &args![words, smallest as u32, tally, slots, marks], slot)
        })?;
        bitmaps.rank(0..1, kernels, slot)?;
        Ok((marks, bitmaps.totals(slot)?[0]))
    }
}
