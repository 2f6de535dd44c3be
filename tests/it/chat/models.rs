//! Where the template and the special tokens come from, and what a template may do.

use serde_json::{Value, json};

use super::{TEMPLATE, dialogue, exchange, marked_rows, pipeline, rendered, with_rows};
use crate::support::Scratch;
use crate::support::data::token_rows;
use crate::support::hub::Hub;

const CONFIG: &str = "model/tokenizer_config.json";

/// A template that prints `text`, all labelled.
fn printing(text: &str) -> String {
    format!("{{% generation %}}{text}{{% endgeneration %}}")
}

fn first_row(scratch: &Scratch, keys: &str) -> String {
    scratch.run(&pipeline(keys, "")).afresh().succeeds();
    marked_rows(scratch, "a.parquet").remove(0).unwrap()
}

#[test]
fn the_key_comes_before_the_jinja_file_and_that_before_the_configuration() {
    let scratch = with_rows(&[dialogue(&["Q", "A"])]);
    scratch.write(CONFIG, json!({ "chat_template": printing("config") }).to_string());
    scratch.write(TEMPLATE, printing("file"));
    scratch.write("own.jinja", printing("own"));
    assert_eq!(first_row(&scratch, "template = 'own.jinja'"), "⟦own⟧");
    assert_eq!(first_row(&scratch, &format!("template = '{CONFIG}'")), "⟦config⟧");
    assert_eq!(first_row(&scratch, ""), "⟦file⟧");
    std::fs::remove_file(scratch.path(TEMPLATE)).unwrap();
    scratch.run(&pipeline("", "")).fails(2).says(&["stage.1.template"]);
    assert_eq!(first_row(&scratch, ""), "⟦config⟧");
}

#[test]
fn a_conversation_with_tools_gets_the_template_for_tools() {
    let with_tools =
        json!({ "messages": dialogue(&["Q", "A"])["messages"], "tools": [{ "function": { "name": "f" } }] });
    let scratch = with_rows(&[dialogue(&["Q", "A"]), with_tools]);
    std::fs::remove_file(scratch.path(TEMPLATE)).unwrap();
    // It has no tags, and cannot render a conversation that has no tools.
    let for_tools = "{% for m in messages %}{{ m.content }}{{ tools[0].function.name }}{% endfor %}";
    let templates = [
        json!({ "name": "tool_use", "template": for_tools }),
        json!({ "name": "default", "template": printing("plain") }),
    ];
    scratch.write(CONFIG, json!({ "chat_template": templates }).to_string());
    scratch.run(&pipeline("tools = 'tools'", "")).succeeds();
    assert_eq!(marked_rows(&scratch, "a.parquet"), ["⟦plain⟧", "Qf⟦Af⟧"].map(|text| Some(text.to_owned())));
    assert_eq!(first_row(&scratch, "variables = { tools = [{ function.name = 'g' }] }"), "Qg⟦Ag⟧");
}

