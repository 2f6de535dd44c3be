//! What `[output]` refuses, before any row is read.

use super::columns::COPY;
use super::corpus::{Corpus, pipeline};
use crate::support::data::{row_numbers, table};

#[test]
fn each_mistake_is_shown_at_its_line_with_the_way_out() {
    let cases = [
        ("compression = \"gzip\"", "use one of auto, none, snappy, lz4, zstd"),
        ("columns = []", "`columns` is empty"),
        ("columns = [\"id\", \"id\"]", "named twice"),
        ("columns = [\"input_id\"]", "did you mean `input_ids`?"),
        ("shuffle = true", "expected a table"),
        ("shuffle = {}", "`seed` is missing"),
        ("pack = { lenght = 8 }", "did you mean `length`?"),
        ("pack = { length = 0 }", "use 1 to 16777216"),
        ("pack = { length = 8, column = \"id\" }", "does not hold tokens"),
        ("pack = { length = 8, mode = \"best_fit\", remainder = \"drop\" }", "cannot drop"),
        ("pack = { length = 8, remainder = \"pad\" }", "`pad` is missing"),
        ("pack = { length = 8, pad = 0 }", "`pad` has no effect"),
        ("pack = { length = 8, remainder = \"pad\", pad = 300 }", "ids go from 0 to 299"),
        ("pack = { length = 8, remainder = \"pad\", pad = \"<eos>\" }", "knows no token `<eos>`"),
        ("columns = [\"id\", \"input_ids\"]\npack = { length = 8 }", "`pack` leaves out column `id`"),
        ("columns = [\"id\", \"input_ids\"]\nformat = \"megatron\"", "no place for column `id`"),
        ("pack = { length = 8 }\nformat = \"megatron\"", "Megatron packs documents itself"),
        ("compression = \"zstd\"\nformat = \"megatron\"", "maps its files"),
        ("provenance = true\nformat = \"megatron\"", "holds only tokens"),
    ];
    let scratch = Corpus::with_lengths(300, [Some(1)]).scratch;
    for (output, hint) in cases {
        scratch.run(&pipeline(output)).fails(2).says(&["pipeline.toml:10:", hint]);
    }
    assert!(!scratch.path("out").exists());
}

#[test]
fn tokens_must_be_named_when_no_stage_makes_them() {
    let scratch = Corpus::with_lengths(300, [Some(1)]).scratch;
    scratch.run(&format!("{COPY}pack = {{ length = 8 }}")).fails(2).says(&["no stage makes", "column = "]);
    scratch.run(&format!("{COPY}format = \"megatron\"")).fails(2).says(&["no stage makes", "columns = "]);
}

#[test]
fn provenance_never_replaces_an_input_column() {
    let scratch = Corpus::with_lengths(300, []).scratch;
    scratch.write_parquet("in/docs.parquet", &table(vec![("source_row", row_numbers(1))]));
    for columns in ["", "columns = [\"source_row\"]"] {
        scratch.run(&format!("{COPY}provenance = true\n{columns}")).fails(2).says(&["already a column `source_row`"]);
    }
}
