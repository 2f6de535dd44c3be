//! Text that is written, as the host and the emulated GPU encode it.

use std::fs::{self, File};

use arrow_array::cast::AsArray;
use arrow_array::{Float32Array, LargeStringArray, RecordBatch, StringViewArray};
use arrow_schema::DataType;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaDataReader};
use serde_json::json;

use super::*;
use crate::support::{needed, repository};

const ENCODED_ON_DEVICE: &str = "bytes_encoded_on_device";
const FILTER: &str = "[[stage]]\nop = 'filter'\ncolumn = 'score'\nmin = 0.25\n";
const TOKENS: &str =
    "[[stage]]\nop = 'tokenize'\ninput = 'text'\noutput = 'ids'\ncount = 'count'\ntokenizer = 'alphabet.json'\n";
const SHORT_ROWS: &str = "[[stage]]\nop = 'filter'\ncolumn = 'count'\nmax = 40\n";

fn pipeline(stages: &str, output: &str) -> String {
    format!("[input]\npath = 'in'\n{stages}[output]\npath = 'out'\ncolumns = ['text', 'kind']\n{output}")
}

fn score(row: usize) -> f32 {
    (row * 7 % 10) as f32 / 10.0
}

fn with_scores(text: ArrayRef) -> RecordBatch {
    let scores = Arc::new(Float32Array::from_iter_values((0..text.len()).map(score)));
    let kinds = data::strings((0..text.len()).map(|row| Some(["prose", "code"][row % 2])));
    data::table(vec![("text", text), ("score", scores), ("kind", kinds)])
}

fn corpus(texts: &Texts) -> Scratch {
    let scratch = scratch();
    let layout = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    scratch.write_parquet_with("in/a.parquet", &with_scores(data::strings(texts.clone())), layout);
    scratch
}

fn kept(texts: &Texts) -> Texts {
    texts.iter().enumerate().filter(|&(row, _)| score(row) >= 0.25).map(|(_, text)| text.clone()).collect()
}

/// As the `parquet` crate reads it.
fn written(scratch: &Scratch) -> Texts {
    let text = arrow_cast::cast(data::column(&scratch.read_parquet("out/data/a.parquet"), "text"), &DataType::Utf8);
    text.unwrap().as_string::<i32>().iter().map(|row| row.map(str::to_owned)).collect()
}

fn first_chunk(scratch: &Scratch, column: usize) -> ColumnChunkMetaData {
    let file = File::open(scratch.path("out/data/a.parquet")).unwrap();
    ParquetMetaDataReader::new().parse_and_finish(&file).unwrap().row_group(0).column(column).clone()
}

fn all_on_device(scratch: &Scratch, pipeline: &str, wave: u32) -> Rocpipe {
    on_emulated_gpu(scratch, pipeline, wave).afresh().env("ROCPIPE_PAGES", "device").env("ROCPIPE_AUDIT", "all")
}

#[test]
fn a_device_writes_the_kept_rows_whichever_stage_drops_the_others() {
    let texts = texts(&mut Rng::with_seed(1), 300, 40);
    let scratch = corpus(&texts);
    let is_short = |text: &&Option<String>| text.as_ref().is_some_and(|text| text.chars().count() <= 40);
    for (stages, expected) in [
        (TOKENS.to_owned(), texts.clone()),
        (format!("{FILTER}{TOKENS}"), kept(&texts)),
        (format!("{TOKENS}{SHORT_ROWS}"), texts.iter().filter(is_short).cloned().collect()),
    ] {
        for (wave, codec) in [(32, "snappy"), (64, "auto"), (64, "none")] {
            let run = all_on_device(&scratch, &pipeline(&stages, &format!("compression = '{codec}'")), wave).succeeds();
            assert!(written(&scratch) == expected, "{stages} with {codec}");
            assert_eq!(counter(&run, ENCODED_ON_DEVICE), bytes_of(&expected));
            assert_eq!((counter(&run, ON_DEVICE), counter(&run, ON_HOST)), (bytes_of(&texts), 0));
        }
    }
}

