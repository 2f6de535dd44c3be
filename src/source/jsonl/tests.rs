//! The parser against `serde_json`.

use serde_json::{Map, Value, json};

use super::parse::{self, Parser};
use super::text::TextBuffer;
use super::value::Json;
use crate::limits::NESTING;

fn parse(line: &[u8]) -> Option<Value> {
    let mut parser = Parser::default();
    let members = parser.line(Some(line)).ok()?;
    members.map(|(key, value)| Some((key.to_owned(), to_serde(value)?))).collect::<Option<_>>().map(Value::Object)
}

fn to_serde(value: parse::Value) -> Option<Value> {
    let mut children = Vec::new();
    value.for_each_child(|key, child| children.push(to_serde(child).map(|child| (key.to_owned(), child))));
    Some(match value.json {
        Json::String(quoted) => {
            let mut text = TextBuffer::default();
            text.push_unescaped(quoted)?;
            str::from_utf8(&text.finish()).unwrap().into()
        }
        Json::Array(_) => children.into_iter().map(|child| Some(child?.1)).collect::<Option<_>>()?,
        Json::Object(_) => children.into_iter().collect::<Option<Map<_, _>>>()?.into(),
        scalar => serde_json::from_str(scalar.raw_text()).ok()?,
    })
}

#[test]
fn mutated_lines_are_accepted_and_refused_as_by_serde_json() {
    const LINE: &str =
        r#"{"a":[1,-2.50,3e+2,0,[],{}], "b\u00e9":"x\n\"\\\/é\ud83d\ude00\b", "c":{"d":null,"e":true},"a":false}"#;
    const BYTES: &[u8] = b"{}[]\",:\\ \t-+.eE019uDdnf\x01\xc3\xa9";
    let mut random = fastrand::Rng::with_seed(7);
    let mut accepted = 0;
    for _ in 0..20_000 {
        let mut bytes = LINE.as_bytes().to_vec();
        for _ in 0..random.usize(1..3) {
            let at = random.usize(..bytes.len());
            let new = random.choice(BYTES).copied().filter(|_| random.u8(..4) > 0);
            bytes.splice(at..at + random.usize(..2), new);
        }
        let ours = parse(&bytes);
        let theirs = serde_json::from_slice::<Value>(&bytes).ok().filter(Value::is_object);
        assert_eq!(ours, theirs, "{}", String::from_utf8_lossy(&bytes));
        accepted += usize::from(ours.is_some());
    }
    assert!((1_000..19_000).contains(&accepted), "{accepted} lines were valid");
}

#[test]
fn nesting_past_the_limit_is_refused_without_recursing() {
    let nested = |depth| format!("{{\"a\":{}{}}}", "[".repeat(depth), "]".repeat(depth));
    assert!(Parser::default().line(Some(nested(NESTING).as_bytes())).is_ok());
    for depth in [NESTING + 1, 1_000_000] {
        assert_eq!(Parser::default().line(Some(nested(depth).as_bytes())).err().unwrap().reason, "nested_too_deep");
    }
}

#[test]
fn values_are_the_same_wherever_the_nodes_run_out() {
    let nested = json!({"a": [1, {"b\n": [[], {}, "c"]}], "a key of more than 16 bytes": {"d": null}});
    for before in parse::MAX_NESTED_NODES - 24..parse::MAX_NESTED_NODES + 2 {
        let row = json!({"1": vec![0; before], "2": nested, "3": [nested, 4]});
        assert!(parse(row.to_string().as_bytes()) == Some(row), "after {before} items");
    }
}
