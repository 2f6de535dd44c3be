//! The tables of a dataset's mix and its splits.

use indicatif::HumanCount;

use super::{Body, FigureRow, Section};
use crate::job::{MixedInput, TrainingSet};

pub fn training_set_sections(TrainingSet { splits, mix }: &TrainingSet) -> Vec<Section> {
    // A job that makes no tokens has counted none.
    let columns = if splits.values().any(|split| split.tokens > 0) { 3 } else { 2 };
    let rows = splits.iter().map(|(name, it)| row(name, &[it.files, it.rows, it.tokens].map(count)[..columns]));
    let header = ["files", "rows", "tokens"].map(String::from);
    let splits = splits
        .values()
        .any(|split| split.files > 0)
        .then(|| Section::new("Splits:", Body::figures(header[..columns].to_vec(), rows)));
    mix_section("Mix:", mix).into_iter().chain(splits).collect()
}

pub fn mix_section(heading: &str, mix: &[MixedInput]) -> Option<Section> {
    let total = mix.iter().map(|input| input.tokens_taken).sum::<u64>().max(1);
    let inputs = mix.iter().map(|MixedInput { name, weight, tokens_available, tokens_taken, epochs, .. }| {
        let [weight, share] =
            [*weight, *tokens_taken as f64 / total as f64].map(|share| format!("{:.1}%", share * 100.0));
        let name = if name.is_empty() { "input" } else { name };
        row(name, [weight, count(*tokens_available), count(*tokens_taken), share, format!("{epochs:.3}")])
    });
    let header = ["weight", "tokens available", "tokens taken", "share", "epochs"].map(String::from);
    (!mix.is_empty()).then(|| Section::new(heading, Body::figures(header, inputs)))
}

fn count(count: u64) -> String {
    HumanCount(count).to_string()
}

fn row(label: &str, figures: impl Into<Vec<String>>) -> FigureRow {
    FigureRow { label: label.to_owned(), is_detail: false, figures: figures.into(), bar: None }
}
