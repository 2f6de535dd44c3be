//! The `quality` op: drops or flags the rows that fail heuristic rules, and removes the lines that C4's rules remove.
//!
//! `settings` reads the stage's rule sets, which are in [`crate::quality`]. `host` measures the rows on the CPU and
//! `device` on a GPU. Both give the counts to a `judge`, which decides on each row and builds its `signals`.

mod device;
mod host;
mod judge;
pub mod self_test;
mod settings;
mod signals;
mod values;

use std::sync::Arc;

use self::judge::Quality;
use crate::batch::ColumnId;
use crate::plan::{ColumnKind, Located, Scope, Stage, Table, Verdicts};
use crate::quality::{QualityFilter, RuleSet};

pub fn build(table: &Table, scope: &mut Scope) -> Option<Box<dyn Stage>> {
    let keys = [&["op", "input", "rules", "output", "signals"][..], &Verdicts::KEYS, &settings::SET_NAMES].concat();
    table.allow_reported(&keys, &settings::report_misplaced(table));
    scope.keep_inputs();
    let input = Scope::name(table, "input");
    let text = input.as_ref().and_then(|name| scope.text(name));
    let name_in = |key| table.item(key).and_then(|item| item.located::<String>());
    let (output, signals) = (name_in("output"), name_in("signals"));
    let sets = settings::read_sets(table);
    let verdicts = Verdicts::read(table, scope, "quality");
    let (text, input, sets) = (text?, input?, sets?);

    let edited = match sets.iter().any(|set| matches!(set, RuleSet::C4(_))) {
        true => Some(edited_column(&input, output, scope)?),
        false if output.is_some() => {
            let hint = "only `c4` edits the text; add it to `rules`, or remove this key";
            table.mistake("output", "`output` has no text to hold", hint);
            return None;
        }
        false => None,
    };
    let filter = QualityFilter::new(sets);
    let signals = match signals {
        Some(name) => Some(scope.define(&name, ColumnKind::Arrow(signals::field(&name.value, filter.signals())))?),
        None => None,
    };
    let verdicts = verdicts?.with_rules(filter.rule_names());
    Some(Box::new(Quality { filter: Arc::new(filter), verdicts, text, edited, signals }))
}

fn edited_column(input: &Located<String>, output: Option<Located<String>>, scope: &mut Scope) -> Option<ColumnId> {
    match output {
        Some(output) if output.value != input.value => scope.define(&output, ColumnKind::Text),
        _ => scope.replace(input, ColumnKind::Text),
    }
}
