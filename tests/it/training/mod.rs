//! What splits, mixes, global shuffles and `pack.with` write. The oracle is `manual.py`, which shares no code with them.

mod messages;
mod mistakes;
mod splits;

use std::collections::BTreeMap;

use arrow_array::ArrayRef;
use arrow_array::types::Int32Type;

use crate::gpu::double;
use crate::support::data::{lists, row_numbers, table};
use crate::support::{Scratch, python_test};

const GLOBAL: &str = "shuffle = { seed = 1, scope = 'global' }";

/// `output` starts on line 5.
fn pipeline(output: &str) -> String {
    format!("[input]\npath = 'in'\n[output]\npath = 'out'\n{output}\n")
}

/// Lists of these lengths.
fn ids(lengths: impl IntoIterator<Item = usize>) -> ArrayRef {
    lists::<Int32Type>(&Vec::from_iter(lengths.into_iter().map(|length| Some(vec![7; length]))))
}

/// 100 rows with an `id`, and 1 to 10 `ids` and `labels`: 550 tokens.
fn documents() -> Scratch {
    let (scratch, ids) = (Scratch::new(), ids((0..100).map(|row| row % 10 + 1)));
    let rows = table(vec![("id", row_numbers(100)), ("ids", ids.clone()), ("labels", ids)]);
    scratch.write_parquet("in/a.parquet", &rows);
    scratch
}

/// Makes a test of each of these functions of a script.
macro_rules! python_tests {
    ($($test:ident: $script:literal $function:literal $($argument:literal)*;)*) => {$(
        #[test]
        #[ignore = "needs Python with its packages, the published tokenizers and the filter data"]
        fn $test() {
            python_test(concat!("tests/it/training/", $script), &[$function, $($argument),*]);
        }
    )*};
}

python_tests! {
    every_format_has_the_manuals_rows_in_its_order: "formats.py" "of_tokenized_text" "300";
    so_it_has_with_a_wide_vocabulary: "formats.py" "of_tokenized_text" "151669";
    carried_columns_are_packed_as_the_tokens_are: "formats.py" "with_other_columns";
    the_order_holds_beyond_memory: "formats.py" "beyond_memory";
    a_data_file_has_the_same_bytes_whichever_run_makes_it: "formats.py" "of_vectors_in_any_memory";
    columns_of_any_type_keep_their_values_and_can_split: "columns.py" "of_any_type";
    a_mix_has_the_rows_and_columns_that_its_stages_make: "columns.py" "of_stages";
    a_million_tokens_of_real_text_have_their_shares: "mixes.py" "shares_and_totals";
    the_advice_on_too_many_epochs_works: "mixes.py" "too_many_epochs";
    a_place_says_nothing_of_the_input_the_row_or_another_copy: "mixes.py" "uniformity";
    shuffled_best_fit_spreads_long_and_short_documents: "mixes.py" "evenness_of_best_fit";
    datasets_finds_the_splits_unless_a_run_warns: "loaders.py" "with_datasets";
    megatrons_lists_and_later_pipelines_keep_the_splits_apart: "loaders.py" "with_megatron_lists_and_pipelines";
}

#[test]
#[ignore = "needs Python with its packages"]
fn a_gpu_gives_the_manuals_rows_too() {
    let environment = serde_json::to_string(&BTreeMap::from_iter(double::environment(64))).unwrap();
    python_test("tests/it/training/formats.py", &["on_the_double", &environment]);
}
