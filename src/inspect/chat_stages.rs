//! The stages that `rocpipe init` writes for conversations.

use arrow_array::RecordBatch;

use super::template::quoted;
use crate::chat::holds_conversations;

pub const CHAT_PACKING: &str =
    "# pack = { length = 4096 }  # whole conversations with their labels; leaves out other columns\n";

const DEFAULT_TOKENIZER: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
/// Of several columns of conversations, these come first. Preference data has `rejected` beside `chosen`.
const USUAL_NAMES: [&str; 4] = ["messages", "conversations", "conversation", "chosen"];

/// `None` if `rows` have no conversations. `free` gives a name that no column has.
pub fn chat_stages(rows: &RecordBatch, tokenizer: Option<&str>, free: impl Fn(&str) -> String) -> Option<String> {
    let has = |name: &str, roles: &[&str]| rows.column_by_name(name).is_some_and(|it| holds_conversations(it, roles));
    let names = rows.schema_ref().fields().iter().map(|field| field.name());
    let whole = names.filter(|name| has(name, &["user", "assistant"]));
    let rank = |name: &&String| USUAL_NAMES.iter().position(|usual| usual == name).unwrap_or(usize::MAX);
    let (join, messages) = match whole.min_by_key(rank) {
        Some(name) => (String::new(), quoted(name)),
        None => {
            let reply =
                ["completion", "chosen"].into_iter().find(|it| has("prompt", &["user"]) && has(it, &["assistant"]))?;
            let joined = quoted(&free("messages"));
            (format!("[[stage]]\nop = \"compute\"\noutput = {joined}\nexpression = \"prompt || {reply}\"\n\n"), joined)
        }
    };
    let tools = if rows.column_by_name("tools").is_some() { "tools = \"tools\"\n" } else { "" };
    let [ids, labels, count] = ["input_ids", "labels", "n_tokens"].map(|stem| quoted(&free(stem)));
    let tokenizer = quoted(tokenizer.unwrap_or(DEFAULT_TOKENIZER));
    Some(format!(
        r#"{join}[[stage]]
op = "chat"
input = {messages}
{tools}output = {ids}
labels = {labels}  # the ids, with -100 outside the assistant's turns
tokenizer = {tokenizer}  # the model that you will train: a Hub name or a folder
# parse_arguments = true  # for tool calls whose arguments are JSON text, as OpenAI writes them
# count = {count}  # adds a column of lengths
"#
    ))
}
