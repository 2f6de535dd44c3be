//! Small conversations whose messages are easy to find again, for learning how a template lays one out.

use std::ops::Range;

use minijinja::{Value, context};

use super::conversation::Conversation;
use super::message::ASSISTANT;
use super::trace::OutputRange;

/// Every reply starts with the first of these, and every other message with the second.
pub const REPLY: &str = "Qxreply";
const PROMPT: &str = "Qxprompt";

/// A conversation as it was rendered.
pub struct Traced {
    pub text: String,
    pub ranges: Vec<OutputRange>,
}

/// What a template makes of the probes.
pub struct Probed {
    pub generation_prompt: String,
    pub dialogue: Traced,
    /// Those with more roles, as far as the template takes them.
    pub others: Vec<Traced>,
}

#[derive(Clone, Copy)]
pub struct Probes {
    /// Templates for images take a list of parts in place of a string.
    has_parts: bool,
    /// A template for tool use may need some.
    has_tools: bool,
}

impl Probes {
    /// In the order in which they are tried.
    pub const ALL: [Self; 3] = [
        Self { has_parts: false, has_tools: false },
        Self { has_parts: false, has_tools: true },
        Self { has_parts: true, has_tools: false },
    ];

    /// `render` is also told whether to add the generation prompt.
    pub fn run<E>(self, mut render: impl FnMut(&Conversation, bool) -> Result<Traced, E>) -> Result<Probed, E> {
        let dialogue = render(&self.of(&["user", ASSISTANT, "user", ASSISTANT]), false)?;
        let (plain, asking) = (render(&self.of(&["user"]), false)?.text, render(&self.of(&["user"]), true)?.text);
        // Some templates end a conversation with a token that the prompt replaces, so whole lines and tags are compared.
        let mut prompt = asking.as_str();
        plain.split_inclusive(['\n', '>']).try_for_each(|shared| prompt.strip_prefix(shared).map(|rest| prompt = rest));
        let others: [&[&str]; 3] = [
            &["system", "user", ASSISTANT],
            &[ASSISTANT, "user", ASSISTANT],
            &["user", "call", "tool", ASSISTANT, "user", ASSISTANT],
        ];
        let others = others.into_iter().filter_map(|roles| render(&self.of(roles), false).ok()).collect();
        Ok(Probed { generation_prompt: prompt.to_owned(), dialogue, others })
    }

    fn of(self, roles: &[&str]) -> Conversation {
        let content = |text: &str| match self.has_parts {
            true => Value::from(vec![context! { type => "text", text }]),
            false => Value::from(text),
        };
        // Mistral's templates want an id of nine characters.
        let (name, id) = ("lookup", "call12345");
        let message = |&role: &&str| match role {
            ASSISTANT => context! { role, content => content(REPLY) },
            "call" => {
                let function = context! { name, arguments => context! { key => 1 } };
                let tool_calls = vec![context! { type => "function", id, function }];
                context! { role => ASSISTANT, content => content(""), tool_calls }
            }
            "tool" => context! { role, name, tool_call_id => id, content => content(PROMPT) },
            _ => context! { role, content => content(PROMPT) },
        };
        let properties = context! { key => context! { type => "integer", description => "A key." } };
        let parameters = context! { type => "object", properties, required => vec!["key"] };
        let tool =
            context! { type => "function", function => context! { name, description => "Looks up.", parameters } };
        let tools = self.has_tools.then(|| vec![tool]);
        Conversation::new(&Vec::from_iter(roles.iter().map(message)), tools, false).expect("every message has a role")
    }
}

/// Says what is wrong with the labelled text after a dialogue's last reply, from which a model learns to stop.
pub fn ending_warning(text: &str, spans: &[Range<usize>], added_tokens: &[&str]) -> Option<String> {
    let labelled: String = spans.iter().filter_map(|span| text.get(span.clone())).collect();
    match labelled.rsplit_once(REPLY)?.1.trim() {
        "" => Some(
            "the chat template labels nothing after the last reply, so a model will not learn to stop; give `template` a \
             copy that has an end-of-turn token within `generation` tags"
                .to_owned(),
        ),
        ending if !added_tokens.iter().any(|token| ending.contains(token)) => Some(format!(
            "the chat template ends a turn with {ending:?}, which is ordinary text to this tokenizer; is the template \
             another model's?"
        )),
        _ => None,
    }
}

/// Checks that `spans` of a probe's `text` have every reply, and no other message. The error says what is wrong.
pub fn check_spans(text: &str, spans: &[Range<usize>]) -> Result<(), &'static str> {
    let is_labelled = |(at, _): (usize, &str)| spans.iter().any(|span| span.contains(&at));
    if !text.contains(REPLY) {
        Err("it does not print the assistant's messages")
    } else if !text.match_indices(REPLY).all(is_labelled) {
        Err("an assistant's message would not be labelled")
    } else if text.match_indices(PROMPT).any(is_labelled) {
        Err("a message that is not the assistant's would be labelled")
    } else {
        Ok(())
    }
}
