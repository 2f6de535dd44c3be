//! Every instruction set against `serde_json`, and against the plain loops for where a string is malformed.

use fastrand::Rng;

use super::*;

/// Checks the string that `bytes` are the rest of, and returns whether it is valid.
fn check(bytes: &[u8]) -> bool {
    let quoted = [b"\"", bytes].concat();
    // Skipping a string checks its escapes, but neither its UTF-8 nor its surrogates.
    let mut values = serde_json::Deserializer::from_slice(&quoted).into_iter::<serde::de::IgnoredAny>();
    let end = values.next().unwrap().ok().map(|_| values.byte_offset() - 2);
    let shown = bytes.escape_ascii();
    let is_plain = |&end: &usize| end < 16 && !bytes[..end].contains(&b'\\');
    assert_eq!(find_plain_end(bytes), end.filter(is_plain), "{shown}");

    let text = end.filter(|&end| str::from_utf8(&bytes[..end]).is_ok());
    let text = text.map(|end| (&bytes[..end], serde_json::from_slice::<String>(&quoted[..end + 2]).ok()));
    for set in InstructionSet::all() {
        let found = set.run(FindEnd(bytes));
        assert_eq!(found.as_ref().ok(), end.as_ref(), "{set:?}: {shown}");
        assert_eq!(found, FindEnd(bytes).run_portably(), "{set:?}: {shown}");
        if let Some((escaped, expected)) = &text {
            let mut out = vec![0xff; escaped.len() + SLACK];
            let len = set.run(Unescape { escaped, out: &mut out });
            assert_eq!(len.map(|len| &out[..len]), expected.as_ref().map(String::as_bytes), "{set:?}: {shown}");
        }
    }
    matches!(text, Some((_, Some(_))))
}

fn random_part(random: &mut Rng) -> String {
    const PARTS: [&str; 12] = ["u", "d800", "0", "n", "é", "語", "😀", "/", "\x7f", "\\\\", "\\\\\\\"", "\\\\u0041"];
    let c = match random.u8(..8) {
        0 | 1 => return PARTS[random.usize(..PARTS.len())].to_owned(),
        2 => return format!("\\{}", char::from(random.choice(*b"\"\\/bfnrt").unwrap())),
        3 => return ["x", "\\\\"][random.usize(..2)].repeat(random.usize(..70)),
        4 => random.char(..'\u{100}'),
        5 => random.char(..'\u{1000}'),
        6 => random.char(..='\u{ffff}'),
        _ => random.char(..),
    };
    let escape = |unit: &u16| if random.bool() { format!("\\u{unit:04x}") } else { format!("\\u{unit:04X}") };
    c.encode_utf16(&mut [0; 2]).iter().map(escape).collect()
}

#[test]
fn random_strings_are_read_as_by_serde_json_at_every_alignment() {
    const DAMAGE: &[u8] = b"\"\\\\u0dDgG./:@`\0\x1f \n\x80\xff";
    let (mut random, mut damaged_but_valid) = (Rng::with_seed(1), 0);
    for _ in 0..120 {
        let text: String = (0..random.usize(..24)).map(|_| random_part(&mut random)).collect();
        for shift in 0..=LANES {
            let after = &"\"\\ \n,".repeat(20)[..random.usize(..100)];
            let mut bytes = format!("{}{text}\"{after}", "a".repeat(shift)).into_bytes();
            assert!(check(&bytes));
            let at = random.usize(..=shift + text.len());
            match random.u8(..4) {
                0 => bytes.truncate(at),
                1 => _ = bytes.remove(at),
                _ => bytes[at] = DAMAGE[random.usize(..DAMAGE.len())],
            }
            damaged_but_valid += usize::from(check(&bytes));
        }
    }
    assert!((1000..6000).contains(&damaged_but_valid), "{damaged_but_valid}");
}

#[test]
fn every_byte_is_judged_rightly_in_every_place_of_an_escape() {
    for shift in [0, LANES - 5, LANES - 3, LANES - 1] {
        for (place, byte) in (0..7).flat_map(|place| (0..=u8::MAX).map(move |byte| (place, byte))) {
            let mut bytes = format!("{}\\u12aBc\"", "a".repeat(shift)).into_bytes();
            bytes[shift + place] = byte;
            check(&bytes);
        }
    }
}

#[test]
fn every_code_unit_is_unescaped_or_refused() {
    let all: String = (0..0xd800).chain(0xe000..=0xffff).map(|unit| format!("\\u{unit:04x}")).collect();
    assert!(check(format!("{all}\"").as_bytes()));
    for (shift, unit) in (0..=LANES).cycle().zip(0xd800..0xe000) {
        let half = format!("{}\\u{unit:04X}", "a".repeat(shift));
        assert!(!check(format!("{half}\"").as_bytes()) && !check(format!("{half}\\u0041\"").as_bytes()));
        assert_eq!(check(format!("{half}\\udc00\"").as_bytes()), unit < 0xdc00);
    }
}

#[test]
fn a_fault_is_placed_at_its_escape_or_character() {
    let cases: [(&[u8], _, _); 3] = [
        (b"ab\\u12\"", 2, "a known escape"),
        (b"a\tb\"", 1, "an escape for the control character"),
        (b"a\\\"b \r", 4, "a closing `\"`"),
    ];
    for (bytes, at, expected) in cases {
        assert_eq!(find_end(bytes), Err(Fault { at, expected }));
    }
}
