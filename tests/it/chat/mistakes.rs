//! What `check` refuses, and what it warns of.

use serde_json::json;

use super::{TEMPLATE, dialogue, pipeline, with_rows};
use crate::support::Scratch;

fn one_row() -> Scratch {
    with_rows(&[json!({ "id": 1, "messages": dialogue(&["Q", "A"])["messages"], "tools": [{ "name": "f" }] })])
}

fn check(scratch: &Scratch, pipeline: &str, code: i32) -> String {
    scratch.write("pipeline.toml", pipeline);
    scratch.rocpipe(&["check", "pipeline.toml", "--device", "cpu"]).finish().exited(code).stderr
}

#[test]
fn each_wrong_key_is_shown_with_the_way_out() {
    let scratch = one_row();
    scratch.write("vocab.json", r#"["a", "b"]"#);
    for (pipeline, advice) in [
        (pipeline("tools = 'id'", ""), "expected a list of objects"),
        (pipeline("template = 'absent.jinja'", ""), "cannot read absent.jinja"),
        (pipeline("template = '{% for m in messages %}'", ""), "`template` names a file"),
        (pipeline("template = 'model/tokenizer_config.json'", ""), "it has no `chat_template`"),
        (pipeline("variables = 1", ""), "expected a table"),
        (pipeline("variables = { messages = [] }", ""), "they come from the column"),
        (pipeline("max_tokens = 0", ""), "leaves no room"),
        (pipeline("revision = 'main'", ""), "it goes with a Hub name"),
        (pipeline("eos = 2", ""), "unknown key `eos`"),
        (pipeline("", "").replace("'messages'", "'id'"), "column `id` holds no messages"),
        (pipeline("", "").replace("'model'", "'vocab.json'"), "only a tokenizer.json"),
        (pipeline("", "pack = { length = 8, mode = 'concat' }"), "use \"best_fit\""),
        (pipeline("", "pack = { length = 8, too_long = 'split' }"), "use \"drop\" or \"cut\""),
        (pipeline("", "pack = { length = 8, too_long = 'trim' }"), "use one of drop, cut, split"),
    ] {
        let said = check(&scratch, &pipeline, 2);
        assert!(said.contains(advice) && said.matches("error").count() <= 2, "{said}");
    }
}

#[test]
fn a_model_without_a_usable_template_is_refused() {
    let scratch = one_row();
    scratch.write(TEMPLATE, "one\n{% if %}");
    assert!(check(&scratch, &pipeline("", ""), 2).contains("(line 2 of the template)"));
    std::fs::remove_file(scratch.path(TEMPLATE)).unwrap();
    assert!(check(&scratch, &pipeline("", ""), 2).contains("has no chat template"));
    scratch.write("model/tokenizer_config.json", "{");
    assert!(check(&scratch, &pipeline("", ""), 2).contains("cannot read model/tokenizer_config.json"));
}

#[test]
fn check_says_when_the_turns_cannot_be_found() {
    let scratch = one_row();
    for (template, cause) in [
        ("{{ messages | map(attribute='content') | join }}", "within a loop"),
        ("{% set all %}{% for m in messages %}{{ m.content }}{% endfor %}{% endset %}{{ all }}", "within a loop"),
        (
            "{% for m in messages if m.role == 'assistant' %}{{ m.content }}{{ messages[0].content }}{% endfor %}",
            "a message that is not the assistant's would be labelled",
        ),
        (
            "{% macro say(m) %}{{ m.role }}{% generation %}{{ m.content }}{% endgeneration %}{% endmacro %}{{ say(messages[1]) }}",
            "tags are within a macro",
        ),
        ("{{ raise_exception('No.') }}", "it fails on a plain dialogue: No."),
    ] {
        scratch.write(TEMPLATE, template);
        let said = check(&scratch, &pipeline("", ""), 2);
        assert!(said.contains("cannot find the assistant's turns") && said.contains(cause), "{said}");
        check(&scratch, &pipeline("", "").replace("labels = 'labels'", ""), 0);
    }
}

#[test]
fn what_would_silently_have_no_effect_gets_a_warning() {
    let scratch = one_row();
    let warns = |stage, output, warning: &str| {
        let said = check(&scratch, &pipeline(stage, output), 0);
        assert!(said.contains(warning), "{said}");
    };
    assert!(!check(&scratch, &pipeline("tools = 'tools'", "pack = { length = 64 }"), 0).contains("warning"));
    warns("variables = { enable_thinking = false }", "", "does not read `enable_thinking`");
    warns("", "", "add `tools = \"tools\"`");
    warns("", "format = 'megatron'", "`labels`; the Megatron format has no place");
    scratch.write(TEMPLATE, "{{ bos_token }}{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}");
    warns("tools = 'tools'", "", "does not read `tools`");
    warns("", "", "will not learn to stop");
    let tagged = |ending| {
        format!(
            "{{{{ bos_token }}}}{{% for m in messages if m.role == 'assistant' %}}{{% generation %}}{{{{ m.content }}}}{ending}{{% endgeneration %}}{{% endfor %}}"
        )
    };
    scratch.write(TEMPLATE, tagged(""));
    warns("", "", "will not learn to stop");
    scratch.write(TEMPLATE, tagged("<end_of_turn>"));
    warns("", "", "\"<end_of_turn>\", which is ordinary text to this tokenizer");
    std::fs::remove_file(scratch.path("model/tokenizer_config.json")).unwrap();
    warns("", "", "reads `bos_token`, which is empty");
    scratch.write(TEMPLATE, "{% for m in messages %}{% generation %}{{ m.content }}{% endgeneration %}{% endfor %}");
    warns("", "", "not the assistant's would be labelled");
    scratch.write(TEMPLATE, "{% for m in messages %}{{ m.content + eos_token }}{% endfor %}");
    assert!(check(&scratch, &pipeline("", ""), 2).contains("reads `eos_token`, which is empty"));
}
