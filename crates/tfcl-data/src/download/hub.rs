//! Models on the Hugging Face Hub, and the cache and the environment variables of `huggingface_hub`.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use tfcl_core::{Error, Result};

use super::client::{Client, Failure, get_header};
use super::{Sha256, describe_failure, download_file};

const DEFAULT_ENDPOINT: &str = "https://huggingface.co";
/// How many redirects within the hub, as for a renamed model, are followed to find a file's hash.
const MAX_REDIRECTS: usize = 5;

/// The Hugging Face Hub as the environment configures it.
pub struct Hub {
    endpoint: String,
    cache_directory: PathBuf,
    is_offline: bool,
    pub(super) client: Client,
}

impl Hub {
    /// Reads `HF_ENDPOINT`, `HF_HOME`, `HF_HUB_CACHE`, `HF_HUB_OFFLINE`, `HF_TOKEN` and `HF_TOKEN_PATH`.
    pub fn from_env() -> Self {
        Self::from_variables(|name| std::env::var_os(name))
    }

    pub(super) fn from_variables(get_variable: impl Fn(&str) -> Option<OsString>) -> Self {
        let get_text = |name| get_variable(name)?.into_string().ok().filter(|value| !value.is_empty());
        let home = dirs::home_dir().unwrap_or_default();
        let get_path = |name| {
            let path = PathBuf::from(get_variable(name).filter(|value| !value.is_empty())?);
            Some(path.strip_prefix("~").map_or(path.clone(), |rest| home.join(rest)))
        };
        let user_cache = get_path("XDG_CACHE_HOME").unwrap_or(home.join(".cache"));
        let hub_home = get_path("HF_HOME").unwrap_or(user_cache.join("huggingface"));
        let read_saved_token = || fs::read_to_string(get_path("HF_TOKEN_PATH").unwrap_or(hub_home.join("token"))).ok();
        let token = get_text("HF_TOKEN").or_else(read_saved_token).map(|token| token.trim().to_owned());
        let is_true = |value: String| ["1", "ON", "YES", "TRUE"].contains(&value.to_uppercase().as_str());
        Self {
            endpoint: get_text("HF_ENDPOINT").as_deref().unwrap_or(DEFAULT_ENDPOINT).trim_end_matches('/').into(),
            cache_directory: get_path("HF_HUB_CACHE").unwrap_or(hub_home.join("hub")),
            is_offline: get_text("HF_HUB_OFFLINE").is_some_and(is_true),
            client: Client { token: token.filter(|token| !token.is_empty()), ..Client::default() },
        }
    }

    /// Returns a directory that holds `files` of `model`, a name of the form `owner/name`.
    ///
    /// That is `download_directory` if it has them, else the model's snapshot in the cache of `huggingface_hub` if that
    /// has them, and else `download_directory` after downloading them.
    pub fn locate_model(&self, model: &str, files: &[&str], download_directory: &Path) -> Result<PathBuf> {
        let mut candidates = [download_directory.to_owned()].into_iter().chain(self.find_snapshot(model));
        if let Some(directory) = candidates.find(|directory| files.iter().all(|file| directory.join(file).exists())) {
            return Ok(directory);
        }
        for file in files.iter().filter(|file| !download_directory.join(file).exists()) {
            let (url, path) = (format!("{}/{model}/resolve/main/{file}", self.endpoint), download_directory.join(file));
            if self.is_offline {
                let cache = self.cache_directory.display();
                return Err(Error::file(
                    path,
                    format!("is missing, also from {cache}, and HF_HUB_OFFLINE forbids downloading {url}"),
                ));
            }
            (self.client.retry(|| 0, || self.request_checksum(&url)))
                .and_then(|checksum| download_file::<Sha256>(&self.client, &url, &checksum, &path))
                .map_err(|failure| describe_failure(&url, &path, &failure))?;
        }
        Ok(download_directory.into())
    }

    /// Returns the cached snapshot of the main branch of `model`.
    fn find_snapshot(&self, model: &str) -> Option<PathBuf> {
        let repository = self.cache_directory.join(format!("models--{}", model.replace('/', "--")));
        let commit = fs::read_to_string(repository.join("refs/main")).ok()?;
        Some(repository.join("snapshots").join(commit.trim()))
    }

    /// Returns the SHA-256 that the hub states for `url`. It is empty for a small file, which has only a Git hash.
    fn request_checksum(&self, url: &str) -> Result<String, Failure> {
        let mut url = url.to_owned();
        for _ in 0..MAX_REDIRECTS {
            let response = self.client.request_headers(&url).map_err(|error| match error {
                ureq::Error::StatusCode(401 | 403) => {
                    Failure::Permanent(format!("{error}; a private or gated model needs a valid HF_TOKEN"))
                }
                _ => error.into(),
            })?;
            let linked_etag = get_header(&response, "x-linked-etag");
            match get_header(&response, "location").filter(|location| location.starts_with('/')) {
                Some(location) if linked_etag.is_none() => {
                    url = url.splitn(4, '/').take(3).collect::<Vec<_>>().join("/") + location;
                }
                _ => {
                    let etag = linked_etag.or(get_header(&response, "etag")).unwrap_or_default();
                    let hash = etag.trim_start_matches("W/").trim_matches('"').to_ascii_lowercase();
                    let is_sha256 = hash.len() == 64 && hash.bytes().all(|byte| byte.is_ascii_hexdigit());
                    return Ok(if is_sha256 { hash } else { String::new() });
                }
            }
        }
        Err(Failure::Permanent(format!("it redirects more than {MAX_REDIRECTS} times")))
    }
}
