//! `blocklist`, by exact value and by domain.

use std::io::Write;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, UInt64Array};
use fastrand::Rng;
use serde_json::json;

use crate::support::data::{string_rows, strings, table};
use crate::support::{Rocpipe, Scratch};

const BY_DOMAIN: &str = "by = 'domain'";

fn pipeline(keys: &str) -> String {
    format!("input.path = 'in'\noutput.path = 'out'\n[[stage]]\nop = 'blocklist'\nlist = 'list'\n{keys}")
}

fn flagging(scratch: &Scratch, values: ArrayRef, list: impl AsRef<[u8]>, keys: &str) -> Rocpipe {
    scratch.write_parquet("in/a.parquet", &table(vec![("value", values)]));
    scratch.write("list", list);
    scratch.run(&pipeline(&format!("input = 'value'\nflag = 'why'\n{keys}"))).afresh()
}

fn flags(scratch: &Scratch) -> Vec<bool> {
    string_rows(&scratch.read_parquet("out/data/a.parquet"), "why").iter().map(Option::is_some).collect()
}

#[track_caller]
fn assert_listed(list: impl AsRef<[u8]>, keys: &str, listed: &[&str], others: &[&str]) {
    let (scratch, values) = (Scratch::new(), [listed, others].concat());
    flagging(&scratch, strings(values.iter().map(Some)), list, keys).succeeds();
    let found: Vec<&str> =
        values.iter().zip(flags(&scratch)).filter(|(_, flag)| *flag).map(|(text, _)| *text).collect();
    assert_eq!(found, listed);
}

#[test]
fn listed_rows_are_dropped_and_the_input_is_still_written() {
    let scratch = Scratch::new();
    scratch.write("in/a.jsonl", "{\"id\": \"a\"}\n{\"id\": \"b\"}\n{\"id\": null}\n{\"id\": \"\"}\n");
    scratch.write("list", "a\n\nnull\n");
    let report = scratch.run(&pipeline("input = 'id'\nname = 'takedown'")).succeeds().json();
    assert_eq!(report["rows_dropped"], json!({ "takedown": 1 }));
    let kept = string_rows(&scratch.read_parquet("out/data/a.parquet"), "id");
    assert_eq!(kept, [Some("b".to_owned()), None, Some(String::new())]);

    scratch.write("list", "b\n");
    scratch.run(&pipeline("input = 'id'\nname = 'takedown'")).fails(2).says(&["stage.1.list"]);
}

#[test]
fn a_list_is_read_as_people_save_it() {
    let text = "\u{feff}one\r\n\r\n \ttwo words \r\n#tag\n\u{feff}é\rlast";
    let utf16 = |bytes: fn(u16) -> [u8; 2]| Vec::from_iter(text.encode_utf16().flat_map(bytes));
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(text.as_bytes()).unwrap();
    let zstd = zstd::encode_all(&utf16(u16::to_le_bytes)[..], 1).unwrap();
    for list in [text.into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), gzip.finish().unwrap(), zstd] {
        assert_listed(list, "", &["one", "two words", "#tag", "é", "last"], &["", "One", "one ", "two", "tag"]);
    }
}

#[test]
fn an_entry_covers_its_subdomains_however_a_url_is_written() {
    let listed = [
        "https://example.com",
        "HTTP://WWW.Example.COM./a?b#c",
        " example.com/a?u=http://other.org ",
        "//a.b.example.com:8080",
        "example.com:99999",
        "http:/example.com/a",
        "http:\\\\example.com\\a",
        "https:///example.com",
        "https:example.com",
        "http://exam\tple.com",
        "ftp://user:p@ss@example.com\\a",
        "https://ex%61mple.com?a",
        "https://ｅｘａｍｐｌｅ。com/",
        "mailto:someone@example.com",
        "http://xn--bcher-kva.de/",
        "http://www.BÜCHER.de/",
        "http://пример.рф/",
        "http://a.sub.other.org/",
        "http://any.zip/",
        "http://10.1.2.3:80/",
        "http://0xa.1.2.3/",
        "http://[2001:DB8:0::1]:443/",
    ];
    let others = [
        "https://notexample.com",
        "https://example.com.evil.org/",
        "https://example.com@evil.org/",
        "https://evil.org/example.com",
        "evil.org?a@example.com",
        "https://other.org/a.zip",
        "http://10.1.2.30/",
        "http://[2001:db8::2]/",
        "com",
    ];
    let list = "Example.com.\nbücher.de\nxn--e1afmkfd.xn--p1ai\nsub.other.org\nzip\n10.1.2.3\n2001:db8::1";
    assert_listed(list, BY_DOMAIN, &listed, &others);
}

#[test]
fn lists_of_domains_are_read_in_their_usual_forms() {
    let list = "# Title\n127.0.0.1 localhost local\nfe80::1%lo0 localhost\n::1 ip6-loopback\n0.0.0.0 0.0.0.0\n\
                0.0.0.0\ta.org b_b.org # two\n*.c.org\n.d.org\nhttps://e.org/\nf.org:8080 #port\n[::2]";
    let listed = ["a.org", "b_b.org", "x.c.org", "d.org", "http://e.org/a", "f.org", "[::2]"];
    assert_listed(list, BY_DOMAIN, &listed, &["localhost", "printer.local", "0.0.0.0", "127.0.0.1", "two", "org"]);
}

