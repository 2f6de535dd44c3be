//! Phrases in three languages, and the training of a fastText model that tells them apart.
//!
//! The model is that of Joulin et al. 2016, with whole words as its only features: a softmax over a linear function of
//! the mean of the words' vectors, fitted by stochastic gradient descent.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use fastrand::Rng;

use crate::fasttext_writer::ModelContents;
use crate::{Result, SUBJECTS, TOPICS, sentences, sentences_from};

pub const LANGUAGES: [(&str, [&str; 4]); 3] = [
    ("en", SUBJECTS[0].1),
    (
        "de",
        [
            "Der Bäcker|Eine hungrige Köchin|Unser Lehrling",
            "knetet|würzt|röstet|kostet",
            "den Roggenteig|die Zwiebelsuppe|reife Tomaten",
            "vor dem Abendessen|mit Salz und Thymian|bei schwacher Hitze",
        ],
    ),
    (
        "fr",
        [
            "Le boulanger|Une cuisinière affamée|Notre apprenti",
            "pétrit|assaisonne|goûte|prépare",
            "la pâte de seigle|une soupe à l'oignon|des tomates mûres",
            "avant le dîner|avec du sel et du thym|à feu doux",
        ],
    ),
];

const EXAMPLES: usize = 900;
const EPOCHS: usize = 5;
const LEARNING_RATE: f64 = 0.5;
const DIM: usize = 4;
/// fastText ends every text with this word.
const END: &str = "</s>";

pub fn write_model(folder: &Path, random: &mut Rng) -> Result<()> {
    let example = |id: usize| match id % LANGUAGES.len() {
        0 => (0, sentences(id % TOPICS, 2, random)),
        language => (language, sentences_from(&LANGUAGES[language].1, 2, random)),
    };
    let examples: Vec<(usize, String)> = (0..EXAMPLES).map(example).collect();
    let words = Vec::from_iter(BTreeSet::from_iter(examples.iter().flat_map(|(_, text)| words_of(text))));

    let mut weights = Weights {
        input: words.iter().map(|_| [(); DIM].map(|()| (2.0 * random.f64() - 1.0) / DIM as f64)).collect(),
        output: [[0.0; DIM]; LANGUAGES.len()],
    };
    let steps = EPOCHS * EXAMPLES;
    for (step, (language, text)) in examples.iter().cycle().take(steps).enumerate() {
        let rows: Vec<usize> = words_of(text).map(|word| words.partition_point(|&known| known < word)).collect();
        weights.descend(&rows, *language, LEARNING_RATE * (1.0 - step as f64 / steps as f64));
    }

    // Rounding hides the last bits of `exp`, which differ between C libraries.
    let rounded = |vector: &[f64; DIM]| Vec::from(vector.map(|value| (value * 1024.0).round() as f32 / 1024.0));
    let examples_each = (EXAMPLES / LANGUAGES.len()) as u64;
    let model = ModelContents {
        words: words.iter().map(|word| word.to_string()).collect(),
        labels: LANGUAGES.iter().map(|(code, _)| (format!("__label__{code}"), examples_each)).collect(),
        input: weights.input.iter().map(rounded).collect(),
        output: weights.output.iter().map(rounded).collect(),
        ..ModelContents::default()
    };
    Ok(fs::write(folder.join("languages.bin"), model.to_bytes())?)
}

fn words_of(text: &str) -> impl Iterator<Item = &str> {
    text.split_whitespace().chain([END])
}

struct Weights {
    /// A vector for each word.
    input: Vec<[f64; DIM]>,
    /// A vector for each language.
    output: [[f64; DIM]; LANGUAGES.len()],
}

impl Weights {
    /// One step against the gradient of the cross-entropy, for a text that has these `words`.
    fn descend(&mut self, words: &[usize], language: usize, rate: f64) {
        let share = 1.0 / words.len() as f64;
        let mut mean = [0.0; DIM];
        words.iter().for_each(|&word| add(&mut mean, share, &self.input[word]));
        let odds = self.output.map(|row| row.iter().zip(mean).map(|(weight, x)| weight * x).sum::<f64>().exp());
        let mut change = [0.0; DIM];
        for (label, row) in self.output.iter_mut().enumerate() {
            let error = f64::from(label == language) - odds[label] / odds.iter().sum::<f64>();
            add(&mut change, rate * error, row);
            add(row, rate * error, &mean);
        }
        words.iter().for_each(|&word| add(&mut self.input[word], share, &change));
    }
}

fn add(sum: &mut [f64; DIM], factor: f64, vector: &[f64; DIM]) {
    sum.iter_mut().zip(vector).for_each(|(sum, value)| *sum += factor * value);
}
