//! The tables of a dataset's mix and its splits.

use indicatif::HumanCount;

use super::{Body, FigureRow, Section};
use crate::job::{MixedInput, TrainingSet};

pub fn training_set_sections(TrainingSet { splits, mix }: &TrainingSet) -> Vec<Section> {
    let count = |count: u64| HumanCount(count).to_string();
    let total = mix.iter().map(|input| input.tokens_taken).sum::<u64>().max(1);
    let inputs = mix.iter().map(|MixedInput { name, weight, tokens_available, tokens_taken, epochs, .. }| {
        let [weight, share] =
            [*weight, *tokens_taken as f64 / total as f64].map(|share| format!("{:.1}%", share * 100.0));
        let name = if name.is_empty() { "input" } else { name };
        row(name, [weight, count(*tokens_available), count(*tokens_taken), share, format!("{epochs:.3}")])
    });
    let header = ["weight", "tokens available", "tokens taken", "share", "epochs"].map(String::from);
    let mix = (!mix.is_empty()).then(|| Section::new("Mix:", Body::figures(header, inputs)));

    let rows = splits.iter().map(|(name, it)| row(name, [count(it.files), count(it.rows), count(it.tokens)]));
    let header = ["files", "rows", "tokens"].map(String::from);
    mix.into_iter().chain((!splits.is_empty()).then(|| Section::new("Splits:", Body::figures(header, rows)))).collect()
}

fn row(label: &str, figures: impl Into<Vec<String>>) -> FigureRow {
    FigureRow { label: label.to_owned(), is_detail: false, figures: figures.into(), bar: None }
}
