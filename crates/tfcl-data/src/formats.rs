//! Readers for the official files of the named data sets.
//!
//! Each takes the file's content, and its path for messages. Memory grows only with the bytes that are really there,
//! up to [`limits::SET_BYTES`](crate::limits::SET_BYTES), whatever a header claims.

pub mod cifar;
pub mod idx;
mod mat;
pub mod svhn;

use std::io::{self, Read};
use std::path::Path;

use tfcl_core::Error;

use crate::limits::SET_BYTES;

/// Reads exactly `count` bytes.
fn read_bytes(reader: &mut impl Read, count: u64) -> io::Result<Vec<u8>> {
    if count > SET_BYTES {
        return Err(io::Error::other(format!("it claims {count} bytes, past the limit of {SET_BYTES}")));
    }
    let mut bytes = Vec::new();
    reader.take(count).read_to_end(&mut bytes)?;
    if (bytes.len() as u64) < count {
        return Err(io::Error::other(format!("it is truncated: {} of {count} bytes are there", bytes.len())));
    }
    Ok(bytes)
}

fn read_word(reader: &mut impl Read) -> io::Result<[u8; 4]> {
    let mut word = [0; 4];
    reader.read_exact(&mut word).map(|()| word)
}

/// Refuses further bytes. Reaching the end is also what makes a decompressor verify its checksum.
fn expect_end(reader: &mut impl Read) -> io::Result<()> {
    match reader.read(&mut [0])? {
        0 => Ok(()),
        _ => Err(io::Error::other("it holds more data than its header says")),
    }
}

/// For `map_err`: says that `path` is no sound file of `format`, and why.
fn damaged<E: std::fmt::Display>(path: &Path, format: &str) -> impl Fn(E) -> Error {
    move |why| Error::file(path, format!("not a sound {format} file: {why}"))
}
