//! Folders that have a table of contents, in a bucket.

use arrow_array::types::Float32Type;

use super::{RemoteJob, Server, count};
use crate::support::data::{lists, table, token_rows};

#[test]
#[ignore = "needs ROCPIPE_TEST_WEED"]
fn tables_of_contents_are_found_without_a_request_for_each_folder() {
    let server = Server::start();
    let remote = RemoteJob::new(&server, "tables", |_| None);
    let put = |name: &str| server.put([(format!("tables/corpus/{name}"), b"{}".to_vec())]);
    for folder in 0..20 {
        remote.add(&format!("day={folder}/a.parquet"), folder..folder + 1);
        put(&format!("day={folder}/metadata/notes.txt"));
        put(&format!("day={folder}/state.json"));
    }
    put(".trash/old/_delta_log/0.json");
    remote.command("check", "").succeeds();
    let log = remote.proxy.take_log();
    assert!(count(&log, &["corpus"]) - count(&log, &["a.parquet"]) <= 3, "{log:#?}");

    remote.run("").succeeds();
    let downstream = |path: &str| {
        RemoteJob::new(&server, "downstream", |_| None).run(&format!("--input s3://bucket/tables/{path}")).finish()
    };
    server.put([("tables/out/data/stray.parquet".to_owned(), b"PAR1".to_vec())]);
    assert_eq!(downstream("out").exited(0).says(&["stray.parquet"]).json()["files_done"], 20);
    assert_eq!(downstream("out/data").exited(0).json()["files_skipped"], 20);
    server.delete("tables/out/_rocpipe/manifest.json");
    downstream("out/data/day=3").exited(1).says(&["no manifest"]);

    remote.add("ice/data/a.parquet", 0..1);
    put("ice/metadata/v1.metadata.json");
    for path in ["corpus", "corpus/ice/data", "corpus/*/data"] {
        downstream(path).exited(2).says(&["tables/corpus/ice holds an Iceberg table"]);
    }
    put("_delta_log/00000000000000000000.json");
    for path in ["corpus", "corpus/day=3", "corpus/day=*"] {
        downstream(path).exited(2).says(&["tables/corpus holds a Delta Lake table"]);
    }
}

#[test]
#[ignore = "needs ROCPIPE_TEST_WEED"]
fn an_output_in_a_bucket_serves_as_references() {
    let server = Server::start();
    let [upstream, search] = ["upstream", "search"].map(|prefix| RemoteJob::new(&server, prefix, |_| None));
    for (remote, name, value) in
        [(&upstream, "a.parquet", 0.0), (&upstream, "b.parquet", 1.0), (&search, "q.parquet", 0.9)]
    {
        let rows = table(vec![("v", lists::<Float32Type>(&[Some(vec![value])]))]);
        remote.job.write_parquet(&format!("corpus/{name}"), &rows);
        remote.upload(name);
    }
    upstream.run("").succeeds();
    let keys = "input = 'v'\noutput = 'best'\nmetric = 'l2'\nreferences = 's3://bucket/upstream/out'";
    search.job.pipeline("", &format!("[[stage]]\nop = 'nearest'\n{keys}"), "");
    search.run("").succeeds();
    assert_eq!(token_rows(&search.download().read_parquet("out/data/q.parquet"), "best"), [Some(vec![1])]);
}
