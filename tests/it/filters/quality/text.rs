//! Text for the tests: seeded rows that are meant to trip the rules, and real English.

use fastrand::Rng;

use crate::support::data::string_rows;
use crate::support::{Scratch, needed};

/// Words, between bars.
const PLAIN: &str = "the|of|and|to|that|with|be|have|river|mountain|people|Government|between|long|never|small|\
    questions|answered|morning|Paris|under|bright|walked|letters|seventeen|internationalization|sixteen_letters_";
/// Runs of these that are equal when they are joined need not be equal word for word.
const AMBIGUOUS: &str = "a|b|ab|ba|aa|aba";
const AWKWARD: &str = "été|Ünï|ǅ|ß|İ|語|語。|𝐀𝐁|e\u{301}|٣|²|Ⅷ|１|7|12|3.5|1-2|1--2|2^8|4*x|50%|9$|$9|€5|§2|=a|#|##|#tag|\
    .|!|?|?!|..|...|......|…|a…b|so..on|-|--|•|–|a—b|well-known|up--to|x=y|a/b|k:v|a~b|i<j|a,b|1,000|end.Next|U.S.|A.|\
    NASA.|é.|É.|(a)|[b]|«c»|“d”|'e'|`f´|_g_|*h*|i;|&|it's|IT’S|'s|don't|n't|can’t|I'm|we'll|they've|you're|he'd|4'd|\
    e.com|e.c|me@e.org,|e.org/a-b|://|http://e/a-b).|/a.bc|\u{0}|\u{7f}|\u{200b}|\u{feff}|━|😀|\u{10ffff}|\
    [1]|[]|[٣4]|[edit]|[Edit]|[citation needed]|[[2]]|[1|x[2].|.[3]|..[4].|a[citation needed]b";
const PHRASES: &str = "Lorem IPSUM|lorem  ipsum|lorem[1] ipsum|JavaScript|java[]script|javaſcript|javascrİpt|\
    javascripterms of use|Privacy Policy|cookie policy|uses COO\u{212a}IES|use of cookies|use cookies|{|}";
const SPACES: [&str; 9] = ["", "  ", "\t", "\u{a0}", "\u{1f}", "\u{2003}", "\u{3000}", "\u{1680}", "\u{202f}"];
const LINE_STARTS: [&str; 7] = ["- ", "•", " \u{a0}-", "  ", "[1] ", "\t", "# "];
const LINE_ENDS: [&str; 12] = [".", ".", ".", "!", "?", "\"", "'", "...", "… ", "。", ". ", " [2]"];
const BREAKS: [&str; 16] = [
    "\n\n",
    "\n\n\n",
    "\n\n\n\n",
    "\n \n",
    "\n\n \n\n",
    "\r\n",
    "\r\n\r\n",
    "\r",
    "\n\r",
    "\u{b}",
    "\u{c}",
    "\u{1c}",
    "\u{1e}",
    "\u{85}",
    "\u{2028}",
    "\u{2029}",
];

/// Each row has its own mix of words, spaces, line ends and repetition, so that every rule has rows on both sides.
pub fn awkward_rows(seed: u64, count: usize) -> Vec<Option<String>> {
    let mut random = Rng::with_seed(seed);
    let blanks = " ".repeat(70);
    let fixed = ["", " ", "\n", "\n\n", "\r\n", "\na\n", ".", "[1]", "a\n\n\na", " a\n\na \n\n ", "[1]\n[2] a\n[3]"];
    let padded = format!("{blanks}\n\n{blanks}- a. b...{blanks}\n\n{blanks}\n\n{blanks}");
    let fixed = fixed.into_iter().map(str::to_owned).chain([padded]).map(Some).chain([None]);
    fixed.chain(std::iter::repeat_with(|| Some(awkward_row(&mut random)))).take(count).collect()
}

fn awkward_row(random: &mut Rng) -> String {
    let [plain, ambiguous, awkward, phrases] =
        [PLAIN, AMBIGUOUS, AWKWARD, PHRASES].map(|all| Vec::from_iter(all.split('|')));
    let ordinary = if random.u8(..8) == 0 { &ambiguous } else { &plain };
    let [awkwardness, odd_spaces, odd_starts, odd_breaks, repeated_lines, repeated_runs, has_phrase] =
        std::array::from_fn(|_| [0.0, 0.0, 0.05, 0.3, 0.95][random.usize(..5)]);
    let (punctuated, longest_line) = (random.f32() * 1.3, [3, 10, 30][random.usize(..3)]);
    let sometimes = |random: &mut Rng, chance: f32, choices: &[&'static str], otherwise| {
        if random.f32() < chance { choices[random.usize(..choices.len())] } else { otherwise }
    };
    let (mut lines, mut words) = (Vec::<String>::new(), Vec::new());
    for _ in 0..random.usize(1..16) {
        if !lines.is_empty() && random.f32() < repeated_lines / 2.0 {
            lines.push(lines[random.usize(..lines.len())].clone());
            continue;
        }
        let first = words.len();
        for _ in 0..random.usize(..=longest_line) {
            if words.len() > 12 && random.f32() < repeated_runs / 8.0 {
                let start = random.usize(..words.len() - 12);
                words.extend_from_within(start..start + random.usize(4..12));
            }
            let word = ordinary[random.usize(..ordinary.len())];
            let word = sometimes(random, has_phrase / 20.0, &phrases, word);
            words.push(sometimes(random, awkwardness, &awkward, word));
        }
        let mut line = sometimes(random, odd_starts, &LINE_STARTS, "").to_owned();
        for (index, word) in words[first..].iter().enumerate() {
            line.extend([if index == 0 { "" } else { sometimes(random, odd_spaces, &SPACES, " ") }, word]);
        }
        lines.push(line + sometimes(random, punctuated, &LINE_ENDS, ""));
    }
    let mut text = sometimes(random, odd_breaks / 2.0, &BREAKS, "").to_owned();
    let usual_break = ["\n", "\n", "\n\n"][random.usize(..3)];
    lines.iter().for_each(|line| text.extend([line, sometimes(random, odd_breaks, &BREAKS, usual_break)]));
    if random.bool() {
        text.pop();
    }
    text
}

/// Rows from all over `prose` or `mails`, up to about `bytes`.
pub fn real_rows(name: &str, bytes: usize) -> Vec<Option<String>> {
    let file = needed("ROCPIPE_TEST_FILTER_DATA").join(format!("{name}.parquet"));
    let mut rows = string_rows(&Scratch::new().read_parquet(file), "text");
    Rng::with_seed(1).shuffle(&mut rows);
    let mut total = 0;
    let fits = |row: &Option<String>| {
        total += row.as_ref().map_or(0, String::len);
        total <= bytes
    };
    rows.into_iter().take_while(fits).collect()
}

/// Random numbers of two digits, and then the same again. No text needs more memory for its size.
pub fn repeated_numbers(count: usize) -> String {
    let mut random = fastrand::Rng::with_seed(1);
    (0..count).map(|_| format!("{} ", random.u8(..100))).collect::<String>().repeat(2)
}
