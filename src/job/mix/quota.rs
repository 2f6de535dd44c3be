//! How many tokens each input gives to a mix, and what the user is told of that.

use indicatif::HumanCount;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::plan::InputTable;
use crate::sink::Mix;

/// A run warns if an input misses its quota by more than this share of the total.
const TOLERANCE: f64 = 0.005;

/// One input of a mix, in the report and the manifest. Only training rows count.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MixedInput {
    /// Empty for a lone `[input]`.
    pub name: String,
    /// Scaled, so that those of all inputs add up to 1.
    pub weight: f64,
    pub tokens_available: u64,
    pub tokens_wanted: u64,
    pub tokens_taken: u64,
    /// The tokens taken, as a multiple of those available.
    pub epochs: f64,
}

impl MixedInput {
    pub(super) fn new(name: &str, weight: f64, tokens_available: u64, tokens_wanted: u64, tokens_taken: u64) -> Self {
        let epochs = tokens_taken as f64 / tokens_available.max(1) as f64;
        // With few digits, a float is read back from the manifest as it was written.
        let [weight, epochs] = [weight, epochs].map(|float| format!("{float:.8e}").parse().unwrap_or(float));
        Self { name: name.to_owned(), weight, tokens_available, tokens_wanted, tokens_taken, epochs }
    }

    pub fn warnings(inputs: &[Self]) -> impl Iterator<Item = String> {
        let total: u64 = inputs.iter().map(|input| input.tokens_wanted).sum();
        let missed =
            move |input: &&Self| input.tokens_taken.abs_diff(input.tokens_wanted) as f64 > TOLERANCE * total as f64;
        inputs.iter().filter(missed).map(|input| {
            let (name, taken, wanted) = (label(&input.name), HumanCount(input.tokens_taken), HumanCount(input.tokens_wanted));
            format!("{name} gives the mix {taken} tokens instead of {wanted}, because its documents are too long to come closer")
        })
    }
}

/// The tokens that each input is to give, if they have so many `available`.
pub fn quotas(mix: &Mix, available: &[u64]) -> Vec<u64> {
    let total = mix.tokens.map_or_else(|| largest_total(mix, available, 1.0), |tokens| tokens as f64);
    let quota = |(share, &available): (&f64, &u64)| {
        let quota = (share * total).round() as u64;
        if mix.tokens.is_some() { quota } else { quota.min(available) }
    };
    mix.shares.iter().zip(available).map(quota).collect()
}

/// The most tokens that a mix can have if no input gives more than so many `epochs`.
fn largest_total(mix: &Mix, available: &[u64], epochs: f64) -> f64 {
    let weighted = mix.shares.iter().zip(available).filter(|(share, _)| **share > 0.0);
    weighted.map(|(share, &available)| available as f64 * epochs / share).fold(f64::INFINITY, f64::min)
}

/// Fails if an input does not have the tokens for its quota.
pub(super) fn check(mix: &Mix, tables: &[InputTable], available: &[u64], quotas: &[u64]) -> Result<()> {
    const WHAT_COUNTS: &str = "An input has only the tokens that are left after the stages, `split` and `too_long`.";
    const COUNTS_ARE_KEPT: &str =
        "The counts are kept, so a run with other weights or `tokens` does not make them again.";
    if let Some(table) = (0..tables.len()).find(|&table| available[table] == 0 && mix.shares[table] > 0.0) {
        let refusal = Error::usage(format!("{} has no training tokens to mix", label(&tables[table].name)));
        let way_out = if tables.len() > 1 { ", or give it `weight = 0`" } else { "" };
        return Err(refusal.with_line(format!("See where its rows go with `rocpipe preview`{way_out}.")));
    }
    let epochs = |table: usize| quotas[table] as f64 / available[table].max(1) as f64;
    let is_short = |&table: &usize| quotas[table] as f64 > (available[table] as f64 * mix.max_epochs).round();
    if !(0..tables.len()).any(|table| is_short(&table)) {
        return Ok(());
    }
    let refusal = Error::usage(format!("the mix needs more than `max_epochs` = {} of an input:", mix.max_epochs));
    let refusal = (0..tables.len()).filter(is_short).fold(refusal, |refusal, table| {
        let (name, has, wanted) = (label(&tables[table].name), HumanCount(available[table]), HumanCount(quotas[table]));
        refusal.with_line(format!("  {name} has {has} tokens, and its share is {wanted}: {:.2} epochs", epochs(table)))
    });
    let most_tokens = largest_total(mix, available, mix.max_epochs) as u64;
    let most_epochs = ((0..tables.len()).map(epochs).fold(0.0, f64::max) * 100.0).ceil() / 100.0;
    let weight = if tables.len() > 1 { "; or lower its weight" } else { "" };
    let advice = format!("Under `mix`, set `tokens = {most_tokens}` or less, or `max_epochs = {most_epochs}`{weight}.");
    Err(refusal.with_line(WHAT_COUNTS).with_line(advice).with_line(COUNTS_ARE_KEPT))
}

fn label(name: &str) -> String {
    if name.is_empty() { "the input".to_owned() } else { format!("input `{name}`") }
}