#[test]
fn random_urls_get_the_verdict_of_a_parser_and_a_loop() {
    let mut random = Rng::with_seed(1);
    let mut pick = |choices: &[&'static str]| choices[random.usize(..choices.len())];
    let list = ["a.b", "b.a.ab", "xn--9ca.a"];
    let urls = (0..3000).map(|labels| {
        let host = Vec::from_iter((0..=labels % 4).map(|_| pick(&["a", "B", "ab", "É"]))).join(".");
        let (start, user) = (pick(&["http://", "HTTPS://", "ftp://"]), pick(&["", "a.b@", "a:a.b@"]));
        [start, user, &host, pick(&["", "."]), pick(&["", ":", ":81"]), pick(&["", "/a.b", "?@a.b", "#.a.b"])].concat()
    });
    let urls: Vec<String> = urls.collect();
    let (listed, others): (Vec<&str>, Vec<&str>) = urls.iter().map(String::as_str).partition(|url| {
        let host = format!(".{}", url::Url::parse(url).unwrap().host_str().unwrap().trim_end_matches('.'));
        list.iter().any(|entry| host.ends_with(&format!(".{entry}")))
    });
    assert!(listed.len() > 200 && others.len() > 200);
    assert_listed(list.join("\n"), BY_DOMAIN, &listed, &others);
}

#[test]
fn a_host_of_very_many_labels_is_judged() {
    let labels = "a.".repeat(300_000);
    assert_listed("example.com", BY_DOMAIN, &[&format!("{labels}example.com")], &[&format!("{labels}example.org")]);
}

#[test]
fn values_with_no_host_are_kept_and_counted() {
    let values = strings([Some("not a url"), Some(""), Some("file:///a.org"), None, Some("a.org")]);
    let scratch = Scratch::new();
    assert_eq!(flagging(&scratch, values, "a.org", BY_DOMAIN).succeeds().json()["counters"]["urls_without_host"], 3);
    assert_eq!(flags(&scratch), [false, false, false, false, true]);
}

#[test]
fn whole_numbers_and_partitions_can_be_listed() {
    let scratch = Scratch::new();
    let ids = Arc::new(UInt64Array::from(vec![Some(7), Some(70), Some(u64::MAX), Some(u64::MAX - 1), None]));
    flagging(&scratch, ids, "# ids\n007\n18446744073709551615\n-1\n", "").succeeds();
    assert_eq!(flags(&scratch), [true, false, true, false, false]);

    let scratch = Scratch::new();
    ["a", "b"].iter().for_each(|site| _ = scratch.write(&format!("in/site={site}/0.jsonl"), "{\"n\": 1}"));
    scratch.write("list", "b");
    assert_eq!(scratch.run(&pipeline("input = 'site'")).succeeds().json()["rows_dropped"], json!({ "blocklist": 1 }));
}

#[test]
fn an_entry_that_could_never_match_is_a_mistake_at_its_line() {
    let (scratch, text) = (Scratch::new(), strings([Some("a")]));
    let not_domains =
        ["a.org,ads", "a b", "ads.*.org", "||a.org^", "me@a.org", "192.168.1", "a..org", "\"a.org\"", "."];
    for entry in not_domains {
        let run = flagging(&scratch, text.clone(), format!("a.org\r\n\r\n{entry}\r\n"), BY_DOMAIN);
        run.fails(2).says(&["line 3 of list", &format!("`{entry}` is not a domain")]);
    }
    let run = flagging(&scratch, text.clone(), "https://a.org/page\n10.0.0.0/8\n", BY_DOMAIN);
    run.fails(2).says(&["line 1 of list cannot be used, nor can 1 more", "is more than a domain"]);
    for not_text in [&b"a\n\xe9\n"[..], b"a\n\0b\0"] {
        flagging(&scratch, text.clone(), not_text, "").fails(2).says(&["line 2", "save the list as UTF-8"]);
    }
    flagging(&scratch, text.clone(), b"\x1f\x8b\x08", "").fails(2).says(&["cannot read list"]);
    flagging(&scratch, text, "\n", "").succeeds().says(&["has no entry"]);
}

#[test]
fn an_input_that_does_not_suit_the_list_is_a_mistake() {
    let (scratch, ids) = (Scratch::new(), Arc::new(UInt64Array::from(vec![1])));
    flagging(&scratch, ids.clone(), "1\nid-2\n", "").fails(2).says(&["line 2", "`id-2` is not a whole number"]);
    flagging(&scratch, ids, "a.org", BY_DOMAIN).fails(2).says(&["holds uint64", "takes URLs"]);
    flagging(&scratch, Arc::new(Float64Array::from(vec![1.0])), "1", "").fails(2).says(&["holds float64", "CAST"]);
}

#[test]
fn a_list_that_can_hardly_match_is_pointed_out() {
    let scratch = Scratch::new();
    let run = |value, list: &str, keys| flagging(&scratch, strings([Some(value)]), list, keys);
    let url = "https://example.com/a";
    run(url, "example.com\nexample.org\n", "").succeeds().says(&["seems to hold domains", "set `by`"]);
    run(url, "\"a\",\n\"b\"\n", "").succeeds().says(&["has quotes around its entries"]);
    run("not a URL", "example.com", BY_DOMAIN).succeeds().says(&["found no host in 1 values"]);
    run(url, "version https://git-lfs.github.com/spec/v1\n", "").fails(2).says(&["is a Git LFS pointer"]);
    for (list, keys) in [("example.com", "by = 'exact'"), ("example.com", BY_DOMAIN), (url, "")] {
        assert!(!run(url, list, keys).succeeds().stderr.contains("warning"), "{list}, {keys}");
    }
}
