//! Reads back with the `snap` crate what the device has compressed.

use std::sync::Arc;

use arrow_schema::DataType;
use fastrand::Rng;

use super::device::compress;
use crate::batch::{DeviceColumn, HostColumn, LayoutBuilder};
use crate::engine::DeviceEncoder;
use crate::error::{Error, Result};
use crate::gpu::{SelfTestCase, Slot};
use crate::sink::row_group::RowGroupEncoder;
use crate::sink::schema::OutputField;
use crate::source::{documents, prose};

pub fn self_test_cases() -> Vec<SelfTestCase> {
    vec![
        SelfTestCase::new("output: Snappy streams", &["text_pages/compress_blocks", "text_pages/join_blocks"], streams),
        SelfTestCase::new("output: text pages", &["text_pages"], text_pages),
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
    let group = RowGroupEncoder::new(&[OutputField::arrow("text", DataType::Utf8)], None)?;
    let encoder: Arc<dyn DeviceEncoder> =
        group.device_encoder(0).ok_or_else(|| Error::internal("text has no encoder for a device"))?;
    let rng = &mut Rng::with_seed(2);
    for (name, rows, longest, dropped) in [("long rows", 8, 2000, 0.0), ("short rows", 500, 20, 0.3)] {
        let (mut layout, documents) = (LayoutBuilder::new(1, rows), documents(rng, rows, longest));
        for document in &documents {
            match document {
                Some(document) => layout.push(&[document.len()]),
                None => layout.push_null(),
            }
        }
        let text = HostColumn::from_vec(layout.finish()?, documents.into_iter().flatten().flat_map(String::into_bytes).collect());
        let keep: Vec<bool> = (0..rows).map(|_| rng.f32() >= dropped).collect();
        let expected = text.select((0..rows).filter(|&row| keep[row]).map(Some))?;
        let encoded = encoder.encode(&DeviceColumn::upload(&text, slot)?, &keep, slot)?;
        let found = encoded.decode_on_host(&Vec::from_iter(0..expected.layout.rows()));
        let found = found.ok_or_else(|| Error::mismatch(format!("{name}: the page is damaged")))?;
        if let Some(row) = (0..expected.layout.rows()).find(|&row| found.row::<u8>(row) != expected.row::<u8>(row)) {
            return Err(Error::mismatch(format!("{name}: row {row} has the wrong text")));
        }
    }
    Ok(())
}
