//! The columns that an expression reads, and the one that `compute` makes.

use std::sync::Arc;

use arrow_array::types::{Float32Type, Int32Type};
use arrow_array::{ArrayRef, DictionaryArray, LargeStringArray, StructArray};
use arrow_schema::DataType;

use super::{compute, filter, output, run, shown};
use crate::gpu::double;
use crate::support::data::{column, lists, row_numbers, strings, table, token_rows};
use crate::support::{Scratch, repository};

const TEXTS: [Option<&str>; 4] = [Some("The first text."), None, Some("Zwei Wörter"), Some("")];

fn scratch() -> Scratch {
    let scratch = Scratch::new();
    let languages = [Some("en"), Some("en"), Some("de"), None];
    let meta = table(vec![("lang", strings(languages)), ("year", row_numbers(4))]);
    let vectors = [Some(vec![1.0, 2.0, 3.0, 4.0]), Some(vec![9.0, 0.0]), None, Some(vec![])];
    let columns: Vec<(&str, ArrayRef)> = vec![
        ("id", row_numbers(4)),
        ("text", strings(TEXTS)),
        ("large", Arc::new(LargeStringArray::from(TEXTS.to_vec()))),
        ("category", Arc::new(languages.into_iter().collect::<DictionaryArray<Int32Type>>())),
        ("meta", Arc::new(StructArray::from(meta))),
        ("vector", lists::<Float32Type>(&vectors)),
    ];
    scratch.write_parquet("in.parquet", &table(columns));
    scratch
}

fn tokenize(input: &str) -> String {
    let tokenizer = repository("sample-data/tokenizer.json");
    format!(
        "[[stage]]\nop = 'tokenize'\ninput = '{input}'\noutput = 'ids'\ncount = 'count'\ntokenizer = {tokenizer:?}\n"
    )
}

#[test]
fn a_pipeline_that_only_filters_writes_its_input_unchanged() {
    let scratch = scratch();
    let condition = "Text = large AND category = 'de' AND meta.LANG = 'de' AND meta.year > 0 AND vector IS NULL";
    run(&scratch, &filter(condition)).succeeds();
    let (written, input) = (output(&scratch), scratch.read_parquet("in.parquet").slice(2, 1));
    assert_eq!(written.schema().fields(), input.schema().fields());
    for field in input.schema().fields() {
        assert_eq!(shown(&written, field.name()), shown(&input, field.name()));
    }
}

#[test]
fn text_is_decoded_once_for_a_filter_a_tokenizer_and_the_output() {
    let scratch = scratch();
    let stages = filter("length(text) > 0") + &tokenize("text");
    let pipeline =
        format!("input.path = 'in.parquet'\noutput = {{ path = 'out', columns = ['text', 'ids'] }}\n{stages}");
    let report = scratch.run(&pipeline).succeeds().json();
    let bytes: usize = TEXTS.iter().flatten().map(|text| text.len()).sum();
    assert_eq!(report["counters"]["text_bytes_decoded_on_host"], bytes);
    assert_eq!(shown(&output(&scratch), "text"), "The first text. Zwei Wörter");
}

#[test]
fn only_the_named_field_of_a_struct_is_read() {
    let scratch = scratch();
    run(&scratch, &filter("meta.year > 0")).succeeds();
    let checked = scratch.rocpipe(&["check", "pipeline.toml", "--json", "--device", "cpu"]).succeeds().json();
    assert_eq!(checked["stages"][0]["reads"], serde_json::json!(["meta.year"]));
}

#[test]
fn a_partition_is_a_column() {
    let scratch = Scratch::new();
    for folder in ["lang=en/year=2023", "lang=en/year=2024", "lang=de/year=2024"] {
        scratch.write_parquet(&format!("in/{folder}/a.parquet"), &table(vec![("id", row_numbers(1))]));
    }
    let stages = filter("LANG = 'en' AND year > 2023") + &compute("crawl", "lang || year");
    let report = scratch.run(&format!("input.path = 'in'\noutput.path = 'out'\n{stages}")).succeeds().json();
    assert_eq!(report["rows_out"], 1);
    let kept = scratch.files("out/data").into_iter().map(|file| scratch.read_parquet(format!("out/data/{file}")));
    assert_eq!(kept.map(|rows| shown(&rows, "crawl")).collect::<String>(), "en2024");
}

