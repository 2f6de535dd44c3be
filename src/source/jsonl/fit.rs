//! Checks that a JSON file fits the plan, before its rows are read.

use std::collections::HashSet;
use std::ops::ControlFlow;

use super::block::LONG_LINE;
use super::decode::LineDecoder;
use super::observed::{MAX_KEYS, too_many_keys};
use super::parse::{Members, Parser};
use super::sample::{self, LineSample};
use super::select::Selected;
use crate::error::Result;
use crate::source::columns;

/// While a sample is checked, the builders are emptied after this many lines. Each line adds a value to every column,
/// so sparse lines would otherwise take many times their size.
const CHECKED_LINES_KEPT: usize = 64;

/// Refuses the file if no line of `sample` is an object, or if most are bad for their types or keys. Fewer such lines
/// are bad rows. A line that needs a wider schema is reported as drift.
pub(super) fn check(decoder: &LineDecoder, sample: &mut LineSample) -> Result<()> {
    let (input, rules) = (sample.input, &decoder.plan.input_rules);
    let (mut builders, mut kept_bytes, mut new_keys) = (Vec::new(), 0, HashSet::new());
    let (mut objects, mut conflicts, mut stage_keys) = (0, 0, StageKeys::new(decoder));
    let (mut first_error, mut first_conflict, mut first_drift) = (None, None, None);
    sample.for_each_line(|number, line| {
        let mut parser = Parser::default();
        let Ok(members) = parser.line(line).map_err(|error| _ = first_error.get_or_insert((number, error))) else {
            return ControlFlow::Continue(());
        };
        if objects % CHECKED_LINES_KEPT == 0 || kept_bytes > sample::BLOCK_BYTES {
            (builders, kept_bytes) = (decoder.builders(0), 0);
        }
        let bytes = line.map_or(0, <[u8]>::len);
        (objects, kept_bytes) = (objects + 1, kept_bytes + bytes);
        stage_keys.note(members);
        // Decoding a long line takes memory that planning has no budget for.
        match if bytes > LONG_LINE { Ok(()) } else { decoder.append(members, &mut builders) } {
            Err(error) if decoder.is_drift(&error) => {
                let keys = members.map(|(key, _)| key).filter(|key| rules.would_lose(rules.renames.apply(key)));
                new_keys.extend(keys.map(|key| key.to_string()));
                first_drift.get_or_insert((number, error));
            }
            Err(error) if error.error.reason != "invalid_utf8" => {
                conflicts += 1;
                first_conflict.get_or_insert((number, error));
            }
            _ => {}
        }
        if new_keys.len() > MAX_KEYS { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    drop(builders);
    if objects > 0 {
        stage_keys.find_the_rest(sample)?;
    }
    match (first_error, first_conflict, first_drift) {
        (Some((number, error)), ..) if objects == 0 => Err(input.error(format!("line {number}: {}", error.detail))),
        _ if new_keys.len() > MAX_KEYS => Err(input.error(too_many_keys())),
        (_, Some((number, error)), _) if conflicts * 2 > objects => {
            let (cause, advice) = (error.sentence(), columns::type_advice(&decoder.plan));
            Err(input.error(format!("most of its lines do not fit: on line {number}, {cause}{advice}")))
        }
        (.., Some((number, error))) => Err(error.into_drift(&input.name, number)),
        _ => Ok(()),
    }
}

/// Looks for the keys that stages read. A file that never has one is refused, since its stage would see only nulls.
struct StageKeys<'a> {
    decoder: &'a LineDecoder,
    /// The indices of the inputs that have not appeared yet.
    missing: Vec<usize>,
    /// The keys of the first line, for the message.
    first_keys: Option<Vec<String>>,
}

impl<'a> StageKeys<'a> {
    fn new(decoder: &'a LineDecoder) -> Self {
        let plan = &decoder.plan;
        let is_read = |&index: &usize| plan.requires(&plan.inputs[index]);
        Self { decoder, missing: (0..plan.inputs.len()).filter(is_read).collect(), first_keys: None }
    }

    fn note(&mut self, members: Members) {
        if !self.missing.is_empty() {
            let selected = self.decoder.select(members);
            self.missing.retain(|&index| !matches!(selected[index], Selected::Value(_)));
            self.first_keys.get_or_insert_with(|| members.take(MAX_KEYS).map(|(key, _)| key.to_string()).collect());
        }
    }

    /// Reads on, to the file's end if need be.
    fn find_the_rest(mut self, sample: &mut LineSample) -> Result<()> {
        if !self.missing.is_empty() {
            *sample = LineSample::new(sample.input, usize::MAX);
            sample.for_each_line(|_, line| {
                _ = Parser::default().line(line).map(|members| self.note(members));
                if self.missing.is_empty() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            })?;
        }
        let Some(&index) = self.missing.first() else { return Ok(()) };
        let (name, keys) = (self.decoder.plan.inputs[index].path.join("."), self.first_keys.unwrap_or_default());
        Err(sample.input.error(columns::missing_column(&name, keys.iter().map(String::as_str), &self.decoder.plan)))
    }
}
