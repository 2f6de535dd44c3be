//! Writes model files that fastText can read, for the self-test.
//!
//! It uses nothing else of this crate, so that tests and examples can include it with `#[path]`.

/// The numbers are those of the file format.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Loss {
    Hierarchical = 1,
    #[default]
    Softmax = 3,
    OneVsAll = 4,
}

/// What a model file holds. The defaults give a softmax over whole words, with no n-grams.
#[derive(Clone, Default)]
pub struct ModelContents {
    pub loss: Loss,
    pub words: Vec<String>,
    /// Each with its prefix, and how often it was seen in training. The most frequent comes first.
    pub labels: Vec<(String, u64)>,
    /// The shortest and longest character n-grams.
    pub char_ngrams: [u32; 2],
    /// The longest word n-grams.
    pub word_ngrams: u32,
    pub buckets: u32,
    /// Makes a pruned `.ftz` file, in which only these buckets have a vector. Its vectors are rounded to multiples of
    /// 1/128 between -1 and 1.
    pub kept_buckets: Option<Vec<u32>>,
    /// A vector for each word, and then for each bucket that has one.
    pub input: Vec<Vec<f32>>,
    /// A vector for each label.
    pub output: Vec<Vec<f32>>,
}

impl ModelContents {
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut file = FileBytes(Vec::new());
        let (width, [min_chars, max_chars]) = (self.output[0].len() as u32, self.char_ngrams);
        // The signature and the version. Then `dim`, four settings of training, `wordNgrams`, `loss`, "supervised",
        // `bucket`, `minn`, `maxn`, and two more of training.
        file.u32s([793_712_314, 12]);
        file.u32s([
            width,
            5,
            5,
            1,
            5,
            self.word_ngrams.max(1),
            self.loss as u32,
            3,
            self.buckets,
            min_chars,
            max_chars,
        ]);
        file.u32s([100]);
        file.0.extend(1e-4_f64.to_le_bytes());
        self.write_dictionary(&mut file);
        match self.kept_buckets {
            Some(_) => file.quantized_matrix(&self.input, width),
            None => file.plain_matrix(&self.input, width),
        }
        file.plain_matrix(&self.output, width);
        file.0
    }

    fn write_dictionary(&self, file: &mut FileBytes) {
        let (words, labels) = (self.words.len() as u32, self.labels.len() as u32);
        file.u32s([words + labels, words, labels]);
        file.i64s([words.into(), self.kept_buckets.as_ref().map_or(-1, |kept| kept.len() as i64)]);
        let words = self.words.iter().map(|word| (word, 1, 0));
        for (spelling, count, kind) in words.chain(self.labels.iter().map(|(label, count)| (label, *count, 1))) {
            file.0.extend(spelling.bytes().chain([0]).chain(count.to_le_bytes()).chain([kind]));
        }
        self.kept_buckets.iter().flatten().zip(0..).for_each(|(&bucket, row)| file.u32s([bucket, row]));
    }
}

struct FileBytes(Vec<u8>);

impl FileBytes {
    fn u32s(&mut self, values: impl IntoIterator<Item = u32>) {
        self.0.extend(values.into_iter().flat_map(u32::to_le_bytes));
    }

    fn i64s(&mut self, values: [i64; 2]) {
        self.0.extend(values.into_iter().flat_map(i64::to_le_bytes));
    }

    fn plain_matrix(&mut self, rows: &[Vec<f32>], width: u32) {
        self.0.push(0);
        self.i64s([rows.len() as i64, width.into()]);
        self.u32s(rows.iter().flatten().map(|value| value.to_bits()));
    }

    /// Each value is a part of its own, with evenly spaced centroids. The norms are not stored apart.
    fn quantized_matrix(&mut self, rows: &[Vec<f32>], width: u32) {
        self.0.extend([1, 0]);
        self.i64s([rows.len() as i64, width.into()]);
        self.u32s([rows.len() as u32 * width]);
        self.0.extend(rows.iter().flatten().map(|value| ((value + 1.0) * 128.0).round() as u8));
        self.u32s([width, width, 1, 1]);
        self.u32s((0..width).flat_map(|_| 0..=u8::MAX).map(|code| (f32::from(code) / 128.0 - 1.0).to_bits()));
    }
}
