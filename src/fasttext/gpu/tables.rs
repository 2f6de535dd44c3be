//! A model's tables in device memory, and the structs through which the kernels see them.

use std::sync::Arc;

use bytemuck::Pod;

use crate::error::Result;
use crate::fasttext::dictionary::{Cell, END_OF_SENTENCE, Entry, LABEL_PREFIX};
use crate::fasttext::model::Model;
use crate::fasttext::ngrams::{BucketGroup, hash};
use crate::fasttext::output::Loss;
use crate::gpu::{DeviceBuffer, DeviceSlice, Gpu, kernel_struct};

kernel_struct! {
    /// `Dictionary` in hip/fasttext_words.h.
    pub struct DeviceDictionary {
        cells: DeviceSlice<Cell>,
        entries: DeviceSlice<Entry>,
        spellings: DeviceSlice<u8>,
        cell_count: u32,
        words: u32,
        max_read: u32,
        end_of_sentence_hash: u32,
        end_of_sentence_id: u32,
    }
}

kernel_struct! {
    /// `Ngrams` in hip/fasttext_ngrams.h.
    pub struct DeviceNgrams {
        kept: Option<DeviceSlice<BucketGroup>>,
        reciprocal: u64,
        buckets: u32,
        first_row: u32,
        min_chars: u32,
        max_chars: u32,
        max_words: u32,
    }
}

kernel_struct! {
    /// `Vectors` in hip/fasttext_sum.h.
    pub struct DeviceVectors {
        values: DeviceSlice<f32>,
        pub width: u32,
    }
}

kernel_struct! {
    /// `OutputLayer` in hip/fasttext.hip.
    pub struct DeviceOutputLayer {
        weights: DeviceSlice<f32>,
        parents: DeviceSlice<u32>,
        pub labels: u32,
        loss: u32,
    }
}

pub struct Tables {
    pub dictionary: DeviceDictionary,
    pub ngrams: DeviceNgrams,
    pub vectors: DeviceVectors,
    pub output: DeviceOutputLayer,
    _memory: Constants,
}

impl Tables {
    pub fn upload(model: &Model, gpu: &Arc<Gpu>) -> Result<Self> {
        let Model { dictionary, ngrams, vectors, output, .. } = model;
        let mut memory = Constants(Vec::new());
        // Unless word n-grams need its hash, a word is read only until it is too long to be in the dictionary.
        let longest = dictionary.longest().max(LABEL_PREFIX.len() as u32);
        let max_read = if ngrams.max_words > 1 { u32::MAX } else { longest + 1 };
        let (loss, parents) = match &output.loss {
            Loss::Softmax => (0, &[][..]),
            Loss::Hierarchical(tree) => (1, &tree.parents[..]),
            Loss::OneVsAll => (2, &[][..]),
        };
        let column = |column| output.weights.values().iter().copied().skip(column).step_by(vectors.width);
        let transposed: Vec<f32> = (0..vectors.width).flat_map(column).collect();
        Ok(Self {
            dictionary: DeviceDictionary {
                cells: memory.add(gpu, &dictionary.cells)?,
                entries: memory.add(gpu, &dictionary.spellings.entries)?,
                spellings: memory.add(gpu, &dictionary.spellings.bytes)?,
                cell_count: dictionary.cells.len() as u32,
                words: dictionary.words as u32,
                max_read,
                end_of_sentence_hash: hash(END_OF_SENTENCE),
                end_of_sentence_id: dictionary.id(END_OF_SENTENCE, hash(END_OF_SENTENCE)),
            },
            ngrams: DeviceNgrams {
                kept: ngrams.kept.as_ref().map(|kept| memory.add(gpu, &kept.groups)).transpose()?,
                reciprocal: u64::MAX / u64::from(ngrams.buckets.max(1)),
                buckets: ngrams.buckets,
                first_row: dictionary.words as u32,
                min_chars: ngrams.min_chars,
                max_chars: ngrams.max_chars,
                max_words: ngrams.max_words,
            },
            vectors: DeviceVectors { values: memory.add(gpu, vectors.values())?, width: vectors.width as u32 },
            output: DeviceOutputLayer {
                weights: memory.add(gpu, &transposed)?,
                parents: memory.add(gpu, parents)?,
                labels: output.weights.rows() as u32,
                loss,
            },
            _memory: memory,
        })
    }
}

/// Owns the memory that the structs point to.
struct Constants(Vec<DeviceBuffer<u8>>);

impl Constants {
    fn add<T: Pod>(&mut self, gpu: &Arc<Gpu>, values: &[T]) -> Result<DeviceSlice<T>> {
        let buffer = gpu.constant::<u8>(bytemuck::cast_slice(values))?;
        let slice = buffer.slice().cast();
        self.0.push(buffer);
        Ok(slice)
    }
}
