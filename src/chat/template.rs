//! A compiled chat template, and each thread's handle for rendering with it.

use std::collections::HashSet;
use std::ops::Range;

use chrono::NaiveDate;
use minijinja::syntax::SyntaxConfig;
use minijinja::{AutoEscape, Environment, Error, ErrorKind, Value};

use super::conversation::{Conversation, Measure};
use super::probe::{Probed, Probes, REPLY, Traced, check_spans, ending_warning};

use super::rewrite::rewrite;
use super::trace::{self, OutputRange, RenderError};
use super::turns::Turns;
use super::{nesting, python};
use crate::panics::catch_panic;

const NAME: &str = "template";

/// A template may run this many instructions, or make 64 times as many bytes, for any conversation. It gets more for
/// each value and byte of that, and for each pair of messages, since many look back from every message.
const BASE_FUEL: u64 = 1_000_000;
const FUEL_PER_VALUE: u64 = 2000;
const FUEL_PER_BYTE: u64 = 4;
const FUEL_PER_PAIR: u64 = 100;

/// The variables that are the same for every conversation.
pub type Variables = Vec<(String, Value)>;

/// It has no loader and no `include`, so it cannot read files.
pub struct ChatTemplate {
    environment: Environment<'static>,
    /// The variables and functions that it reads and does not define.
    reads: HashSet<String>,
    has_generation_tags: bool,
    turns: Option<Turns>,
}

/// How a template's labels are found, for the user.
pub struct Labelling {
    pub description: String,
    pub warning: Option<String>,
}

impl ChatTemplate {
    /// `today` is called only if the template prints the date. The error says where the source is wrong.
    pub fn compile(
        source: &str,
        variables: &Variables,
        makes_labels: bool,
        today: impl FnOnce() -> NaiveDate,
    ) -> Result<Self, String> {
        let syntax = SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build().map_err(describe)?;
        let rewritten = rewrite(&source.replace("\r\n", "\n").replace('\r', "\n"), &syntax, makes_labels);
        let rewritten = rewritten.map_err(describe)?;
        let mut environment = Environment::new();
        environment.set_syntax(syntax);
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        environment.add_template_owned(NAME, rewritten.source).map_err(describe)?;
        let reads = environment.get_template(NAME).map_err(describe)?.undeclared_variables(false);
        python::add_to(&mut environment);
        nesting::add_to(&mut environment);
        trace::add_to(&mut environment, makes_labels);
        if reads.contains(python::STRFTIME_NOW) {
            python::set_date(&mut environment, today());
        }
        environment.add_global("tools", ());
        environment.add_global("documents", ());
        environment.add_global("add_generation_prompt", false);
        variables.iter().for_each(|(name, value)| environment.add_global(name.clone(), value.clone()));
        Ok(Self { environment, reads, has_generation_tags: rewritten.has_generation_tags, turns: None })
    }

    pub fn reads(&self, variable: &str) -> bool {
        self.reads.contains(variable)
    }

    /// Renders some small conversations, to learn where the assistant's turns are and to check that. The error says why
    /// they cannot be found.
    pub fn find_turns(&mut self, added_tokens: &[&str]) -> Result<Labelling, String> {
        let mut description = "the template's `generation` tags".to_owned();
        let probed = match self.probe() {
            Ok(probed) => probed,
            // Tags need no probe, and the template may take only data that is unlike those.
            Err(RenderError::Failed(_)) if self.has_generation_tags => {
                return Ok(Labelling { description, warning: None });
            }
            Err(cause) => return Err(format!("it fails on a plain dialogue: {cause}")),
        };
        if !self.has_generation_tags {
            description = self.turns.insert(Turns::learn(&probed, added_tokens)?).describe();
        }
        let check = |Traced { text, ranges }: &Traced| check_spans(text, &self.spans(text, ranges));
        let Traced { text, ranges } = &probed.dialogue;
        let warning = match [&probed.dialogue].into_iter().chain(&probed.others).try_for_each(check) {
            Ok(()) => ending_warning(text, &self.spans(text, ranges), added_tokens),
            // The tags are their author's word, so this is only a doubt.
            Err(fault) if self.has_generation_tags => Some(format!("by the template's `generation` tags, {fault}")),
            Err(fault) => return Err(fault.to_owned()),
        };
        Ok(Labelling { description, warning })
    }

    /// The first kind of probe whose replies the template prints, or else what it does with the plainest.
    fn probe(&self) -> Result<Probed, RenderError> {
        let mut renderer = self.renderer();
        let mut run = |probes: Probes| {
            probes.run(|conversation, asks| {
                let extra = Some(("add_generation_prompt", asks.into()));
                let ranges = renderer.trace(conversation, &conversation.measure(|_| false), extra)?;
                Ok(Traced { text: String::from_utf8_lossy(&renderer.text).into(), ranges })
            })
        };
        let mut usable = Probes::ALL.into_iter().filter_map(|probes| run(probes).ok());
        usable.find(|probed| probed.dialogue.text.contains(REPLY)).map_or_else(|| run(Probes::ALL[0]), Ok)
    }

    fn spans(&self, text: &str, ranges: &[OutputRange]) -> Vec<Range<usize>> {
        match &self.turns {
            Some(turns) => turns.spans(text, ranges),
            None => ranges.iter().map(|range| range.bytes.clone()).collect(),
        }
    }

    pub fn renderer(&self) -> Renderer<'_> {
        Renderer { template: self, environment: self.environment.clone(), text: Vec::new() }
    }
}

/// Keep it for a batch. It has an environment of its own, because the fuel is set there for each conversation.
pub struct Renderer<'a> {
    template: &'a ChatTemplate,
    environment: Environment<'static>,
    text: Vec<u8>,
}

impl Renderer<'_> {
    /// Returns the text, and the ranges of it that are to be labelled.
    pub fn render(
        &mut self,
        conversation: &Conversation,
        measure: &Measure,
    ) -> Result<(&str, Vec<Range<usize>>), RenderError> {
        let ranges = self.trace(conversation, measure, None)?;
        let text = simdutf8::basic::from_utf8(&self.text).map_err(|error| RenderError::Failed(error.to_string()))?;
        Ok((text, self.template.spans(text, &ranges)))
    }

    fn trace(
        &mut self,
        conversation: &Conversation,
        measure: &Measure,
        extra: Option<(&'static str, Value)>,
    ) -> Result<Vec<OutputRange>, RenderError> {
        let messages = conversation.roles().len() as u64;
        let for_size = FUEL_PER_VALUE * measure.values + FUEL_PER_BYTE * measure.string_bytes;
        self.environment.set_fuel(Some(BASE_FUEL + for_size + FUEL_PER_PAIR * messages * messages));

        let variables = Value::from_pairs(conversation.variables().chain(extra));
        // `minijinja` panics on some templates that Jinja refuses, such as one with `continue` in a `filter` block.
        trace::record(&mut self.text, |output| {
            let render = || self.environment.get_template(NAME)?.render_captured_to(variables, output).map(drop);
            catch_panic(render)?.map_err(describe)
        })
    }
}

fn describe(error: Error) -> String {
    let cause = match (error.kind(), error.detail()) {
        (ErrorKind::OutOfFuel, _) => "it does far more work than a conversation of this size needs".to_owned(),
        (ErrorKind::InvalidOperation | ErrorKind::SyntaxError, Some(detail)) => detail.to_owned(),
        (kind, Some(detail)) => format!("{kind}: {detail}"),
        (kind, None) => kind.to_string(),
    };
    error.line().map_or(cause.clone(), |line| format!("{cause} (line {line} of the template)"))
}
