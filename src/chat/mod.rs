//! Renders conversations with a chat template, as `apply_chat_template` in `transformers` does.
//!
//! A [`ValueColumn`] gives the rows of a column as template values, and [`Conversation::new`] makes messages of one. A
//! [`ChatTemplate`] runs on `minijinja`, with what `python`, `json` and `printed` add to make it behave as Jinja does
//! in Python. Its fuel and `nesting` limit what it can take.
//!
//! Labels need the ranges of the text that the assistant wrote. `rewrite` puts calls into the template's source, which
//! report to a `trace` while it runs. With `generation` tags that is all. Otherwise the trace says which message each
//! range was written for, and `turns` takes the header off each of the assistant's. It learns that from a `probe`.

mod conversation;
mod json;
mod message;
mod nesting;
mod printed;
mod probe;
mod python;
mod rewrite;
mod template;
mod trace;
mod turns;
mod values;

pub use conversation::{Conversation, holds_conversations};
pub use printed::float;
pub use template::{ChatTemplate, Variables};
pub use values::ValueColumn;
