//! Compares the words that a device finds, and their hashes, with the CPU's.

use super::{WordHasher, WordKernels};
use crate::batch::{DeviceColumn, HostColumn};
use crate::error::Result;
use crate::gpu::{SelfTestCase, Slot, args, expect_equal};

pub fn cases() -> Vec<SelfTestCase> {
    vec![
        SelfTestCase::new("ngrams: the hashes of words", &["ngrams"], compare),
        SelfTestCase::new("ngrams: the sums of many blocks", &["ngrams/sum_blocks"], sum_many_blocks),
    ]
}

/// Text would need megabytes to give this kernel more than one round.
fn sum_many_blocks(slot: &mut Slot) -> Result<()> {
    const BLOCKS: u32 = 512;
    let words = slot.upload(&Vec::from_iter(1..=BLOCKS + 1))?;
    slot.launch(&slot.gpu().kernel("ngrams", "sum_blocks")?, 1, &args![words, BLOCKS])?;
    let expected: Vec<u32> = (0..=BLOCKS).map(|block| block * (block + 1) / 2).collect();
    expect_equal("sums", &slot.download_vec(words)?, &expected)
}

/// Rows that fill more than one block, with characters of each length on both sides of a span's end.
fn rows() -> Vec<Option<String>> {
    const PARTS: [&str; 12] = [" ", ", ", "a", "Word", "42", "É", "Σς", "漢", "한", "。", "𐐀", "😀"];
    let mut random = fastrand::Rng::with_seed(1);
    let mut mixed = |parts: usize| Some((0..parts).map(|_| PARTS[random.usize(..PARTS.len())]).collect());
    let mut rows: Vec<_> = (0..40).map(|row| mixed(if row == 20 { 3000 } else { row })).collect();
    rows.push(None);
    // These are one word each, which ends near the end of a span or goes through several.
    rows.extend([31, 32, 33, 64, 300].map(|bytes| Some("x".repeat(bytes))));
    rows.push(Some(format!("a {}", "Жя한".repeat(40))));
    rows
}

fn compare(slot: &mut Slot) -> Result<()> {
    let rows = rows();
    let keep: Vec<bool> = (0..rows.len()).map(|row| row % 11 != 5).collect();
    let (mut hashes, mut offsets) = (Vec::new(), vec![0]);
    for (text, &is_kept) in rows.iter().zip(&keep) {
        WordHasher::hash_all(text.as_deref().filter(|_| is_kept).unwrap_or(""), &mut hashes);
        offsets.push(hashes.len() as u32);
    }
    let column = DeviceColumn::upload(&HostColumn::from_strings(rows)?, slot)?;
    let found = WordKernels::new(slot.gpu())?.hash(&column, &keep, slot)?;
    expect_equal("offsets", &slot.download_vec(found.offsets)?, &offsets)?;
    expect_equal("hashes", &slot.download_vec(found.hashes)?, &hashes)
}
