//! Seeded regular expressions, and texts for them. The integration tests include this file too.

use fastrand::Rng;
use tokenizers::utils::SysRegex;

/// Every class of the real patterns, with the ones that have the most rules repeated.
pub const CHARACTERS: &str = "   \n\n\r\t\u{a0}'''srvelSRVELſßaabbAǅ日日カ〇⺀𠀀ʰ\u{301}\u{301}11½//!$\0\u{212a}";

const ATOMS: [&str; 29] = [
    "a",
    "b",
    " ",
    "'",
    r"\n",
    ".",
    r"\s",
    r"\S",
    r"\d",
    r"\w",
    r"\W",
    r"[^\w\s]",
    r"\p{L}",
    r"\P{L}",
    r"\p{Lu}",
    r"\p{N}",
    r"\p{Han}",
    r"[ab]",
    r"[^a\s]",
    r"[\r\n]",
    r"[\p{L}\p{M}]",
    r"[\p{P}\p{S}]",
    r"[^\s\p{L}\p{N}]",
    r"[\p{L}&&[^\p{Han}]]",
    r"[^\p{Ll}&&a-r]",
    r"(?i:s)",
    r"(?i:[k-s])",
    r"(?i:'ve|'r|l)",
    r"[\x{65e5}\u30ab!-/]",
];
const REPEATS: [&str; 14] = ["", "", "", "", "+", "+", "*", "?", "{2}", "{1,3}", "{2,}", "++", "?+", "{1,2}+"];
const LOOK_AHEADS: [&str; 5] = [r"(?!\S)", r"(?=\s)", "(?!a)", "$", r"\z"];
const ENDINGS: [&str; 4] = ["", "", r"|\s+(?!\S)|\s+", r"|\s*[\r\n]+|."];

/// One that Oniguruma accepts.
pub fn regex(random: &mut Rng) -> String {
    let regex = alternation(random, 2) + random.choice(ENDINGS).unwrap();
    if SysRegex::new(&regex).is_ok() { regex } else { self::regex(random) }
}

/// On such an expression, a backtracking engine may take exponential time.
pub fn has_nested_repeats(regex: &str) -> bool {
    regex.contains("(?:") || regex.contains("}+")
}

fn alternation(random: &mut Rng, depth: u32) -> String {
    let part = |random: &mut Rng| {
        let atom = match random.u8(..12) {
            0 => return random.choice(LOOK_AHEADS).unwrap().to_owned(),
            1 if depth > 0 => format!("(?:{})", alternation(random, depth - 1)),
            _ => random.choice(ATOMS).unwrap().to_owned(),
        };
        atom + random.choice(REPEATS).unwrap()
    };
    let choice = |random: &mut Rng| (0..random.usize(1..4)).map(|_| part(random)).collect::<String>();
    (0..random.usize(1..4)).map(|_| choice(random)).collect::<Vec<_>>().join("|")
}

pub fn text(random: &mut Rng, longest: usize) -> String {
    // Each text uses only a few characters, so that rare sequences of them occur.
    let all: Vec<char> = CHARACTERS.chars().collect();
    let some: Vec<char> = (0..random.usize(2..12)).map(|_| all[random.usize(..all.len())]).collect();
    let len = if random.u8(..8) == 0 { longest } else { longest.min(24) };
    (0..random.usize(1..len)).map(|_| some[random.usize(..some.len())]).collect()
}