#[test]
fn a_template_that_windows_has_saved_renders_the_same() {
    let scratch = with_rows(&[dialogue(&["Q", "A"])]);
    let text = format!("\u{feff}{}", std::fs::read_to_string(scratch.path(TEMPLATE)).unwrap().replace('\n', "\r\n"));
    scratch.run(&pipeline("", "")).succeeds();
    for bytes in [text.clone().into_bytes(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        scratch.write(TEMPLATE, bytes);
        assert_eq!(scratch.run(&pipeline("", "")).succeeds().json()["rows_in"], 0);
        assert_eq!(first_row(&scratch, ""), exchange("Q", "A"));
    }
}

#[test]
fn an_older_model_names_its_tokens_in_a_file_of_their_own() {
    let scratch = with_rows(&[dialogue(&["Q", "A"])]);
    scratch.write(TEMPLATE, printing("{{ bos_token }}{{ eos_token }}"));
    scratch
        .write("model/special_tokens_map.json", r#"{"bos_token": {"content": "<new>"}, "eos_token": "<|endoftext|>"}"#);
    scratch.run(&pipeline("", "")).succeeds();
    let known = tokenizers::Tokenizer::from_file(scratch.path("model/tokenizer.json")).unwrap().get_vocab_size(true);
    assert_eq!(token_rows(&scratch.read_parquet("out/data/a.parquet"), "labels"), [Some(vec![known as i32, 0])]);
}

#[test]
fn variables_keep_their_order_and_replace_the_models() {
    let template = printing("{{ eos_token }} {{ table | tojson }} {{ table }} {{ add_generation_prompt }}");
    let keys =
        "variables = { eos_token = '!', add_generation_prompt = true, table = { z = [1, 1e-7], a = 2027-01-02 } }";
    assert_eq!(
        rendered(&template, keys),
        r#"⟦! {"z": [1, 1e-07], "a": "2027-01-02"} {'z': [1, 1e-07], 'a': '2027-01-02'} True⟧"#
    );
}

#[test]
fn tojson_takes_the_options_of_pythons_dumps() {
    for (options, expected) in [
        ("indent=1", "{\n \"é\": [],\n \"a\": [\n  null\n ]\n}"),
        ("sort_keys=true, separators=(',', ':')", r#"{"a":[null],"é":[]}"#),
        ("ensure_ascii=true", r#"{"\u00e9": [], "a": [null]}"#),
    ] {
        let template = printing(&format!("{{{{ {{'é': [], 'a': [none]}} | tojson({options}) }}}}"));
        assert_eq!(rendered(&template, ""), format!("⟦{expected}⟧"));
    }
}

#[test]
fn lines_and_sequences_are_pythons() {
    let text = r"'a\r\n\nb\x0cc\n'";
    let template =
        format!("{{{{ {text} | indent(2) }}}}|{{{{ {text}.splitlines() }}}}|{{{{ messages[1:] is sequence }}}}");
    assert_eq!(rendered(&printing(&template), ""), "⟦a\n\n  b\n  c\n|['a', '', 'b', 'c']|True⟧");
}

/// These two zones are 26 hours apart, so their dates always differ.
#[test]
fn the_date_is_the_local_one_of_the_first_run() {
    let (east, west) = ("<+14>-14", "<-12>12");
    let scratch = with_rows(&[dialogue(&["Q", "A"])]);
    scratch.write(TEMPLATE, printing("{{ strftime_now('%Y-%m-%d %H:%M') }}"));
    let today = |hours| (chrono::Utc::now() + chrono::TimeDelta::hours(hours)).format("⟦%Y-%m-%d 00:00⟧").to_string();
    let before = today(14);
    scratch.run(&pipeline("", "")).env("TZ", east).succeeds();
    let first = marked_rows(&scratch, "a.parquet");
    assert!([before, today(14)].contains(first[0].as_ref().unwrap()), "{first:?}");

    scratch.write("in/b.jsonl", dialogue(&["Q", "A"]).to_string());
    scratch.run(&pipeline("", "")).env("TZ", west).succeeds();
    assert_eq!(marked_rows(&scratch, "b.parquet"), first);
    scratch.rocpipe(&["verify", "pipeline.toml"]).env("TZ", west).succeeds();
    let manifest: Value =
        serde_json::from_slice(&std::fs::read(scratch.path("out/_rocpipe/manifest.json")).unwrap()).unwrap();
    assert!(first[0].as_ref().unwrap().contains(manifest["pins"]["chat:date"].as_str().unwrap()));
    scratch.run(&pipeline("", "")).env("TZ", west).afresh().succeeds();
    assert_ne!(marked_rows(&scratch, "a.parquet"), first);
}

#[test]
fn a_template_cannot_read_a_file() {
    let scratch = with_rows(&[dialogue(&["Q", "A"])]);
    for statement in ["include", "extends", "import"] {
        scratch.write(TEMPLATE, format!("{{% {statement} 'pipeline.toml' %}}"));
        scratch.run(&pipeline("", "")).fails(2).says(&["cannot use the chat template", "unknown statement", statement]);
    }
}

#[test]
fn a_template_cannot_run_without_end() {
    let loops = "{% for a in range(9999) %}{% for b in range(9999) %}{% for c in range(9999) %}{% endfor %}{% endfor %}{% endfor %}";
    let doubling = |start, twice| {
        format!(
            "{{% set ns = namespace(x={start}) %}}{{% for a in range(60) %}}{{% set ns.x = {twice} %}}{{% endfor %}}{{{{ ns.x | tojson }}}}"
        )
    };
    for (endless, cause) in [
        (loops.to_owned(), "far more work"),
        (doubling("'a'", "ns.x + ns.x"), "far more work"),
        (doubling("1", "[ns.x, ns.x]"), "far more work"),
        (
            "{% for a in [1] %}{% filter upper %}{% continue %}{% endfilter %}{% endfor %}{{ a.b.c }}".to_owned(),
            "refused by",
        ),
        ("{% macro again() %}{{ again() }}{% endmacro %}{{ again() }}".to_owned(), "recursion limit"),
    ] {
        let scratch = with_rows(&[dialogue(&["Q", "A"])]);
        scratch
            .write(TEMPLATE, format!("{{% if messages[0].content == 'Q' %}}{endless}{{% endif %}}{}", printing("A")));
        scratch.run(&pipeline("", "").replace("'skip'", "'fail'")).fails(1).says(&["line 1", cause]);
    }
}

#[test]
fn a_template_cannot_nest_values_until_the_stack_overflows() {
    let scratch = with_rows(&[dialogue(&["Q", "A"])]);
    let run = |assignment: &str| {
        let repeated = format!("{{% for a in range(30000) %}}{{%- set {assignment} -%}}{{% endfor %}}");
        let on_the_row = format!("{{% if messages[0].content == 'Q' %}}{repeated}{{% endif %}}");
        let reply = printing("{{ ns.x | join }}");
        scratch.write(TEMPLATE, format!("{{% set ns = namespace(x=['A', 'B']) %}}{on_the_row}{reply}"));
        scratch.run(&pipeline("", "").replace("'skip'", "'fail'")).afresh()
    };
    for nesting in
        ["ns.x = [ns.x]", "ns.x = {'a': ns.x}", "ns.x = namespace(x=ns.x)", "ns.y, ns.x = 1, [ns.x]", "ns.x = ns"]
    {
        run(nesting).fails(1).says(&["line 1", "nests a value more than 200 deep"]);
    }
    run("ns.x = ns.x[0:]").succeeds();
    assert_eq!(marked_rows(&scratch, "a.parquet"), [Some("⟦AB⟧".to_owned())]);
}

#[test]
fn a_model_on_the_hub_is_pinned_and_then_needs_no_request() {
    let (hub, scratch) = (Hub::start(), with_rows(&[dialogue(&["Q", "A"])]));
    let config = |text| json!({ "chat_template": printing(text) }).to_string().into_bytes();
    let tokenizer = std::fs::read(scratch.path("model/tokenizer.json")).unwrap();
    hub.commit("models/org/open", "main", &[("tokenizer.json", tokenizer), ("tokenizer_config.json", config("first"))]);
    let run = || scratch.run(&pipeline("", "").replace("'model'", "'org/open'")).envs(hub.environment(&scratch));
    run().succeeds();
    hub.commit("models/org/open", "main", &[("chat_template.jinja", printing("second"))]);
    scratch.write("in/b.jsonl", dialogue(&["Q", "A"]).to_string());
    hub.take_log();
    run().succeeds();
    assert!(hub.take_log().is_empty());
    assert_eq!(marked_rows(&scratch, "b.parquet"), [Some("⟦first⟧".to_owned())]);
    for is_offline in ["", "1"] {
        run().env("HF_HUB_OFFLINE", is_offline).afresh().succeeds();
        assert_eq!(marked_rows(&scratch, "b.parquet"), [Some("⟦second⟧".to_owned())]);
    }
}
