//! Downloading a file once, with retries, resumption, a progress bar and a checksum.

mod client;
mod hub;
#[cfg(test)]
pub(crate) mod test_server;
#[cfg(test)]
mod tests;

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::Path;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
pub use md5::{Digest, Md5};
pub use sha2::Sha256;
use tfcl_core::{Error, Result};
use ureq::http::StatusCode;

use client::{Client, Failure, get_header};
pub use hub::Hub;

/// The most bytes in one download.
const MAX_BYTES: u64 = 4 << 30;

/// Downloads `url` to `path` unless that exists. `path` appears only once its hash `D`, in hexadecimal, starts with
/// `checksum`.
///
/// An interrupted download continues from `PATH.partial`, and concurrent calls for one `path` download it once. On
/// failure, the error tells the user which file to put where.
pub fn fetch<D: Digest>(url: &str, checksum: &str, path: &Path) -> Result<()> {
    download_file::<D>(&Client::default(), url, checksum, path).map_err(|failure| describe_failure(url, path, &failure))
}

fn describe_failure(url: &str, path: &Path, failure: &Failure) -> Error {
    let advice = format!("Fetch {url} some other way and put it at this path");
    Error::file(path, format!("is missing, and the download failed ({failure}). {advice}"))
}

fn download_file<D: Digest>(client: &Client, url: &str, checksum: &str, path: &Path) -> Result<(), Failure> {
    fs::create_dir_all(path.parent().unwrap_or(Path::new(".")))?;
    // The lock file stays: deleting it would let two processes lock different files of the same name.
    let lock = File::create(path.with_added_extension("lock"))?;
    lock.lock()?;
    if path.exists() {
        return Ok(());
    }
    let partial_path = path.with_added_extension("partial");
    let mut partial = File::options().read(true).append(true).create(true).open(&partial_path)?;
    let result = complete_partial::<D>(client, url, checksum, &mut partial);
    if result.is_ok() {
        partial.sync_all()?;
        fs::rename(&partial_path, path)?;
    } else if partial.metadata()?.len() == 0 {
        fs::remove_file(&partial_path)?;
    }
    result
}

/// Downloads what `partial` lacks, and verifies the whole.
fn complete_partial<D: Digest>(client: &Client, url: &str, checksum: &str, partial: &mut File) -> Result<(), Failure> {
    // Without a checksum, nothing would reveal that the earlier bytes are of another version.
    if checksum.is_empty() {
        partial.set_len(0)?;
    }
    loop {
        let is_resumed = partial.metadata()?.len() > 0;
        client.retry(
            || partial.metadata().map_or(0, |metadata| metadata.len()),
            || append_remainder(client, url, partial),
        )?;
        let hash = hash_file::<D>(partial)?;
        if hash.starts_with(checksum) {
            return Ok(());
        }
        partial.set_len(0)?;
        if !is_resumed {
            return Err(Failure::Permanent(format!("its checksum is {hash}, not {checksum}")));
        }
    }
}

/// Requests the bytes of `url` after those in `partial`, and appends them.
fn append_remainder(client: &Client, url: &str, mut partial: &File) -> Result<(), Failure> {
    let mut offset = partial.metadata()?.len();
    let response = match client.request_from_offset(url, offset) {
        Err(ureq::Error::StatusCode(416)) if offset > 0 => return Ok(()),
        response => response?,
    };
    if response.status() != StatusCode::PARTIAL_CONTENT {
        offset = 0;
        partial.set_len(0)?;
    } else if !get_header(&response, "content-range")
        .is_some_and(|range| range.starts_with(&format!("bytes {offset}-")))
    {
        partial.set_len(0)?;
        return Err(Failure::Transient("the server sent another range than the requested one".into()));
    }
    let body = response.into_body();
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes} {eta}");
    let bar = (body.content_length().map(|length| offset.saturating_add(length)))
        .map_or_else(ProgressBar::no_length, ProgressBar::new)
        .with_style(style.expect("the template is valid"))
        .with_message(url.rsplit('/').next().unwrap_or(url).to_owned())
        .with_position(offset)
        .with_finish(ProgressFinish::AndClear);
    let (mut reader, mut buffer) = (bar.wrap_read(body.into_reader()), vec![0; 1 << 16]);
    while let count @ 1.. = reader.read(&mut buffer).map_err(|error| Failure::Transient(error.to_string()))? {
        offset += count as u64;
        if offset > MAX_BYTES {
            partial.set_len(0)?;
            return Err(Failure::Permanent(format!("it is past the limit of {MAX_BYTES} bytes")));
        }
        partial.write_all(&buffer[..count])?;
    }
    Ok(())
}

fn hash_file<D: Digest>(file: &mut File) -> io::Result<String> {
    let (mut hasher, mut buffer) = (D::new(), vec![0; 1 << 16]);
    file.rewind()?;
    while let count @ 1.. = file.read(&mut buffer)? {
        hasher.update(&buffer[..count]);
    }
    Ok(hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect())
}
