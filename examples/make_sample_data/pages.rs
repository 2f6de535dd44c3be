//! Short pages in three languages, some with mail and IP addresses, and a fastText model that tells the languages apart.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array};
use fastrand::Rng;

use crate::fasttext_writer::ModelContents;
use crate::{Result, SUBJECTS, sentences_from, strings, write_parquet};

const PAGES: usize = 60;

const LANGUAGES: [(&str, [&str; 4]); 3] = [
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

pub fn write(folder: &Path, random: &mut Rng) -> Result<()> {
    let language = |id: usize| &LANGUAGES[[0, 1, 0, 2, 0][id % 5]];
    let mut page = |id: usize| {
        let text = sentences_from(&language(id).1, 6, random);
        // These names and numbers are reserved for examples.
        match id % 6 {
            1 => format!("{text}\nkitchen.{id}@example.org"),
            4 => format!("{text}\n(192.0.2.{id})"),
            _ => text,
        }
    };
    let texts: Vec<String> = (0..PAGES).map(&mut page).collect();
    let columns = vec![
        ("id", Arc::new(Int64Array::from_iter_values(0..PAGES as i64)) as ArrayRef),
        ("text", strings(texts.iter().map(String::as_str))),
        ("written_in", strings((0..PAGES).map(|id| language(id).0))),
    ];
    write_parquet(&folder.join("pages.parquet"), columns)?;
    Ok(fs::write(folder.join("languages.bin"), model().to_bytes())?)
}

/// A word's vector has a 1 for each language that uses it.
fn model() -> ModelContents {
    let mut vectors: BTreeMap<&str, Vec<f32>> = BTreeMap::from([("</s>", vec![0.0; LANGUAGES.len()])]);
    for (language, (_, phrases)) in LANGUAGES.iter().enumerate() {
        for word in phrases.iter().flat_map(|list| list.split(['|', ' '])) {
            vectors.entry(word).or_insert_with(|| vec![0.0; LANGUAGES.len()])[language] = 1.0;
        }
    }
    let output = |label| (0..LANGUAGES.len()).map(|language| if language == label { 5.0 } else { 0.0 }).collect();
    ModelContents {
        words: vectors.keys().map(|word| word.to_string()).collect(),
        labels: LANGUAGES.iter().map(|(code, _)| (format!("__label__{code}"), 1)).collect(),
        input: vectors.into_values().collect(),
        output: (0..LANGUAGES.len()).map(output).collect(),
        ..ModelContents::default()
    }
}
