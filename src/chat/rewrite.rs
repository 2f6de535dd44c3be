//! Puts calls into a template's source: those that report to the [`trace`](super::trace), and the checks of
//! [`nesting`](super::nesting).
//!
//! Each edit stays within one tag's delimiters, as in `{%- for m in messages` **`%}{% do _iteration(0, m)`** `-%}`. So
//! the whitespace control at both ends keeps its effect, and so do the numbers of the lines.

use std::ops::Range;

use minijinja::Error;
use minijinja::machinery::{Token, tokenize};
use minijinja::syntax::SyntaxConfig;

use super::nesting::STORED;
use super::trace::{GENERATION, ITERATION, LOOP_END};

pub struct Rewritten {
    pub source: String,
    pub has_generation_tags: bool,
}

/// A tag such as `{% for m in messages %}`.
struct Statement<'a> {
    /// From its first token to its last.
    place: Range<usize>,
    identifiers: Vec<&'a str>,
}

/// With `traces_loops`, a template that has no `generation` tags reports the iterations of its loops.
pub fn rewrite(source: &str, syntax: &SyntaxConfig, traces_loops: bool) -> Result<Rewritten, Error> {
    let statements = statements(source, syntax)?;
    let has_generation_tags = statements.iter().any(|statement| statement.identifiers == ["generation"]);
    let traces_loops = traces_loops && !has_generation_tags;
    let (mut rewritten, mut copied, mut open_loops) = (String::new(), 0, Vec::new());
    for (id, Statement { place, identifiers }) in statements.into_iter().enumerate() {
        let original = &source[place.clone()];
        let replacement = match identifiers[..] {
            // In `transformers` the block is a macro's body, so what it sets does not outlast it.
            ["generation"] => format!("filter {GENERATION} %}}{{% with"),
            ["endgeneration"] => "endwith %}{% endfilter".to_owned(),
            ["for", ref rest @ ..] if traces_loops => {
                open_loops.push(id);
                let targets = match original.split(" if ").take(1).any(|head| head.contains("tool_responses")) {
                    // Gemma 4 takes a tool's responses as a field of the assistant's message too.
                    true => "{'role': 'tool'}".to_owned(),
                    false => rest.split(|&word| word == "in").next().unwrap_or_default().join(", "),
                };
                format!("{original} %}}{{% do {ITERATION}({id}, {targets})")
            }
            ["endfor"] if let Some(id) = open_loops.pop() => format!("endfor %}}{{% do {LOOP_END}({id})"),
            // Most assignments only set a flag.
            ["set", _, _, "true" | "false"] => continue,
            ["set", ..] if let Some(targets) = namespace_targets(original) => {
                format!("{original} %}}{{% set {targets} = {STORED}(({targets}))")
            }
            _ => continue,
        };
        rewritten.extend([&source[copied..place.start], &replacement]);
        copied = place.end;
    }
    Ok(Rewritten { source: rewritten + &source[copied..], has_generation_tags })
}

/// What `set ns.a = …` assigns to, on one line. `None` for plain variables, and for a `set` block.
fn namespace_targets(statement: &str) -> Option<String> {
    let (targets, _) = statement.strip_prefix("set")?.split_once('=')?;
    (targets.contains('.') && !targets.contains('|')).then(|| targets.split_whitespace().collect())
}

/// The lexer tells tags from the same words in a comment or a string.
fn statements<'a>(source: &'a str, syntax: &SyntaxConfig) -> Result<Vec<Statement<'a>>, Error> {
    let (mut statements, mut is_in_tag, mut open) = (Vec::new(), false, None);
    for token in tokenize(source, false, syntax.clone()) {
        let (token, span) = token?;
        let (start, end) = (span.start_offset as usize, span.end_offset as usize);
        match token {
            Token::BlockStart => is_in_tag = true,
            Token::BlockEnd => {
                is_in_tag = false;
                statements.extend(open.take());
            }
            token if is_in_tag => {
                let statement = open.get_or_insert(Statement { place: start..end, identifiers: Vec::new() });
                statement.place.end = end;
                if let Token::Ident(word) = token {
                    statement.identifiers.push(word);
                }
            }
            _ => {}
        }
    }
    Ok(statements)
}