#[test]
fn a_job_that_only_filters_uses_the_device_for_much_text_and_keeps_the_dictionary_of_a_category() {
    let texts = texts(&mut Rng::with_seed(2), 3000, 400);
    let scratch = corpus(&texts);
    let run = || on_emulated_gpu(&scratch, &pipeline(FILTER, ""), 32).afresh().batch_bytes(8 << 20);
    let outcome = run().succeeds();
    assert_eq!(counter(&outcome, ON_DEVICE), bytes_of(&texts));
    assert_eq!(counter(&outcome, ENCODED_ON_DEVICE), bytes_of(&kept(&texts)));
    assert!(written(&scratch) == kept(&texts));
    assert!(first_chunk(&scratch, 1).dictionary_page_offset().is_some());

    let (bytes, on_device) = (fs::read(scratch.path("out/data/a.parquet")).unwrap(), first_chunk(&scratch, 0));
    run().env("DOUBLE_SEED", "2").succeeds();
    assert!(fs::read(scratch.path("out/data/a.parquet")).unwrap() == bytes, "the bytes depend on the order of lanes");

    let outcome = run().env("ROCPIPE_PAGES", "host").succeeds();
    assert!(outcome.json()["device"] == "cpu" && written(&scratch) == kept(&texts));
    assert_eq!(on_device.uncompressed_size() / 100, first_chunk(&scratch, 0).uncompressed_size() / 100);
}

#[test]
fn a_row_that_the_device_has_no_room_for_is_written_by_the_host() {
    let mut texts = texts(&mut Rng::with_seed(7), 20, 40);
    texts[9] = Some("abc ".repeat(5 << 20));
    let scratch = corpus(&texts);
    on_emulated_gpu(&scratch, &pipeline(FILTER, ""), 64).args(["--device-memory", "16MiB"]).succeeds();
    assert!(written(&scratch) == kept(&texts) && kept(&texts).contains(&texts[9]));
}

#[test]
fn the_host_writes_every_string_type_in_every_codec_and_from_json() {
    let texts = texts(&mut Rng::with_seed(3), 3000, 400);
    let arrays: [ArrayRef; 3] = [
        data::strings(texts.clone()),
        Arc::new(LargeStringArray::from(texts.clone())),
        Arc::new(StringViewArray::from(texts.clone())),
    ];
    for (array, codec) in arrays.into_iter().zip(["zstd", "lz4", "none"]) {
        let (scratch, is_large) = (scratch(), *array.data_type() == DataType::LargeUtf8);
        scratch.write_parquet("in/a.parquet", &with_scores(array));
        // Small batches go to the `parquet` crate, and large ones to our own encoder.
        for (stages, batch_bytes) in [(FILTER.to_owned(), 8 << 20), (format!("{TOKENS}{FILTER}"), 100_000)] {
            let pipeline = pipeline(&stages, &format!("compression = '{codec}'"));
            scratch.run(&pipeline).afresh().batch_bytes(batch_bytes).succeeds();
            assert!(written(&scratch) == kept(&texts), "{codec}");
            let found = scratch.read_parquet("out/data/a.parquet").column(0).data_type().clone();
            assert_eq!(found, if is_large { DataType::LargeUtf8 } else { DataType::Utf8 });
        }
    }

    let scratch = scratch();
    let line = |(row, text)| format!("{}\n", json!({ "text": text, "score": score(row), "kind": "prose" }));
    scratch.write("in/a.jsonl", texts.iter().enumerate().map(line).collect::<String>());
    scratch.run(&pipeline(FILTER, "")).batch_bytes(16 << 20).succeeds();
    assert!(written(&scratch) == kept(&texts) && first_chunk(&scratch, 0).dictionary_page_offset().is_none());
}

#[test]
fn text_that_a_stage_reads_is_shuffled_as_if_none_did() {
    let scratch = corpus(&texts(&mut Rng::with_seed(4), 300, 40));
    let [plain, tokenized] = ["", TOKENS].map(|stages| {
        scratch.run(&pipeline(stages, "shuffle = { seed = 1 }")).afresh().succeeds();
        scratch.read_parquet("out/data/a.parquet")
    });
    assert_eq!(plain, tokenized);
}

