//! Rows that reach every path of the kernels that make keys, signed on the device and on the CPU.

use super::sign::{self, DeviceSign, Sign};
use crate::batch::{Batch, ColumnId, HostColumn, Origin};
use crate::dedup::keys::DeviceSigner;
use crate::dedup::{Method, MinHash};
use crate::error::Result;
use crate::gpu::{HostPool, SelfTestCase, Slot, expect_equal};
use crate::plan::DeviceStage;

pub(super) const TEXT: ColumnId = ColumnId(0);
pub(super) const KEYS: ColumnId = ColumnId(1);

/// So little that a few rows take several rounds.
const SIGNATURE_BYTES: usize = 4096;

type Rows = Vec<Option<String>>;

pub fn cases() -> Vec<SelfTestCase> {
    let minhash = |ngram, bands, band_size| Method::MinHash(MinHash { ngram, bands, band_size, seed: 2 });
    vec![
        case(Method::Exact, &["xxh3"], rows_of_each_length),
        case(Method::MinHash(MinHash::DEFAULT), &["minhash"], rows_of_words),
        case(minhash(1, 3, 1), &["minhash"], rows_of_words),
        case(minhash(MinHash::MAX_NGRAM, 450, 20), &["minhash"], || vec![words(63), words(64), words(65)]),
        case(minhash(2, 2, 2), &["minhash"], || vec![None, Some("dropped".into())]),
    ]
}

fn case(method: Method, subjects: &'static [&'static str], rows: fn() -> Rows) -> SelfTestCase {
    SelfTestCase::new(format!("dedup: {method}"), subjects, move |slot| compare(method, &rows(), slot))
}

/// Lengths on both sides of each at which XXH3 takes another path, and more blocks than one unrolled loop takes.
fn rows_of_each_length() -> Rows {
    let limits = [32, 64, 96, 128, 160, 192, 224, 240, 256, 1024, 1088, 2048];
    let lengths = (0..=17).chain(limits.into_iter().flat_map(|limit| limit - 1..=limit + 1)).chain([40_000]);
    let mut random = fastrand::Rng::with_seed(1);
    let mut text = |len: usize| {
        let mut text: String = (0..len / 4).map(|_| random.char('\u{80}'..='\u{ffff}')).collect();
        text.extend((text.len()..len).map(|_| random.alphanumeric()));
        Some(text)
    };
    [None, Some("dropped".repeat(200))].into_iter().chain(lengths.map(&mut text)).collect()
}

fn words(count: usize) -> Option<String> {
    Some((0..count).map(|number| format!("w{number} ")).collect())
}

fn rows_of_words() -> Rows {
    let chinese = ('一'..).take(700).collect();
    // The last two have more tiles than shingles.
    let texts = [chinese, "dropped row".into(), "?!".into(), "-".repeat(3000), format!("a{}b", " ".repeat(5000))];
    let counts = [0, 1, 4, 5, 6, 36, 37, 68, 69, 1000];
    counts.map(words).into_iter().chain([None]).chain(texts.map(Some)).chain([words(0)]).collect()
}

/// A batch in which the rows that start with "dropped" are dropped.
pub(super) fn batch_of(rows: &[Option<String>], pool: &HostPool) -> Result<Batch> {
    let mut batch = Batch::new(rows.len(), Origin { file: "self-test".into(), first_row: 0, lines: None }, pool);
    batch.put_host(TEXT, HostColumn::from_strings(rows.iter().map(Option::as_ref))?);
    for (row, text) in rows.iter().enumerate() {
        if text.as_ref().is_some_and(|text| text.starts_with("dropped")) {
            batch.drop_row(row, "self-test");
        }
    }
    Ok(batch)
}

fn compare(method: Method, rows: &[Option<String>], slot: &mut Slot) -> Result<()> {
    let (mut host, mut device) = (batch_of(rows, slot.pool())?, batch_of(rows, slot.pool())?);
    sign::stage(method, TEXT, KEYS).run(&mut host)?;
    device.upload(TEXT, slot)?;
    let signer = DeviceSigner::new(method, SIGNATURE_BYTES, slot.gpu())?;
    DeviceSign { stage: Sign { method, input: TEXT, keys: KEYS }, signer }.run(&mut device, slot)?;
    device.download(KEYS, slot)?;
    expect_equal("keys", device.host(KEYS)?.values::<i32>(), host.host(KEYS)?.values())
}
