//! Reads back on the host what the device has encoded. The `snap` crate decompresses it.

use arrow_schema::DataType;
use fastrand::Rng;

use super::snappy::compress;
use crate::batch::{DType, DeviceColumn, HostColumn, LayoutBuilder};
use crate::error::{Error, Result};
use crate::gpu::{SelfTestCase, Slot};
use crate::sink::row_group::{Codec, RowGroupEncoder};
use crate::sink::schema::OutputField;
use crate::source::{documents, prose};

pub fn self_test_cases() -> Vec<SelfTestCase> {
    vec![
        SelfTestCase::new("output: Snappy streams", &["text_pages/compress_blocks", "text_pages/join_blocks"], streams),
        SelfTestCase::new("output: text pages", &["text_pages"], text_pages),
        SelfTestCase::new("output: packed ids", &["id_pages"], id_pages),
    ]
}

fn streams(slot: &mut Slot) -> Result<()> {
    let rng = &mut Rng::with_seed(1);
    let text = prose(rng, 67_000).into_bytes();
    let mut noise = |len: usize| -> Vec<u8> { (0..len).map(|_| rng.u8(..)).collect() };
    let periodic = [1, 2, 3, 7, 33, 514].iter().flat_map(|&period| text[..period].repeat(600 / period)).collect();
    // Each length of a literal's tag, at both of its ends.
    let literals = [0, 1, 60, 61, 256, 257, 3000].iter().flat_map(|&len| [noise(len), b"again".to_vec()]).flatten();
    let literals = literals.collect();
    let growing = (0..40).flat_map(|_| [noise(61), b"same".to_vec()]).flatten().collect();
    let mut inputs: Vec<Vec<u8>> = vec![text.clone(), periodic, literals, growing, noise(700)];
    inputs.extend([1, 3, 4, 5, 8, 32, 33, 65, 69].map(|len| vec![0; len]));

    let plain = slot.upload(&inputs.concat())?;
    let streams = compress(plain, inputs.iter().map(Vec::len), slot)?;
    for (index, (input, stream)) in inputs.iter().zip(&streams).enumerate() {
        let output = snap::raw::Decoder::new().decompress_vec(&stream.concat());
        let output = output.map_err(|error| Error::mismatch(format!("stream {index} is damaged: {error}")))?;
        if output != *input {
            let at = output.iter().zip(input).take_while(|(a, b)| a == b).count();
            return Err(Error::mismatch(format!("stream {index} has the wrong byte at {at}")));
        }
    }
    // Literals alone would be valid too, so the size shows whether matches are found.
    match streams[0].concat().len() {
        size if size > text.len() / 10 * 7 => Err(Error::mismatch(format!("{} bytes became {size}", text.len()))),
        _ => Ok(()),
    }
}

fn text_pages(slot: &mut Slot) -> Result<()> {
    let rng = &mut Rng::with_seed(2);
    for (codec, rows, longest) in [(Codec::Snappy, 8, 2000), (Codec::None, 500, 20)] {
        let text = HostColumn::from_strings(documents(rng, rows, longest))?;
        let keep: Vec<bool> = (0..rows).map(|row| row % 5 != 2).collect();
        let field = OutputField::arrow("text", DataType::Utf8);
        expect_round_trip(field, codec, &text, &keep, slot)?;
    }
    Ok(())
}

/// The long row fills a page, so there are three. It also makes the chunk large enough for a dictionary.
fn id_pages(slot: &mut Slot) -> Result<()> {
    let rng = &mut Rng::with_seed(3);
    for (vocabulary, long_row) in [(1 << 17, 280_001), ((1 << 17) + 1, 300_003)] {
        let mut layout = LayoutBuilder::new(1, 0);
        [3, 0, 8, long_row, 0, 37].iter().for_each(|&len| layout.push(&[len]));
        let layout = layout.finish()?;
        let ids =
            (0..layout.values()).map(|index| if index % 7 == 0 { vocabulary - 1 } else { rng.i32(0..vocabulary) });
        let (ids, field) = (ids.collect(), OutputField::ids("ids", DType::I32, Some(vocabulary as usize)));
        let keep = [true, false, true, true, true, true];
        expect_round_trip(field, Codec::None, &HostColumn::from_vec(layout, ids), &keep, slot)?;
    }
    Ok(())
}

fn expect_round_trip(
    field: OutputField,
    codec: Codec,
    column: &HostColumn,
    keep: &[bool],
    slot: &mut Slot,
) -> Result<()> {
    let declined = || Error::internal("the device does not encode this column");
    let encoder = RowGroupEncoder::new(&[field], Some(codec))?.device_encoder(0).ok_or_else(declined)?;
    let encoded = encoder.encode(&DeviceColumn::upload(column, slot)?, keep, slot)?.ok_or_else(declined)?;
    let expected = column.select((0..keep.len()).filter(|&row| keep[row]).map(Some))?;
    let found = encoded.decode_on_host(&Vec::from_iter(0..expected.layout.rows()));
    let found = found.ok_or_else(|| Error::mismatch("a page is damaged"))?;
    match found.bytes.iter().zip(expected.bytes.iter()).position(|(a, b)| a != b) {
        Some(byte) => Err(Error::mismatch(format!("value {} is wrong", byte / column.dtype.size()))),
        None => Ok(()),
    }
}
