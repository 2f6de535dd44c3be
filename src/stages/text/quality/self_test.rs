//! The cases that the kernels must pass. `signals` exposes their counts, and the edited text is compared too.

use fastrand::Rng;

use crate::batch::HostColumn;
use crate::error::Result;
use crate::gpu::SelfTestCase;
use crate::stages::self_test::Fixture;

const FIXTURE: Fixture = Fixture { write_files: |_| Ok(()), columns };
const KERNEL_FILES: &[&str] = &["quality_text", "quality_lines", "quality_words", "quality_c4"];

/// The pieces of the rows, between bars. Each branch of the splitter and of the rules has one.
const PIECES: &str = "the|of|a|bc|ab|c|Word|étés|語|𝐀|12|#|.|!|?|...|…|-|•|(so),|\"Yes.\"|U.S.|NASA.|it’s|don't|we'll|5%|$3|\
    a.org/x-y|x://a-b|up--to|1+2|a,b|end.Next|so..on|x=y|[1]|[]|[edit]|[citation needed]|[٣|Lorem Ipsum|java[2]Script|\
    use coo\u{212A}ies|terms of use|{|unquestionably-long-winded-compound-word";
const LINE_ENDS: [&str; 10] = ["\n", ".\n", "\n\n", ".\n\n\n", "\r\n", "\r", "\u{2028}", "\u{85}", "\n \n", "。\n"];

pub fn cases() -> Vec<SelfTestCase> {
    let settings = [
        "rules = ['gopher_repetition', 'gopher_quality', 'c4', 'fineweb'], c4 = { filter_no_terminal_punct = false }",
        "rules = ['c4', 'gopher_repetition'], flag = 'why', c4 = { min_words_per_line = 0, max_word_length = 30, \
         min_num_sentences = 1 }, gopher_repetition = { top_n_grams = [[3, 1], [1, 1]], dup_n_grams = [[2, 1]] }",
    ];
    let case = |keys| FIXTURE.case("quality", KERNEL_FILES, format!("input = 'text', signals = 'signals', {keys}"));
    settings.map(case).into()
}

fn columns() -> Result<Vec<(&'static str, HostColumn)>> {
    let (mut random, pieces) = (Rng::with_seed(1), Vec::from_iter(PIECES.split('|')));
    let mut line = |_| {
        // Lines of few kinds of piece repeat their n-grams.
        let kinds = if random.bool() { 6 } else { pieces.len() };
        let words: Vec<&str> = (0..random.usize(..14)).map(|_| pieces[random.usize(..kinds)]).collect();
        words.join([" ", " ", " ", "\u{3000}", ""][random.usize(..5)]) + LINE_ENDS[random.usize(..LINE_ENDS.len())]
    };
    let lines: Vec<String> = (0..60).map(&mut line).collect();
    let mut row = |len| Some((0..len).map(|_| lines[random.usize(..lines.len())].as_str()).collect());
    let mut rows: Vec<Option<String>> = [1, 2, 3, 5, 8, 2, 110, 1, 4, 20, 6, 3].map(&mut row).into();
    let blank = " ".repeat(100);
    let special = ["", "\n", &format!("{blank}- One. Two, three...{blank}\n{blank}"), &pieces.join(" ")];
    rows.extend(special.map(|text| Some(text.to_owned())));
    // The chunk is too long for the kernels.
    rows.extend([None, Some(format!("{}\n{}", "x".repeat(8200), "It stays in. ".repeat(5)))]);
    Ok(vec![("text", HostColumn::from_strings(rows)?)])
}
