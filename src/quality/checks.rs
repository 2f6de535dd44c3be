//! Signals and rules, as functions of a row's counts. Each rule set adds its own to one list.

use std::sync::Arc;

use super::counts::Counts;

/// A measure of a row, which rules compare with their thresholds.
pub struct Signal {
    pub name: String,
    /// Whether its values are whole numbers.
    pub is_count: bool,
    value: Value,
}

impl Signal {
    /// `None` for a ratio of nothing, such as the mean length of no words.
    pub fn value(&self, counts: Counts) -> Option<f64> {
        Some((self.value)(counts)).filter(|value| !value.is_nan())
    }
}

pub struct Rule {
    pub name: String,
    fails: Box<dyn Fn(Counts) -> bool + Send + Sync>,
}

impl Rule {
    pub fn fails(&self, counts: Counts) -> bool {
        (self.fails)(counts)
    }
}

/// NaN if `whole` is 0, so that it is neither above nor below any threshold.
pub fn ratio(part: impl Into<f64>, whole: u32) -> f64 {
    if whole == 0 { f64::NAN } else { part.into() / f64::from(whole) }
}

#[derive(Default)]
pub struct Checks {
    pub signals: Vec<Signal>,
    pub rules: Vec<Rule>,
}

impl Checks {
    pub fn rule(&mut self, name: &str, fails: impl Fn(Counts) -> bool + Send + Sync + 'static) {
        self.rules.push(Rule { name: name.to_owned(), fails: Box::new(fails) });
    }

    /// Adds a signal that is a whole number.
    pub fn count(&mut self, name: &str, value: fn(Counts) -> u32) -> Thresholds<'_> {
        self.signal(name, true, Arc::new(move |counts| value(counts).into()))
    }

    /// Adds a signal that is a [`ratio`].
    pub fn ratio(&mut self, name: &str, value: impl Fn(Counts) -> f64 + Send + Sync + 'static) -> Thresholds<'_> {
        self.signal(name, false, Arc::new(value))
    }

    fn signal(&mut self, name: &str, is_count: bool, value: Value) -> Thresholds<'_> {
        self.signals.push(Signal { name: name.to_owned(), is_count, value: value.clone() });
        Thresholds { checks: self, value }
    }
}

type Value = Arc<dyn Fn(Counts) -> f64 + Send + Sync>;

/// Adds rules on one signal. A threshold of `None` adds none.
pub struct Thresholds<'a> {
    checks: &'a mut Checks,
    value: Value,
}

impl Thresholds<'_> {
    pub fn at_least(self, threshold: Option<f64>, rule: &str) -> Self {
        self.fails_if(threshold, rule, |value, least| value < least)
    }

    pub fn at_most(self, threshold: Option<f64>, rule: &str) -> Self {
        self.fails_if(threshold, rule, |value, most| value > most)
    }

    /// `fails` is given the signal's value and the threshold.
    pub fn fails_if(
        self,
        threshold: Option<f64>,
        rule: &str,
        fails: impl Fn(f64, f64) -> bool + Send + Sync + 'static,
    ) -> Self {
        if let Some(threshold) = threshold {
            let value = self.value.clone();
            self.checks.rule(rule, move |counts| fails(value(counts), threshold));
        }
        self
    }
}
