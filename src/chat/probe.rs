//! Small conversations whose messages are easy to find again, for learning how a template lays one out.

use std::ops::Range;

use minijinja::{Value, context};

use super::conversation::{ASSISTANT, Conversation};
use super::trace::Stretch;

/// Every reply starts with the first of these, and every other message with the second.
pub const REPLY: &str = "Qxreply";
const PROMPT: &str = "Qxprompt";

/// A conversation as it was rendered.
pub struct Traced {
    pub text: String,
    pub stretches: Vec<Stretch>,
}

#[derive(Clone, Copy)]
pub struct Probes {
    /// Templates for images take a list of parts in place of a string.
    pub has_parts: bool,
}

impl Probes {
    pub fn question(self) -> Conversation {
        self.of(&["user"])
    }

    pub fn dialogue(self) -> Conversation {
        self.of(&["user", ASSISTANT, "user", ASSISTANT])
    }

    /// A template may refuse these.
    pub fn others(self) -> [Conversation; 3] {
        let with_tool = self.of(&["user", "call", "tool", ASSISTANT, "user", ASSISTANT]);
        [self.of(&["system", "user", ASSISTANT]), self.of(&[ASSISTANT, "user", ASSISTANT]), with_tool]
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
        Conversation::new(&Vec::from_iter(roles.iter().map(message)), None).expect("every message has a role")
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
