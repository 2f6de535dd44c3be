use std::fs;
use std::path::Path;

use super::*;
use crate::cancel::Cancel;
use crate::error::Error;

#[test]
fn listing_and_streaming_stop_at_a_cancellation() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("file"), vec![0; 1 << 20]).unwrap();
    let (location, cancel) = (Location::Local(folder.path().into()), Cancel::default());

    let mut blocks = 0;
    let streamed = Entry::of(&location.join("file")).unwrap().open().unwrap().stream(&cancel, |_| {
        blocks += 1;
        cancel.request();
    });
    assert!(matches!(streamed, Err(Error::Cancelled)) && blocks == 1);
    assert!(matches!(location.list(&cancel), Err(Error::Cancelled)));
    assert!(matches!(location.list_names(&cancel), Err(Error::Cancelled)));
    let options = FindOptions { wanted: &|_| true, except: &[], pins: &Default::default(), cancel: &cancel };
    assert!(matches!(find(Path::new(""), &location.to_string(), &options), Err(Error::Cancelled)));
}

#[test]
fn a_replacement_with_the_same_size_and_mtime_is_another_version() {
    let folder = tempfile::tempdir().unwrap();
    let (old, new) = (folder.path().join("old"), folder.path().join("new"));
    for path in [&old, &new] {
        fs::write(path, "same").unwrap();
        fs::File::open(path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    }
    let look_up = || Entry::of(&Location::Local(old.clone())).unwrap();
    let before = look_up();
    assert!(before.is_same_version(&look_up()));
    fs::rename(new, &old).unwrap();
    assert!(before.identity == look_up().identity && !before.is_same_version(&look_up()));
}
