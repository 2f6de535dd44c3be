//! Hosts in URLs, and domains in a list. Both come out in one form: lowercase ASCII with no dot at the end.
//!
//! The `url` crate reads a host as browsers do, with its international names, escapes and forms of IP address. The
//! rest of a URL is only skipped, so that a missing scheme or a wrong port cannot hide its host.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use url::Host;

/// The length of the longest name in the DNS.
const MAX_DOMAIN_BYTES: usize = 253;

/// A hosts file gives the machine these names, and those that start with `ip6-`. They are not meant as entries.
const OWN_NAMES: [&str; 4] = ["localhost", "localhost.localdomain", "local", "broadcasthost"];

/// After these, browsers take any number of slashes and backslashes for the usual two.
const WEB_SCHEMES: [&str; 5] = ["http", "https", "ftp", "ws", "wss"];

/// `None` if `url` has no valid host.
pub fn host_of(url: &str) -> Option<String> {
    let url = url.trim().replace(['\t', '\n', '\r'], "");
    let (authority, _) = split_url(&url);
    normalized(authority.rsplit('@').next()?)
}

/// `host` and each domain that it is under, as far as they are short enough to be entries. The parts of an IP address
/// are among them, but no entry looks like one.
pub fn with_parents(host: &str) -> impl Iterator<Item = &str> {
    let parents = host.rmatch_indices('.').map(|(dot, _)| &host[dot + 1..]);
    parents.chain([host]).take_while(|domain| domain.len() <= MAX_DOMAIN_BYTES)
}

/// The names in a line of a list. That is the whole line, unless it is from a hosts file: an address, and then names.
pub fn names_in(line: &str) -> impl Iterator<Item = &str> {
    // An address may have a zone, as in `fe80::1%lo0`.
    let is_address = |text: &str| text.split('%').next().is_some_and(|address| address.parse::<IpAddr>().is_ok());
    let hosts = line.split_once(char::is_whitespace).filter(|(first, _)| is_address(first)).map(|(_, names)| names);
    let is_blocked = move |name: &&str| !(OWN_NAMES.contains(name) || name.starts_with("ip6-") || is_address(name));
    hosts.into_iter().flat_map(str::split_whitespace).filter(is_blocked).chain(hosts.is_none().then_some(line))
}

/// The domain or IP address that an entry stands for. The error is printed after the quoted entry.
pub fn parse_entry(entry: &str) -> Result<String, &'static str> {
    const NOT_A_DOMAIN: &str = "is not a domain or an IP address; correct it, or put `#` before it";
    let (authority, rest) = split_url(entry);
    let name = authority.strip_prefix("*.").or(authority.strip_prefix('.')).unwrap_or(authority);
    let host = normalized(name).filter(|host| host.len() <= MAX_DOMAIN_BYTES).ok_or(NOT_A_DOMAIN)?;
    let is_label = |label: &str| {
        !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'))
    };
    // Browsers read `192.168.1` as 192.168.0.1, which is not what a list means by it.
    let is_odd_address = host.parse::<Ipv4Addr>().is_ok() && without_port(name) != host;
    if is_odd_address || !(host.starts_with('[') || host.split('.').all(is_label)) {
        return Err(NOT_A_DOMAIN);
    }
    if !matches!(rest, "" | "/") {
        return Err("is more than a domain; write only the domain to block all of it, or put whole URLs in a list \
                    that has no `by`");
    }
    Ok(host)
}

/// Whether text has the form of a host name, such as `example.com`.
pub fn looks_like_one(text: &str) -> bool {
    let is_label = |label: &str| label.chars().all(|c| c.is_alphanumeric() || matches!(c, '-' | '.'));
    text.rsplit_once('.')
        .is_some_and(|(name, top)| is_label(name) && top.len() >= 2 && top.chars().all(char::is_alphabetic))
}

/// Splits a URL into its authority, which is `user@host:port`, and what follows that. The scheme may be missing.
fn split_url(url: &str) -> (&str, &str) {
    let is_scheme = |text: &str| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte));
    let is_web = |scheme: &str| WEB_SCHEMES.iter().any(|web| scheme.eq_ignore_ascii_case(web));
    let after_scheme = match url.split_once(':') {
        Some((scheme, rest)) if is_web(scheme) => rest.trim_start_matches(['/', '\\']),
        Some((scheme, rest)) if is_scheme(scheme) && rest.starts_with("//") => &rest[2..],
        _ => url.strip_prefix("//").unwrap_or(url),
    };
    after_scheme.split_at(after_scheme.find(['/', '\\', '?', '#']).unwrap_or(after_scheme.len()))
}

fn normalized(host_and_port: &str) -> Option<String> {
    let bare_address = host_and_port.parse::<Ipv6Addr>().map(Host::Ipv6);
    Some(match bare_address.or_else(|_| Host::parse(without_port(host_and_port))).ok()? {
        Host::Domain(domain) => domain.trim_end_matches('.').to_owned(),
        address => address.to_string(),
    })
}

fn without_port(host_and_port: &str) -> &str {
    let split = host_and_port.rsplit_once(':').filter(|(_, port)| port.bytes().all(|byte| byte.is_ascii_digit()));
    split.map_or(host_and_port, |(host, _)| host)
}
