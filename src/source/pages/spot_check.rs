//! Decodes a few rows of the pages that a device was given. Only the pages that hold those rows are decompressed, and
//! nothing is read from the file again.

use std::collections::BTreeMap;
use std::ops::Range;

use super::codec::PageCodec;
use super::indices::{LENGTH_BYTES, Strings};
use super::stored::StoredPage;
use crate::batch::HostColumn;

/// A dictionary or PLAIN page within a buffer of stored pages.
pub struct HostPage {
    codec: PageCodec,
    /// Where the compressed bytes are in the buffer, and how many they decompress to.
    compressed: Range<usize>,
    size: usize,
    /// Where the strings start in the decompressed bytes.
    start: usize,
    /// The numbers of its strings.
    strings: Range<usize>,
}

impl HostPage {
    /// The page is stored at `at` in the buffer.
    pub fn new(page: &StoredPage, at: usize, first_string: usize, strings: Strings) -> Self {
        Self {
            codec: page.codec,
            compressed: at + page.raw_bytes..at + page.header.stored,
            size: page.header.size - page.raw_bytes,
            start: strings.start - page.raw_bytes,
            strings: first_string..first_string + strings.count,
        }
    }

    /// Calls `found` with the number and the bytes of each string.
    fn each_string(&self, stored: &[u8], mut found: impl FnMut(usize, &[u8])) -> Option<()> {
        let mut page = vec![0; self.size];
        self.codec.decompress(&stored[self.compressed.clone()], &mut page)?;
        let mut rest = &page[self.start..];
        for number in self.strings.clone() {
            let len = rest.split_off(..LENGTH_BYTES)?.try_into().map(u32::from_le_bytes).ok()?;
            found(number, rest.split_off(..len as usize)?);
        }
        rest.is_empty().then_some(())
    }
}

/// `rows` gives the number of each row's string, or `None` for a null. Returns `None` if one of the pages is damaged.
pub fn decode(stored: &[u8], pages: &[HostPage], rows: impl Iterator<Item = Option<usize>>) -> Option<HostColumn> {
    let rows: Vec<Option<usize>> = rows.collect();
    let mut wanted: BTreeMap<usize, Vec<u8>> = rows.iter().flatten().map(|&number| (number, Vec::new())).collect();
    for page in pages {
        if wanted.range(page.strings.clone()).next().is_some() {
            page.each_string(stored, |number, bytes| {
                wanted.entry(number).and_modify(|string| string.extend(bytes));
            })?;
        }
    }
    let text = |number: &usize| simdutf8::basic::from_utf8(&wanted[number]);
    let texts = rows.iter().map(|row| row.as_ref().map(text).transpose()).collect::<Result<Vec<_>, _>>();
    HostColumn::from_strings(texts.ok()?).ok()
}
