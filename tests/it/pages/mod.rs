//! Parquet pages decoded by rocpipe itself, on the host and on the emulated GPU.

mod damage;
mod decoders;
mod unknown;
mod writers;
mod written;

use std::sync::Arc;

use arrow_array::{ArrayRef, StringArray};
use fastrand::Rng;
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder, WriterVersion};

use crate::gpu::double;
use crate::support::{Outcome, Rocpipe, Scratch, data};

/// Each character is a token, so the text can be recovered from the ids.
const ALPHABET: &str = "\0 abcdefgé語🦀";

const TOKENIZE: &str = r#"
[input]
path = "in"

[[stage]]
op = "tokenize"
input = "text"
output = "ids"
tokenizer = "alphabet.json"

[output]
path = "out"
"#;

const ON_DEVICE: &str = "text_bytes_decoded_on_device";
const ON_HOST: &str = "text_bytes_decoded_on_host";

type Texts = Vec<Option<String>>;

fn scratch() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("alphabet.json", serde_json::to_vec(&ALPHABET.chars().collect::<Vec<_>>()).unwrap());
    scratch
}

/// Rows of up to `most_words`, with nulls, empty rows and repeats.
fn texts(rng: &mut Rng, rows: usize, most_words: usize) -> Texts {
    let letters: Vec<char> = ALPHABET.chars().collect();
    let word = |_| (0..rng.usize(1..8)).map(|_| letters[rng.usize(..letters.len())]).collect();
    let words: Vec<String> = (0..30).map(word).collect();
    let row = |_| match rng.u8(..10) {
        0 => None,
        1 => Some(String::new()),
        2 => Some(words[0].clone()),
        _ => Some((0..rng.usize(..most_words)).map(|_| words[rng.usize(..words.len())].as_str()).collect()),
    };
    (0..rows).map(row).collect()
}

fn bytes_of(texts: &Texts) -> u64 {
    texts.iter().flatten().map(|text| text.len() as u64).sum()
}

fn plain(compression: Compression) -> WriterPropertiesBuilder {
    WriterProperties::builder().set_compression(compression).set_dictionary_enabled(false).set_encoding(Encoding::PLAIN)
}

/// The layouts that a device decodes: both codecs and page versions, each with a dictionary that overflows, one that
/// does not, and none.
fn device_layouts() -> Vec<WriterPropertiesBuilder> {
    let mut layouts = Vec::new();
    for compression in [Compression::SNAPPY, Compression::UNCOMPRESSED] {
        for version in [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0] {
            let paged = plain(compression).set_write_batch_size(10).set_data_page_row_count_limit(20);
            let layout = paged.set_max_row_group_row_count(Some(40)).set_writer_version(version);
            let dictionary = |bytes| layout.clone().set_dictionary_enabled(true).set_dictionary_page_size_limit(bytes);
            layouts.extend([dictionary(200), dictionary(1 << 20), layout]);
        }
    }
    layouts
}

fn write_column(scratch: &Scratch, name: &str, text: ArrayRef, layout: WriterPropertiesBuilder) {
    scratch.write_parquet_with(&format!("in/{name}.parquet"), &data::table(vec![("text", text)]), layout.build());
}

fn write(scratch: &Scratch, name: &str, texts: &Texts, layout: WriterPropertiesBuilder) {
    write_column(scratch, name, Arc::new(StringArray::from(texts.clone())), layout);
}

/// Recovers the text from an output's ids.
fn read(scratch: &Scratch, name: &str) -> Texts {
    let letters: Vec<char> = ALPHABET.chars().collect();
    let rows = data::token_rows(&scratch.read_parquet(format!("out/data/{name}.parquet")), "ids");
    rows.iter().map(|row| row.as_ref().map(|ids| ids.iter().map(|&id| letters[id as usize]).collect())).collect()
}

fn on_emulated_gpu(scratch: &Scratch, pipeline: &str, wave: u32) -> Rocpipe {
    scratch.run_on("hip", pipeline).envs(double::environment(wave))
}

fn counter(outcome: &Outcome, name: &str) -> u64 {
    outcome.json()["counters"][name].as_u64().unwrap_or(0)
}