#[test]
fn stage_outputs_of_every_kind_can_be_read_on_every_device() {
    let scratch = scratch();
    let stages = [
        "tensors.vector.shape = [-1, 2]\n",
        &compute("upper", "upper(text)"),
        &tokenize("upper"),
        "[[stage]]\nop = 'relu'\ninput = 'vector'\noutput = 'pairs'\n",
        &compute("record", "meta"),
        &compute("is_long", "length(upper) > 12"),
        &compute("counted", "length(ids) = count AND (count = 0 OR list_position(ids, ids[1]) = 1)"),
        &compute("last", "pairs[-1]"),
        &compute("largest", "list_max(pairs) + 0"),
        &compute("summary", "concat(record.lang, ':', is_long, ':', list_min(last))"),
    ];
    let pipeline = format!("output.path = 'out'\n[input]\npath = 'in.parquet'\n{}", stages.concat());
    for run in [scratch.run(&pipeline), scratch.run_on("hip", &pipeline).envs(double::environment(64))] {
        run.afresh().succeeds();
        let rows = output(&scratch);
        assert_eq!(shown(&rows, "counted"), "true null true true");
        assert_eq!(shown(&rows, "last"), "[3.0, 4.0] [9.0, 0.0] null null");
        assert_eq!(shown(&rows, "largest"), "4.0 9.0 null null");
        assert_eq!(shown(&rows, "summary"), "en:true:3.0 en::0.0 de:false: :false:");
    }
}

#[test]
fn later_stages_see_a_replaced_column() {
    let scratch = scratch();
    run(&scratch, &(compute("text", "'a b c'") + &tokenize("text"))).succeeds();
    let expected = token_rows(&output(&scratch), "ids");
    let stages =
        compute("text", "CASE WHEN text IS NULL THEN 'a' ELSE 'A' END") + &compute("text", "lower(text) || ' b c'");
    run(&scratch, &(stages + &tokenize("text"))).succeeds();
    assert_eq!(token_rows(&output(&scratch), "ids"), expected);
    assert!(expected.iter().all(|ids| ids.as_ref().is_some_and(|ids| !ids.is_empty())));
}

#[test]
fn a_replaced_column_keeps_its_place_whether_or_not_it_was_read() {
    let (parquet, lines) = (Scratch::new(), Scratch::new());
    let columns =
        vec![("a", strings([Some("x"), Some("y")])), ("b", row_numbers(2)), ("c", strings([Some("1"), None]))];
    parquet.write_parquet("in.parquet", &table(columns));
    lines.write("in.jsonl", "{\"a\": \"x\", \"b\": 0, \"c\": \"1\"}\n{\"a\": \"y\", \"b\": 1}\n");
    for scratch in [parquet, lines] {
        run(&scratch, &[compute("a", "b * 2"), compute("b", "b > 0"), compute("c", "c || '!'")].concat()).succeeds();
        let rows = output(&scratch);
        assert_eq!(Vec::from_iter(rows.schema().fields().iter().map(|field| field.name().clone())), ["a", "b", "c"]);
        assert_eq!(["a", "b", "c"].map(|name| shown(&rows, name)), ["0 2", "false true", "1! null"]);
        assert_eq!(column(&rows, "c").data_type(), &DataType::Utf8);
    }
}

#[test]
fn computed_columns_of_every_kind_can_be_shuffled_previewed_and_verified() {
    let scratch = scratch();
    let expressions = ["NULL", "string_split(text, ' ')", "id * 0.5", "id::TINYINT", "'2024-01-01'::TIMESTAMPTZ", "[]"];
    let stages: String = expressions.iter().zip(0..).map(|(sql, index)| compute(&format!("c{index}"), sql)).collect();
    let stages = filter("id = 2 OR text = ''") + &stages;
    scratch
        .run(&format!("input.path = 'in.parquet'\noutput = {{ path = 'out', shuffle.seed = 1 }}\n{stages}"))
        .succeeds();
    assert!(shown(&output(&scratch), "c1").contains("[Zwei, Wörter]"));
    scratch.rocpipe(&["verify", "pipeline.toml"]).succeeds();
    scratch.rocpipe(&["preview", "pipeline.toml", "--device", "cpu"]).succeeds();
}

#[test]
fn a_column_that_is_null_in_the_first_file_gets_its_type_from_a_later_one() {
    let scratch = Scratch::new();
    scratch.write("in.a.jsonl", "{\"lang\": null, \"score\": 1}\n");
    scratch.write("in.b.jsonl", "{\"lang\": \"en\", \"score\": 0.75}\n{\"lang\": \"en\", \"score\": 0.25}\n");
    assert_eq!(run(&scratch, &filter("lower(lang) = 'en' AND score > 0.5")).succeeds().json()["rows_out"], 1);
}