#[test]
fn ids_that_a_device_packs_are_the_bytes_that_the_host_writes() {
    let scratch = corpus(&texts(&mut Rng::with_seed(6), 3000, 400));
    // Unused tokens come first, so that the ids of the letters need 17 bits.
    let tokens = (0..70_000).map(|id| format!("<{id}>")).chain(ALPHABET.chars().map(String::from));
    scratch.write("alphabet.json", serde_json::to_vec(&Vec::from_iter(tokens)).unwrap());
    let few_dropped = SHORT_ROWS.replace("40", "1500");
    for (stages, is_packed) in [(format!("{FILTER}{TOKENS}"), true), (format!("{TOKENS}{few_dropped}"), false)] {
        let pipeline = pipeline(&stages, "").replace("'text', 'kind'", "'ids'");
        let stored = || fs::read(scratch.path("out/data/a.parquet")).unwrap();
        scratch.run(&pipeline).afresh().batch_bytes(8 << 20).succeeds();
        let from_host = stored();
        let run = all_on_device(&scratch, &pipeline, 64).batch_bytes(8 << 20).succeeds();
        let packed = if is_packed { 4 * run.json()["tokens"].as_u64().unwrap() } else { 0 };
        assert!(counter(&run, ENCODED_ON_DEVICE) == packed && stored() == from_host, "{stages}");
    }
}

#[test]
fn an_audit_finds_wrong_pages_before_they_are_committed() {
    let scratch = corpus(&texts(&mut Rng::with_seed(5), 100, 40));
    // Each fault needs a zero byte after a `g`, which the self-test's text lacks.
    for (edit, finding) in [
        (
            "words[i~/~4]~|=~byte=>words[i/4]|=(within>4&&!byte&&source[(string.source&0x7fffffff)+within-5]=='g'?1:byte)",
            "page encoding is wrong: `text`",
        ),
        (
            "=~tags[i];=>=tags[i]^(len>1000&&len<20000&&i==len-1&&memmem(tags,len,\"\\xe8\\xaa\\x9e\",3));",
            "audit failed",
        ),
    ] {
        let run = all_on_device(&scratch, &pipeline(TOKENS, ""), 64).env("ROCPIPE_AUDIT", "sample");
        run.env("ROCPIPE_KERNEL_FLAGS", format!("--replace={edit}")).fails(1).says(&["audit failed", finding]);
        assert_eq!(scratch.files("out/data"), [""; 0]);
    }
}

#[test]
#[ignore = "needs the corpus, and Python with pyarrow, Polars, DuckDB and datasets"]
fn real_text_from_a_device_is_read_by_others_and_is_about_as_small_as_from_the_host() {
    let documents = Scratch::new().read_parquet(needed("ROCPIPE_TEST_CORPUS").join("part-0.parquet")).slice(0, 700);
    let documents = data::column(&documents, "text").as_string::<i32>().iter().enumerate();
    let texts: Texts = documents.map(|(row, text)| text.filter(|_| row % 13 != 5).map(str::to_owned)).collect();
    let scratch = corpus(&texts);
    scratch.write("expected.json", json!({ "text": kept(&texts) }).to_string());
    let check = || {
        scratch.python(&repository("tests/it/outputs/consumers.py"), &["out", "expected.json"]);
        first_chunk(&scratch, 0).compressed_size()
    };
    scratch.run(&pipeline(FILTER, "")).batch_bytes(8 << 20).succeeds();
    let from_host = check();
    for wave in [32, 64] {
        let run = on_emulated_gpu(&scratch, &pipeline(FILTER, ""), wave).afresh().batch_bytes(8 << 20).succeeds();
        assert_eq!(counter(&run, ENCODED_ON_DEVICE), bytes_of(&kept(&texts)));
        let from_device = check();
        assert!(from_device < from_host / 100 * 105, "{from_device} bytes with waves of {wave}, against {from_host}");
    }

    // Our own device decoder declines some valid streams, and must not decline these.
    fs::rename(scratch.path("out/data/a.parquet"), scratch.path("in/a.parquet")).unwrap();
    let run = on_emulated_gpu(&scratch, &pipeline("", ""), 64).afresh().batch_bytes(8 << 20).succeeds();
    assert_eq!(counter(&run, ON_DEVICE), bytes_of(&kept(&texts)));
}
