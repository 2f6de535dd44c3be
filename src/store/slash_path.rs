//! Paths within a bucket, a repository or a listing. They have no slash at either end, and the top folder's is empty.

/// `name` may have several components. Empty ones are dropped.
pub fn join(folder: &str, name: &str) -> String {
    folder.split('/').chain(name.split('/')).filter(|component| !component.is_empty()).collect::<Vec<_>>().join("/")
}

/// The part of `path` that is below `folder`, or `None` if it is not in it.
pub fn below<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    let rest = path.strip_prefix(folder)?;
    if rest.is_empty() || folder.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
}

/// The containing folder and the last component.
pub fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

/// The folders that contain `path`, outermost first, without the top folder.
pub fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(at, _)| &path[..at])
}

/// Whether `path` stays below any folder that it is joined to, such as the cache or an output.
pub fn is_plain(path: &str) -> bool {
    path.split('/').all(|component| !matches!(component, "" | "." | ".."))
}
