//! A small `decontaminate` stage that reaches every path of its kernel, run on the device and on the CPU.

use std::ops::Range;
use std::path::Path;
use std::{fs, io};

use crate::batch::HostColumn;
use crate::error::Result;
use crate::gpu::SelfTestCase;
use crate::stages::self_test::Fixture;

pub fn cases() -> Vec<SelfTestCase> {
    let keys = "input = 'text', against = '*.jsonl'";
    vec![Fixture { write_files, columns }.case("decontaminate", &["decontaminate"], keys)]
}

fn words(numbers: Range<usize>) -> String {
    numbers.map(|number| format!("w{number} ")).collect()
}

fn write_files(folder: &Path) -> io::Result<()> {
    let line = |numbers| format!("{{\"item\": \"{}\"}}\n", words(numbers));
    fs::write(folder.join("a.jsonl"), [0..8, 10..20, 30..60].map(line).concat())?;
    fs::write(folder.join("b.jsonl"), [45..90, 100..112].map(line).concat())
}

fn columns() -> Result<Vec<(&'static str, HostColumn)>> {
    // Whole items, and n-grams that one file has or both.
    let matching = [0..8, 9..21, 47..60, 48..61, 100..112, 20..300];
    // Each of these lacks one word, which the next row may start with.
    let near = [0..7, 7..19, 19..42, 78..111, 111..111, 111..112];
    let mut rows: Vec<_> = matching.into_iter().chain(near).map(|numbers| Some(words(numbers))).collect();
    rows.extend([None, Some(words(60..80) + &words(0..8)), Some(words(77..90))]);
    Ok(vec![("text", HostColumn::from_strings(rows)?)])
}
