//! Conversations, and the tokenizer and chat template of a model that could be tuned on them.

use std::fs;
use std::path::Path;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::{Result, SUBJECTS, TOPICS, sentences, train_tokenizer};

const CONVERSATIONS: usize = 200;
const SPECIAL_TOKENS: [&str; 3] = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"];

/// Like most templates, it has no `generation` tags.
const TEMPLATE: &str = "\
{% if tools %}
<|im_start|>tools
{{ tools | tojson }}<|im_end|>
{% endif %}
{% for message in messages %}
<|im_start|>{{ message.role }}
{{ message.content }}
    {%- for call in message.tool_calls %}<call>{{ call.function | tojson }}</call>{% endfor -%}
<|im_end|>
{% endfor %}
{% if add_generation_prompt %}
<|im_start|>assistant
{% endif %}
";

pub fn write(folder: &Path, random: &mut Rng) -> Result<()> {
    let rows: Vec<Value> = (0..CONVERSATIONS).map(|id| conversation(id, random)).collect();
    fs::write(folder.join("chat.jsonl"), rows.iter().map(|row| format!("{row}\n")).collect::<String>())?;

    let model = folder.join("chat-model");
    fs::create_dir_all(&model)?;
    let messages = rows.iter().filter_map(|row| row["messages"].as_array()).flatten();
    let texts = messages.flat_map(|message| ["role", "content"].map(|key| message[key].as_str())).flatten();
    train_tokenizer(texts.collect(), &SPECIAL_TOKENS)?.save(model.join("tokenizer.json"), false)?;
    let config = json!({ "eos_token": "<|im_end|>", "pad_token": "<|endoftext|>" });
    fs::write(model.join("tokenizer_config.json"), format!("{config:#}\n"))?;
    Ok(fs::write(model.join("chat_template.jinja"), TEMPLATE)?)
}

fn conversation(id: usize, random: &mut Rng) -> Value {
    let (topic, message) = (id % TOPICS, |role: &str, content: &str| json!({ "role": role, "content": content }));
    let subject = SUBJECTS[topic].0;
    let kind = match id % 100 {
        13 => "unanswered",
        57 => "too_long",
        _ if id % 10 == 5 => "tool_use",
        _ => "plain",
    };
    let mut messages = Vec::from_iter(id.is_multiple_of(3).then(|| message("system", "Answer in whole sentences.")));
    messages.push(message("user", &format!("What is new in {subject}?")));
    if kind == "tool_use" {
        let function = json!({ "name": "news", "arguments": { "subject": subject, "days": 1 + id % 7 } });
        let call =
            json!({ "role": "assistant", "content": "", "tool_calls": [{ "type": "function", "function": function }] });
        messages.extend([call, message("tool", &sentences(topic, 1, random))]);
    }
    if kind != "unanswered" {
        messages.push(message("assistant", &sentences(topic, if kind == "too_long" { 40 } else { 2 }, random)));
    }
    if id.is_multiple_of(2) {
        messages.extend([message("user", "And what else?"), message("assistant", &sentences(topic, 1, random))]);
    }
    let tool = json!({ "type": "function", "function": { "name": "news", "description": "Finds news." } });
    json!({ "id": id, "kind": kind, "messages": messages, "tools": (kind == "tool_use").then_some([tool]) })
}
