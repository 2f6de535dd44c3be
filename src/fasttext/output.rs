//! The output layer, which turns a text's mean vector into probabilities.

use std::ops::RangeInclusive;

use super::matrix::Matrix;
use super::tree::Tree;
use crate::tensor::simd;

/// fastText adds this to each probability before it takes the logarithm, and never takes it off again.
const LOG_GUARD: f64 = 1e-5;

/// One-vs-all reads the sigmoid from a table, with this many steps to a unit between these logits.
const STEPS_PER_UNIT: f64 = 32.0;
const MAX_LOGIT: f64 = 8.0;

/// Summing in another order moves a logit by far less than this.
const LOGIT_ROUNDING: f64 = 1e-3;

pub enum Loss {
    Softmax,
    Hierarchical(Tree),
    /// Each label has a sigmoid of its own. Models that were trained with negative sampling predict this way too.
    OneVsAll,
}

#[derive(Clone, Copy)]
pub struct Prediction {
    /// The index of the most probable label.
    pub label: usize,
    /// The probability of that label, or of the one that was asked for.
    pub score: f32,
}

pub struct OutputLayer {
    pub loss: Loss,
    /// A row for each label.
    pub weights: Matrix,
}

impl OutputLayer {
    pub fn predict(&self, mean: &[f32], scored: Option<usize>) -> Prediction {
        let (label, score) = match &self.loss {
            Loss::Hierarchical(tree) => {
                let (best, probability) = self.search(tree, mean);
                (best, scored.map_or(probability, |label| self.probability(mean, label)))
            }
            Loss::Softmax | Loss::OneVsAll => {
                let all = self.flat_probabilities(mean);
                // Of equal labels this takes the last, as fastText does.
                let best = (0..all.len()).max_by(|&a, &b| all[a].total_cmp(&all[b])).unwrap_or(0);
                (best, all[scored.unwrap_or(best)])
            }
        };
        Prediction { label, score: score.min(1.0) as f32 }
    }

    /// The probabilities that a label may get, depending on rounding.
    pub fn probability_range(&self, mean: &[f32], label: usize) -> RangeInclusive<f64> {
        let [low, high] = [-LOGIT_ROUNDING, LOGIT_ROUNDING].map(|error| match self.loss {
            Loss::OneVsAll => stepped_sigmoid(self.logit(mean, label) + error) + LOG_GUARD,
            _ => self.probability(mean, label) * error.exp(),
        });
        low..=high
    }

    fn logit(&self, mean: &[f32], row: usize) -> f64 {
        simd::dot(self.weights.row(row), mean)
    }

    fn probability(&self, mean: &[f32], label: usize) -> f64 {
        match &self.loss {
            Loss::Hierarchical(tree) => tree.path(label).map(|(fork, side)| self.branches(mean, fork)[side]).product(),
            Loss::Softmax | Loss::OneVsAll => self.flat_probabilities(mean)[label],
        }
    }

    /// Every label's probability, for the losses that have no tree.
    fn flat_probabilities(&self, mean: &[f32]) -> Vec<f64> {
        let mut values: Vec<f64> = (0..self.weights.rows()).map(|label| self.logit(mean, label)).collect();
        if matches!(self.loss, Loss::OneVsAll) {
            values.iter_mut().for_each(|value| *value = stepped_sigmoid(*value) + LOG_GUARD);
            return values;
        }
        let largest = values.iter().copied().fold(f64::MIN, f64::max);
        values.iter_mut().for_each(|value| *value = (*value - largest).exp());
        let total: f64 = values.iter().sum();
        values.iter_mut().for_each(|value| *value = *value / total + LOG_GUARD);
        values
    }

    /// The probabilities of a fork's two children.
    fn branches(&self, mean: &[f32], fork: usize) -> [f64; 2] {
        let second = sigmoid(self.logit(mean, fork));
        [1.0 - second + LOG_GUARD, second + LOG_GUARD]
    }

    /// The most probable label and its probability. A fork that is less probable than a label is not entered.
    fn search(&self, tree: &Tree, mean: &[f32]) -> (usize, f64) {
        let (mut best, mut pending) = ((0, 0.0), vec![(tree.root(), 1.0)]);
        while let Some((node, probability)) = pending.pop() {
            match node.checked_sub(tree.labels()) {
                _ if probability < best.1 => {}
                None => best = (node, probability),
                Some(fork) => {
                    let branches = self.branches(mean, fork);
                    let likelier_last = if branches[0] > branches[1] { [1, 0] } else { [0, 1] };
                    let child = |side: usize| (tree.forks[fork][side] as usize, probability * branches[side]);
                    pending.extend(likelier_last.map(child));
                }
            }
        }
        best
    }
}

fn sigmoid(logit: f64) -> f64 {
    1.0 / (1.0 + (-logit).exp())
}

fn stepped_sigmoid(logit: f64) -> f64 {
    match logit {
        _ if logit < -MAX_LOGIT => 0.0,
        _ if logit > MAX_LOGIT => 1.0,
        _ => sigmoid((logit * STEPS_PER_UNIT).floor() / STEPS_PER_UNIT),
    }
}
