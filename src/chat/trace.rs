//! Records, while a template runs, which ranges of its output are the assistant's.
//!
//! In a template with no `generation` tags, what an iteration of a loop writes belongs to the message that is the loop's
//! variable. If that is no message, it belongs to the first one whose content the iteration reads. So nothing depends on
//! the messages' text, or on how the template would render a shorter conversation.
//!
//! The trace is the thread's, because a message cannot reach the template's state when its content is read.

use std::cell::RefCell;
use std::fmt;
use std::io::{self, Write};
use std::ops::Range;

use minijinja::value::ValueKind;
use minijinja::{Environment, Value};

use super::message::ASSISTANT;
use super::printed::is_data;

/// The names of the filter and the functions that [`rewrite`](super::rewrite) calls.
pub const GENERATION: &str = "_generation";
pub const ITERATION: &str = "_iteration";
pub const LOOP_END: &str = "_loop_end";

thread_local! {
    static TRACE: RefCell<Trace> = RefCell::default();
}

#[derive(Default)]
struct Trace {
    /// The bytes of output so far. What a macro or a `set` block writes counts only once its value is printed.
    written: usize,
    /// The iterations that are running, the outermost first.
    iterations: Vec<Iteration>,
    ranges: Vec<OutputRange>,
    /// The text of each range, if they are those of `generation` tags.
    tagged: Vec<Value>,
}

struct Iteration {
    loop_id: u32,
    start: usize,
    /// `None` while it belongs to no message.
    is_assistant: Option<bool>,
}

/// A range of the output that was written for one message, or within one pair of `generation` tags.
pub struct OutputRange {
    pub bytes: Range<usize>,
    pub is_assistant: bool,
    /// Whether an inner loop then wrote another role's message, as Gemma 4 does with a tool's response.
    pub is_interrupted: bool,
}

pub enum RenderError {
    /// The template raised an error, or ran out of fuel.
    Failed(String),
    /// The text within a pair of `generation` tags is not where the output stood when they ran.
    MisplacedTags,
}

impl fmt::Display for RenderError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Failed(cause) => cause,
            Self::MisplacedTags => {
                "its `generation` tags are within a macro or a `set` block, where even `transformers` cannot tell \
                 their place; put them around what prints that text"
            }
        })
    }
}

pub fn add_to(environment: &mut Environment, makes_labels: bool) {
    environment.add_filter(GENERATION, move |body: Value| {
        TRACE.with_borrow_mut(|trace| {
            if makes_labels {
                trace.tagged.push(body.clone());
                let bytes = trace.written..trace.written + body.as_str().map_or(0, str::len);
                trace.ranges.push(OutputRange { bytes, is_assistant: true, is_interrupted: false });
            }
        });
        body
    });
    environment.add_function(ITERATION, |loop_id: u32, variables: &[Value]| {
        // A template may loop over messages that it has made itself, so any such map with a role counts. One
        // from the data, such as a call's argument, is not a message.
        let maps = variables.iter().filter(|it| it.kind() == ValueKind::Map && !is_data(it));
        let mut roles = maps.filter_map(|it| it.get_attr("role").ok());
        let is_assistant = roles.find_map(|role| Some(role.as_str()? == ASSISTANT));
        TRACE.with_borrow_mut(|trace| {
            trace.end_iteration(loop_id);
            trace.iterations.push(Iteration { loop_id, start: trace.written, is_assistant });
        });
    });
    environment.add_function(LOOP_END, |loop_id: u32| TRACE.with_borrow_mut(|trace| trace.end_iteration(loop_id)));
}

pub fn content_read(is_assistant: impl FnOnce() -> bool) {
    TRACE.with_borrow_mut(|trace| {
        if let Some(iteration) = trace.iterations.last_mut() {
            iteration.is_assistant.get_or_insert_with(is_assistant);
        }
    });
}

/// Calls `render`, which writes to `text`. Returns the ranges in order.
pub fn record(
    text: &mut Vec<u8>,
    render: impl FnOnce(Output) -> Result<(), String>,
) -> Result<Vec<OutputRange>, RenderError> {
    TRACE.take();
    text.clear();
    render(Output(text)).map_err(RenderError::Failed)?;
    let Trace { ranges, tagged, .. } = TRACE.take();
    let is_in_place = |(range, body): (&OutputRange, &Value)| text.get(range.bytes.clone()) == body.as_bytes();
    ranges.iter().zip(&tagged).all(is_in_place).then_some(ranges).ok_or(RenderError::MisplacedTags)
}

pub struct Output<'a>(&'a mut Vec<u8>);

impl Write for Output<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.extend_from_slice(bytes);
        TRACE.with_borrow_mut(|trace| trace.written = self.0.len());
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Trace {
    /// The iteration's message gets all that it wrote, less what inner loops wrote for the other side.
    fn end_iteration(&mut self, loop_id: u32) {
        let ended = self.iterations.pop_if(|iteration| iteration.loop_id == loop_id);
        let Some(Iteration { mut start, is_assistant: Some(is_assistant), .. }) = ended else { return };
        let inner = self.ranges.split_off(self.ranges.partition_point(|range| range.bytes.start < start));
        let own = |bytes: Range<usize>, is_interrupted| {
            (!bytes.is_empty()).then_some(OutputRange { bytes, is_assistant, is_interrupted })
        };
        for other in inner.into_iter().filter(|range| range.is_assistant != is_assistant) {
            self.ranges.extend(own(start..other.bytes.start, true));
            start = other.bytes.end;
            self.ranges.push(other);
        }
        self.ranges.extend(own(start..self.written, false));
    }
}
