//! Stages that do not fit together as their author meant: in the wrong order, or by a name that is nearly right.

use crate::support::{Rocpipe, Scratch, repository};

const MASK: &str = r#"op = 'compute', output = 'text', expression = "replace(text, 'a', '*')""#;

fn command(scratch: &Scratch, command: &str, stages: &[&str]) -> Rocpipe {
    scratch.write("in.jsonl", "{\"text\": \"a b\"}\n");
    let stages: Vec<_> = stages.iter().map(|keys| format!("{{ {keys} }}")).collect();
    scratch.write("p.toml", format!("input.path = 'in.jsonl'\noutput.path = 'out'\nstage = [{}]", stages.join(", ")));
    scratch.rocpipe(&[command, "p.toml", "--device", "cpu"])
}

#[test]
fn an_edit_after_tokenizing_gets_a_warning() {
    let tokenizer = repository("sample-data/tokenizer.json");
    let tokenize = format!("op = 'tokenize', input = 'text', output = 'ids', tokenizer = '{}'", tokenizer.display());
    for name in ["check", "preview", "run"] {
        let printed = |stages| {
            let outcome = command(&Scratch::new(), name, stages).succeeds();
            outcome.stdout + &outcome.stderr
        };
        let (late, early) = ([&tokenize, MASK], [MASK, &tokenize]);
        assert!(printed(&late).contains("stage 2 edits `text` after stage 1 has tokenized it"), "{name}");
        assert!(!printed(&early).contains("has tokenized"), "{name}");
    }
}

#[test]
fn a_column_that_is_read_too_early_or_nearly_replaced_is_a_mistake() {
    let signals = "op = 'quality', input = 'text', rules = ['gopher_quality'], signals = 's'";
    let cases: [(&[&str], &str); 4] = [
        (&[&MASK.replace("output = 'text'", "output = 'Text'")], "differs from the column `text` only in case"),
        (&["op = 'filter', where = 's.doc_words > 1'", signals], "a later stage seems to make it"),
        (&[signals, "op = 'filter', column = 's.doc_words', min = 1"], "use `where` or `compute`"),
        (&[r#"op = 'filter', where = "regexp_matches(text, '\d')""#], "to keep backslashes as they are"),
    ];
    for (stages, advice) in cases {
        command(&Scratch::new(), "check", stages).fails(2).says(&[advice]);
    }
}
