use super::*;
use crate::error::Error;

fn workspace(bytes: usize, folder: &tempfile::TempDir) -> Workspace {
    Workspace { bytes, spill_dir: folder.path().join("spill"), cancel: Cancel::default() }
}

fn assert_holds(buckets: &Buckets, bucket: usize, entries: &[Vec<u8>]) {
    let mut rest = entries.iter();
    let read = buckets.read(bucket, |mut block| {
        assert!(!block.is_empty());
        while !block.is_empty() {
            block = block.strip_prefix(&rest.next().unwrap()[..]).expect("a block holds whole entries, in order");
        }
        Ok(())
    });
    read.unwrap();
    assert!(rest.all(Vec::is_empty));
    assert_eq!(buckets.bytes(bucket), entries.concat().len() as u64);
}

#[test]
fn entries_come_back_whole_and_in_order_within_the_memory() {
    let folder = tempfile::tempdir().unwrap();
    for bytes in [2 << 10, 20 << 10, 200 << 10, 1 << 30] {
        let mut random = fastrand::Rng::with_seed(bytes as u64);
        let mut buckets = Buckets::new(5, &workspace(bytes, &folder));
        let mut expected = vec![Vec::new(); 5];
        for step in 1..=6000 {
            let bucket = random.usize(..5);
            let mut entry = vec![0; if step % 50 == 0 { random.usize(..20_000) } else { random.usize(..60) }];
            random.fill(&mut entry);
            buckets.push(bucket, &entry).unwrap();
            expected[bucket].push(entry);
            if step % 500 == 0 {
                let blocks = buckets.lists.iter().flat_map(|list| list.in_memory.iter().chain([&list.open]));
                assert!(blocks.map(Vec::capacity).sum::<usize>() <= bytes);
                (0..5).for_each(|bucket| assert_holds(&buckets, bucket, &expected[bucket]));
                drop(buckets.take(bucket));
                expected[bucket].clear();
            }
        }
        assert_eq!(buckets.storage.file.lock().is_some(), bytes < 1 << 30);
    }
}

#[test]
fn the_memory_and_disk_of_a_dropped_bucket_are_reused() {
    let folder = tempfile::tempdir().unwrap();
    let mut buckets = Buckets::new(3, &workspace(8 << 10, &folder));
    let sizes = [0, 1, 2].map(|bucket| {
        (0..2000).for_each(|_| buckets.push(bucket, &[7; 16]).unwrap());
        let in_memory = buckets.take(bucket).list.in_memory.len();
        (in_memory, buckets.storage.file.lock().as_ref().unwrap().bytes())
    });
    assert!(sizes[0].0 > 0);
    assert_eq!(sizes, [sizes[0]; 3]);
}

#[test]
fn the_folder_is_needed_only_when_memory_runs_out() {
    let folder = tempfile::tempdir().unwrap();
    let workspace = workspace(8 << 10, &folder);
    std::fs::write(&workspace.spill_dir, "not a folder").unwrap();
    let mut buckets = Buckets::new(1, &workspace);
    (0..100).try_for_each(|_| buckets.push(0, &[7; 16])).unwrap();
    let error = (0..1000).try_for_each(|_| buckets.push(0, &[7; 16])).unwrap_err();
    assert!(matches!(error, Error::Io { action: "use a temporary file in", path, .. } if path.ends_with("spill")));
}
