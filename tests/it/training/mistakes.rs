//! Wrong keys, and rows that cannot be carried or counted.

use std::sync::Arc;

use arrow_array::Int64Array;
use arrow_array::types::{Float32Type, Float64Type, UInt32Type, UInt64Type};

use super::{GLOBAL, documents, ids, pipeline};
use crate::support::Scratch;
use crate::support::data::{list_rows, lists, table, token_rows};

#[test]
fn each_mistake_is_shown_at_its_line_with_the_way_out() {
    let cases = [
        ("split = 0.1", "expected a table"),
        ("split = {}", "name what to hold out"),
        ("split = { train = 0.9, test = 0.1 }", "`train` gets the rest"),
        ("split = { test = 10 }", "such as 0.01 for 1%"),
        ("split = { test = nan }", "is not a fraction"),
        ("split = { a = 0.5, b = 0.5 }", "leave nothing for `train`"),
        ("split = { '../a' = 0.1 }", "cannot name a split"),
        ("split = { test = 0.1, Test = 0.1 }", "differ only in case"),
        ("split = { test = 0.1, seed = 1 }", "`split` has no seed"),
        ("split = { test = 0.1, by = 'id' }", "put `split_by = "),
        ("split_by = 'id'", "has no effect"),
        ("split_by = 'lables'\nsplit = { test = 0.1 }", "did you mean `labels`?"),
        ("split_by = 'ids'\nsplit = { test = 0.1 }", "with a `compute` stage"),
        ("shuffle = { seed = 1, scope = 'all' }", "use one of file, global"),
        ("shuffle = { seed = 1, files = 2 }", "`files` needs a global shuffle"),
        ("shuffle = { seed = 1, scope = 'global', files = 0 }", "use 1 to"),
        ("mix = { column = 'ids' }\nshuffle = { seed = 1 }", "mixing needs a global shuffle"),
        ("mix = {}\nGLOBAL", "add a `tokenize` stage, or name them"),
        ("mix = { colum = 'ids' }\nGLOBAL", "did you mean `column`?"),
        ("mix = { column = 'ids', tokens = '1G' }\nGLOBAL", "K, M, B and T may follow"),
        ("mix = { column = 'ids', tokens = 0 }\nGLOBAL", "not a number of tokens"),
        ("mix = { column = 'ids', max_epochs = 0 }\nGLOBAL", "give a number above 0"),
        ("pack = { column = 'ids', length = 8, with = 'labels' }", "expected a list"),
        ("pack = { column = 'ids', length = 8, with = ['ids'] }", "writes `ids` anyway"),
        ("pack = { column = 'ids', length = 8, with = ['id'] }", "does not have a number for each token"),
        ("pack = { column = 'ids', length = 8, with = ['lables'] }", "did you mean `labels`?"),
    ];
    let scratch = documents();
    for (output, hint) in cases {
        scratch.run(&pipeline(&output.replace("GLOBAL", GLOBAL))).fails(2).says(&["pipeline.toml:5:", hint]);
    }
    for (first, second, line, title) in
        [("weight = 1", "", 5, "input `b` has no `weight`"), ("weight = 0", "weight = 0", 4, "the weights add up to 0")]
    {
        let inputs =
            format!("[[input]]\nname = 'a'\npath = 'in'\n{first}\n[[input]]\nname = 'b'\npath = 'in'\n{second}");
        let run = scratch.run(&format!("{inputs}\n[output]\npath = 'out'\nmix.column = 'ids'\n{GLOBAL}"));
        run.fails(2).says(&[&format!("pipeline.toml:{line}:"), title]);
    }
    assert!(!scratch.path("out").exists());
}

#[test]
fn labels_that_packing_leaves_out_get_a_warning_that_names_with() {
    let scratch = documents();
    let warns = |keys: &str, more: &str| {
        let run = scratch.run(&pipeline(&format!("pack = {{ column = 'ids', length = 8{keys} }}\n{more}")));
        run.afresh().succeeds().stderr.contains("`labels`; name them in `with = [...]`")
    };
    assert!(warns("", "") && !warns(", with = ['labels']", "") && !warns("", "columns = ['ids']"));
}

#[test]
fn labels_of_another_length_fail_with_a_filter_that_drops_them() {
    let scratch = Scratch::new();
    let labels = lists::<UInt32Type>(&[Some(vec![1]), Some(vec![2]), None]);
    scratch.write_parquet("in/a.parquet", &table(vec![("ids", ids([1, 2, 3])), ("labels", labels)]));
    let pipeline = pipeline("pack = { column = 'ids', length = 8, with = ['labels'] }");
    let error = scratch.run(&pipeline).fails(1).says(&["a.parquet: row 1: `labels` has the length 1 and the tokens 2"]);
    let condition = error.stderr.split('`').find(|code| code.starts_with("where")).unwrap();
    let report = scratch.run(&format!("{pipeline}[[stage]]\nop = 'filter'\n{condition}")).succeeds().json();
    assert_eq!((&report["rows_dropped"]["filter"], &report["tokens"]), (&2.into(), &1.into()));
}

#[test]
fn the_padding_of_unsigned_labels_is_ignored_by_the_loss_too() {
    let scratch = Scratch::new();
    for labels in [lists::<UInt32Type>(&[Some(vec![5])]), lists::<UInt64Type>(&[Some(vec![5])])] {
        scratch.write_parquet("in/a.parquet", &table(vec![("ids", ids([1])), ("labels", labels)]));
        let pack = "pack = { column = 'ids', length = 2, with = ['labels'], remainder = 'pad', pad = 0 }";
        scratch.run(&pipeline(pack)).afresh().succeeds();
        assert_eq!(token_rows(&scratch.read_parquet("out/data/a.parquet"), "labels"), [Some(vec![5, -100])]);
    }
}

#[test]
fn a_later_files_wider_floats_are_never_rounded() {
    let scratch = Scratch::new();
    for (name, loss) in
        [("a", lists::<Float32Type>(&[Some(vec![0.5])])), ("b", lists::<Float64Type>(&[Some(vec![0.1])]))]
    {
        scratch.write_parquet(&format!("in/{name}.parquet"), &table(vec![("ids", ids([1])), ("loss", loss)]));
    }
    let pipeline = pipeline("pack = { column = 'ids', length = 8, with = ['loss'] }");
    scratch.run(&pipeline).fails(1).says(&["b.parquet: column `loss` holds f64, expected f32", "with `types`"]);
    scratch.run(&format!("{pipeline}[input.types]\nloss = 'list<float64>'")).afresh().succeeds();
    let loss = |name: &str| list_rows::<Float64Type>(&scratch.read_parquet(format!("out/data/{name}.parquet")), "loss");
    assert_eq!([loss("a"), loss("b")], [[Some(vec![0.5])], [Some(vec![0.1])]]);
}

#[test]
fn counts_that_are_null_negative_or_all_zero_are_told_of() {
    let scratch = Scratch::new();
    for (counts, code, message) in [
        ([Some(2), None], 0, "`mix.column` is null in 1 of the rows that were taken"),
        ([Some(2), Some(-1)], 1, "row 1: `count` is not a number of tokens"),
        ([Some(0), None], 2, "the input has no training tokens to mix"),
    ] {
        scratch.write_parquet("in/a.parquet", &table(vec![("count", Arc::new(Int64Array::from(counts.to_vec())))]));
        let run = scratch.run(&pipeline(&format!("mix.column = 'count'\n{GLOBAL}")));
        assert!(!run.afresh().finish().exited(code).says(&[message]).stderr.contains("`weight = 0`"));
    }
}
