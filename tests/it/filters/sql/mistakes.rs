//! `check` shows a mistake in an expression at its place within the TOML string.

use std::sync::Arc;

use arrow_array::types::Int32Type;
use arrow_array::{Date32Array, StructArray};

use super::{filter, output, run, shown};
use crate::support::Scratch;
use crate::support::data::{lists, row_numbers, strings, table};

/// The value of `where` as it is written in the file, with «» around the part to be marked, and what must be said of it.
const MISTAKES: &[(&str, &str)] = &[
    (r#""id > 1 AND «txt» = 'a'""#, "did you mean `text`?"),
    (r#"'text = «"en"»'"#, "write 'en' for a string"),
    (r#""text = «\"en\"»""#, "double quotes name a column"),
    (r#""text = '\t\u00e9\U0001F600\x41\\é' AND «nope»""#, "no column `nope`"),
    (r#""«n\u006fpe» > 1""#, "no column `nope`"),
    ("'''\nid > 1\n  AND text = 'é\\n'\n  AND «lenght»(text) > 1'''", "did you mean `length`?"),
    ("\"\"\"\r\nid > 1\r\n  AND \\\r\n\r\n   \\\n «id» \"\"\"", "expected a condition, found BIGINT"),
    (r#""meta.«lnag» = 'a'""#, "did you mean `lang`?"),
    (r#""text.«lang» = 'a'""#, "only a struct has fields"),
    (r#""id > 1 «id»""#, "expected an operator or the end"),
    (r#""id > 1 «&&» id < 5""#, "write `AND`"),
    (r#""id > «)»""#, "expected an expression, found )"),
    (r#""id > 1 «AND»""#, "it ends here"),
    (r#""text = «'»en""#, "unterminated string"),
    (r#""«  »""#, "the expression is empty"),
    (r#""«length(text) + abs((id))»""#, "compare it with something"),
    (r#""«'id > 1'»""#, "take the quotes off"),
    (r#""text > «5»""#, "cannot compare VARCHAR with INTEGER"),
    (r#""id = «CAST(text AS DATE)»""#, "cannot compare BIGINT with DATE"),
    (r#""ids > «5»""#, "list_max"),
    (r#""id = «'one'»""#, "cannot cast 'one' to BIGINT"),
    (r#""date > «'2024'»""#, "write a date as"),
    (r#""«date::INT» > 1""#, "cannot cast DATE to INTEGER"),
    (r#""«CAST(id AS NUMBER)» > 1""#, "unknown type `NUMBER`"),
    (r#""lower(«ids[1]») = 'a'""#, "expected text, found INTEGER"),
    (r#""«text» + 'a' = 'b'""#, "join text with `||`"),
    (r#""«contains(text)»""#, "write `contains(text or list, part)`"),
    (r#""«id ^ 2» > 1""#, "use `pow(x, y)`"),
    (r#""«sum»(id) > 1""#, "unknown function `sum`"),
    (r#""id = («SELECT 1»)""#, "is not supported"),
    (r#"'''regexp_matches(text, 'é\w''«(»a')'''"#, "unclosed group"),
    (r#""regexp_matches(text, '\\d«(?=»a)')""#, "look-around"),
    (r#""regexp_matches(text, 'a«\b»')""#, "the pattern has a backspace"),
    (r#""regexp_matches(text, «text»)""#, "the pattern must be a constant"),
    (r#""regexp_matches(text, 'a', «'g'»)""#, "has no option `g`"),
    (r#"'''regexp_replace(text, '(a)', 'x«\2»') = text'''"#, "the pattern has no group 2"),
];

fn scratch() -> Scratch {
    let scratch = Scratch::new();
    let columns = table(vec![
        ("id", row_numbers(1)),
        ("text", strings([Some("a\nb")])),
        ("date", Arc::new(Date32Array::from(vec![0]))),
        ("ids", lists::<Int32Type>(&[Some(vec![1])])),
        ("meta", Arc::new(StructArray::from(table(vec![("lang", strings([Some("en")]))])))),
    ]);
    scratch.write_parquet("in.parquet", &columns);
    scratch
}

#[test]
fn each_mistake_is_marked_where_it_is_written() {
    let scratch = scratch();
    let (mut pipeline, mut expected) = ("input.path = 'in.parquet'\noutput.path = 'out'\n".to_owned(), Vec::new());
    for (written, message) in MISTAKES {
        let [before, marked, after] = Vec::from_iter(written.split(['«', '»']))[..] else { panic!("{written}") };
        pipeline += &format!("[[stage]]\nop = 'filter'\nwhere = {before}");
        let (line, column) = (pipeline.split('\n').count(), pipeline.rsplit('\n').next().unwrap().chars().count() + 1);
        expected.push([format!(":{line}:{column}\n"), format!(" {} ", "^".repeat(marked.len())), message.to_string()]);
        pipeline += &format!("{marked}{after}\n");
    }
    scratch.write("pipeline.toml", pipeline);
    let report = scratch.rocpipe(&["check", "pipeline.toml"]).fails(2).stderr;
    assert_eq!(report.split("\n\n").count(), MISTAKES.len(), "{report}");
    let is_wrong = |(mistake, parts): &(&str, [String; 3])| !parts.iter().all(|part| mistake.contains(part));
    let wrong = report.split("\n\n").zip(expected).filter(is_wrong);
    let wrong = Vec::from_iter(wrong.map(|(mistake, parts)| format!("expected {parts:?} in\n{mistake}")));
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}

#[test]
fn several_mistakes_are_reported_at_once_but_not_all_those_of_a_long_list() {
    let scratch = scratch();
    run(&scratch, &filter("txt = 'a' OR lowr(text) = 'a' OR text > 1")).fails(2).says(&["`txt`", "`lowr`", "compare"]);
    let names = Vec::from_iter((0..1000).map(|index| format!("\"v{index}\""))).join(", ");
    let report = run(&scratch, &filter(&format!("text IN ({names})"))).fails(2).stderr;
    assert_eq!(report.matches("no column").count(), 10);
}

#[test]
fn where_does_not_go_with_column() {
    let stage = filter("id > 0") + "column = 'id'\nmin = 1";
    run(&scratch(), &stage).fails(2).says(&["`column` does not go with `where`", "`min` does not go"]);
}

#[test]
fn a_file_means_the_same_with_crlf() {
    let scratch = scratch();
    run(&scratch, "[[stage]]\r\nop = 'filter'\r\nwhere = '''\r\ntext = 'a\r\nb'\r\n'''\r\n").succeeds();
    assert_eq!(shown(&output(&scratch), "id"), "0");
}
