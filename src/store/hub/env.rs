//! The environment variables of `huggingface_hub`. One that is empty counts as unset.

use std::path::PathBuf;

pub fn is_offline() -> bool {
    let value = variable("HF_HUB_OFFLINE").or_else(|| variable("TRANSFORMERS_OFFLINE"));
    value.is_some_and(|value| ["1", "on", "yes", "true"].contains(&value.to_lowercase().as_str()))
}

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub fn path_variable(name: &str) -> Option<PathBuf> {
    let value = variable(name)?;
    Some(match (value.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => value.into(),
    })
}

/// The folder that holds the cache and the saved token.
pub fn home() -> PathBuf {
    let caches =
        || path_variable("XDG_CACHE_HOME").unwrap_or_else(|| std::env::home_dir().unwrap_or_default().join(".cache"));
    path_variable("HF_HOME").unwrap_or_else(|| caches().join("huggingface"))
}

/// The access token: that of a variable, or else the one that `hf auth login` saved.
pub fn token() -> Option<String> {
    let saved = || std::fs::read_to_string(path_variable("HF_TOKEN_PATH").unwrap_or_else(|| home().join("token"))).ok();
    let token = variable("HF_TOKEN").or_else(|| variable("HUGGING_FACE_HUB_TOKEN")).or_else(saved)?;
    Some(token.trim().to_owned()).filter(|token| !token.is_empty())
}
