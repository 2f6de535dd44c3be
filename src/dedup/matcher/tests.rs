use std::collections::HashMap;

use super::*;
use crate::cancel::Cancel;

const FIRST_ROW: u64 = 20_000_000_000;

/// Each key gets the next row.
fn links(keys: &[Vec<u8>], expected_keys: u64, bytes: usize, cancel: Cancel) -> Result<Vec<Link>> {
    let folder = tempfile::tempdir().unwrap();
    let workspace = Workspace { bytes, spill_dir: folder.path().into(), cancel };
    let mut matcher = Matcher::new(keys[0].len() / 4, expected_keys, &workspace);
    for (first_row, part) in (FIRST_ROW..).step_by(1000).zip(keys.chunks(1000)) {
        let entries = part.iter().zip(0u32..).flat_map(|(key, row)| [key, &row.to_le_bytes()[..]].concat());
        matcher.add(first_row, &entries.collect::<Vec<_>>())?;
    }
    let mut links = Vec::new();
    matcher.finish(|block| {
        links.extend_from_slice(block);
        Ok(())
    })?;
    links.sort_by_key(|link| link.row);
    Ok(links)
}

/// One key fills a third of the rows. Another differs from it in the last byte alone.
fn keys(key_len: usize) -> Vec<Vec<u8>> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut pool: Vec<Vec<u8>> = (0..4000).map(|_| (0..4 * key_len).map(|_| random.u8(..)).collect()).collect();
    pool.iter_mut().for_each(|key| key[3] = 0);
    pool[..2].fill(vec![0; 4 * key_len]);
    pool[1][4 * key_len - 1] = 1;
    (0..9000).map(|row| pool[if row % 3 == 0 { row / 8000 } else { random.usize(..pool.len()) }].clone()).collect()
}

#[test]
fn each_repeat_links_to_the_first_row_at_any_memory() {
    for keys in [keys(3), keys(4)] {
        let mut first_rows = HashMap::new();
        let all =
            keys.iter().zip(FIRST_ROW..).map(|(key, row)| Link { row, other: *first_rows.entry(key).or_insert(row) });
        let expected: Vec<_> = all.filter(|link| link.row != link.other).collect();
        for (bytes, hint) in [(4 << 10, 9000), (30 << 10, 0), (200 << 10, u64::MAX), (1 << 34, 0), (1 << 34, u64::MAX)]
        {
            assert!(links(&keys, hint, bytes, Cancel::default()).unwrap() == expected, "{bytes} bytes, hint {hint}");
        }
    }
}

#[test]
fn a_row_is_not_linked_to_itself_and_part_of_an_entry_is_an_error() {
    let workspace = Workspace { bytes: 1 << 20, spill_dir: "unused".into(), cancel: Cancel::default() };
    let mut matcher = Matcher::new(3, 2, &workspace);
    assert!(matches!(matcher.add(0, &[1; 20]), Err(Error::Internal(_))));
    matcher.add(0, &[1; 32]).unwrap();
    matcher.finish(|links| panic!("{links:?}")).unwrap();
}

#[test]
fn it_stops_when_cancelled() {
    // `add` checks nine times.
    for checks in [3, 30] {
        assert!(matches!(links(&keys(3), 0, 1 << 30, Cancel::after_checks(checks)), Err(Error::Cancelled)));
    }
}
