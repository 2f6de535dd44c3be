//! Listings that hold any key.
//!
//! S3 allows keys such as `a//b` and `a/./b`. `object_store` cannot name them, and fails the whole page that has one.
//! So [`KeyEscaping`] percent-encodes every key of a listing before the library parses it, and [`page`] decodes them.

use std::io;

use async_trait::async_trait;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::{ClientOptions, ObjectMeta};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::client::{Bucket, retrying};

/// An object with its exact key.
pub type ListedObject = (String, ObjectMeta);

/// Every object whose key starts with `prefix`.
pub async fn all(bucket: &Bucket, prefix: &str) -> io::Result<Vec<ListedObject>> {
    let (mut objects, mut page_token) = (Vec::new(), None);
    loop {
        let (more, next) = page(bucket, prefix, PaginatedListOptions { page_token, ..Default::default() }).await?;
        objects.extend(more);
        page_token = next.filter(|token| !token.is_empty());
        if page_token.is_none() {
            return Ok(objects);
        }
    }
}

/// Whether the object exists. One key is enough to tell, because a key sorts before all others that start with it.
pub async fn has(bucket: &Bucket, key: &str) -> io::Result<bool> {
    let (first, _) = page(bucket, key, PaginatedListOptions { max_keys: Some(1), ..Default::default() }).await?;
    Ok(first.iter().any(|(listed, _)| listed == key))
}

/// One page, and the token of the next.
async fn page(
    bucket: &Bucket,
    prefix: &str,
    options: PaginatedListOptions,
) -> io::Result<(Vec<ListedObject>, Option<String>)> {
    let prefix = Some(prefix).filter(|prefix| !prefix.is_empty());
    let page = retrying(|| bucket.list_paginated(prefix, options.clone())).await?;
    let with_key =
        |object: ObjectMeta| (percent_decode_str(object.location.as_ref()).decode_utf8_lossy().into_owned(), object);
    Ok((page.result.objects.into_iter().map(with_key).collect(), page.page_token))
}

/// The library's own HTTP client, except that it escapes the keys in listings.
#[derive(Debug)]
pub struct KeyEscaping;

impl HttpConnector for KeyEscaping {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(KeyEscapingClient(ReqwestConnector::default().connect(options)?)))
    }
}

#[derive(Debug)]
struct KeyEscapingClient(HttpClient);

#[async_trait]
impl HttpService for KeyEscapingClient {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let is_listing = request.uri().query().is_some_and(|query| query.split('&').any(|pair| pair == "list-type=2"));
        let response = self.0.execute(request).await?;
        if !is_listing || !response.status().is_success() {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let escaped = escape_keys(&String::from_utf8_lossy(&body.bytes().await?));
        let escaped = escaped.map_err(|error| HttpError::new(HttpErrorKind::Decode, error))?;
        Ok(HttpResponse::from_parts(head, escaped.into()))
    }
}

fn escape_keys(mut listing: &str) -> Result<String, quick_xml::DeError> {
    let mut escaped = String::with_capacity(listing.len());
    while let Some((before, rest)) = listing.split_once("<Key>")
        && let Some((text, after)) = rest.split_once("</Key>")
    {
        let key: String = quick_xml::de::from_str(&format!("<Key>{text}</Key>"))?;
        escaped.extend([before, "<Key>"]);
        escaped.extend(utf8_percent_encode(&key, NON_ALPHANUMERIC));
        escaped.push_str("</Key>");
        listing = after;
    }
    Ok(escaped + listing)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_keys_are_escaped_and_their_entities_are_decoded_first() {
        let listing = "<KeyCount>2</KeyCount><Key>a//b&amp;%</Key><Size>1</Size><Key>./&#x1;é</Key><ETag>x/y</ETag>";
        assert_eq!(
            escape_keys(listing).unwrap(),
            "<KeyCount>2</KeyCount><Key>a%2F%2Fb%26%25</Key><Size>1</Size><Key>%2E%2F%01%C3%A9</Key><ETag>x/y</ETag>"
        );
    }
}
