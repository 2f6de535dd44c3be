//! Buckets that differ from the plain case: narrow policies, missing features and odd keys.

use super::RemoteJob;
use super::proxy::Fault;
use super::server::Server;

#[test]
#[ignore = "needs ROCPIPE_TEST_WEED"]
fn a_policy_that_grants_only_two_prefixes_is_enough() {
    let server = Server::start();
    let remote = RemoteJob::new(&server, "scoped", |request| {
        let request = request.replace("%2F", "/");
        let is_granted = ["scoped/corpus/", "scoped/out/"].iter().any(|prefix| request.contains(prefix));
        // AWS tells that an object is absent only to those who may list the whole bucket.
        let hide_absence = Fault::Replace("HTTP/1.1 404", "HTTP/1.1 403");
        let is_read = request.starts_with("GET") || request.starts_with("HEAD");
        let is_denied = !is_granted || request.contains("/bucket/scoped/corpus/.secret");
        if is_denied { Some(Fault::Status(403)) } else { is_read.then_some(hide_absence) }
    });
    remote.add("a.parquet", 0..10);
    remote.add(".secret.parquet", 10..20);
    remote.run("").succeeds();
    remote.run("--input s3://bucket/scoped/corpus/*.parquet").succeeds();
    remote.command("verify", "").succeeds();
    remote.download().assert_complete(0..10);

    remote.run("--input s3://bucket/scoped/corpus/absent").fails(2).says(&["no such file"]);
    remote.run("--input s3://bucket/scoped/corpus/.secret.parquet").fails(1).says(&["403"]);
    remote.run("--input s3://bucket/scoped/other").fails(1).says(&["403"]);
}

#[test]
#[ignore = "needs ROCPIPE_TEST_WEED"]
fn a_server_needs_no_bulk_delete() {
    let server = Server::start();
    let remote = RemoteJob::new(&server, "single", |request| request.contains("?delete").then_some(Fault::Status(405)));
    remote.add("a.parquet", 0..10);
    remote.add("b.parquet", 10..20);
    remote.run("").succeeds();
    server.delete("single/corpus/b.parquet");
    remote.run("--prune").succeeds();
    remote.download().assert_complete(0..10);
}

#[test]
#[ignore = "needs ROCPIPE_TEST_WEED"]
fn an_odd_key_fails_no_listing_and_is_reported_if_it_is_an_input() {
    let server = Server::start();
    // SeaweedFS cannot store such keys, so the proxy puts them in its listings.
    for (prefix, odd) in [("empty", "//logs/"), ("dots", "/../ab/"), ("control", "/&#x1;/")] {
        let remote = RemoteJob::new(&server, prefix, move |_| Some(Fault::Replace("/plain/", odd)));
        remote.add("a.parquet", 0..10);
        server.put([(format!("{prefix}/corpus/plain/notes.txt"), vec![0])]);
        remote.run("").succeeds();
        remote.download().assert_complete(0..10);
    }
    let remote = RemoteJob::new(&server, "wanted", |_| Some(Fault::Replace("/plain/", "//more/")));
    remote.add("a.parquet", 0..10);
    remote.add("plain/b.parquet", 10..20);
    remote.run("").fails(1).says(&["corpus//more/b.parquet", "rename it"]);
}
