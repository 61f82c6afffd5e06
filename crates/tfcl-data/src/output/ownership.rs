//! Replacing only the files that tfcl wrote.
//!
//! A hidden ledger beside the outputs has one line for each file written: a hash of its name, and one of its contents.
//! So a file stops counting as tfcl's once it is edited or overwritten, whatever its format, and a directory can be
//! moved or shared between machines.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use tfcl_core::files::write_atomically;
use tfcl_core::{Error, Result, State};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use crate::identity::hash_reader;

const LEDGER: &str = ".tfcl-outputs";

/// Which existing file an output may replace.
#[derive(Clone, Copy, Debug)]
pub enum Overwrite {
    /// None.
    Never,
    /// One that tfcl wrote under this name, and that is unchanged since.
    Own,
    /// The same or, if the ledger has no entry for this name, one whose text passes this test. It is for files that
    /// belong to a run or a sweep, which must stay usable without a ledger.
    OwnOrMatching(fn(&str) -> bool),
    /// Any, except the stored state of a run.
    Always,
}

impl Overwrite {
    /// Returns [`Overwrite::Always`] if `force` is set, and else `self`.
    #[must_use]
    pub fn or_forced(self, force: bool) -> Self {
        if force { Self::Always } else { self }
    }
}

/// A path that may be written. Claim it before the work that fills it, to fail early.
#[derive(Clone, Debug)]
pub struct OutputFile {
    path: PathBuf,
    overwrite: Overwrite,
}

impl OutputFile {
    /// Fails with [`Error::File`] if `path` holds something that `overwrite` does not allow to be replaced.
    pub fn claim(path: impl Into<PathBuf>, overwrite: Overwrite) -> Result<Self> {
        let file = Self { path: path.into(), overwrite };
        file.check_replaceable().map(|()| file)
    }

    /// Returns its path.
    pub fn get_path(&self) -> &Path {
        &self.path
    }

    /// Replaces the file with `bytes`, atomically.
    pub fn write_bytes(&self, bytes: &[u8]) -> Result<()> {
        self.check_replaceable()?;
        // The entry comes first, so that a kill in between cannot leave a file of tfcl's that is not listed.
        self.add_entry(xxh3_128(bytes));
        write_atomically(&self.path, bytes)
    }

    /// Calls `write`, which must replace the file at the given path.
    pub fn write_with(&self, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        self.check_replaceable()?;
        write(&self.path)?;
        if !matches!(self.overwrite, Overwrite::Never) {
            self.add_entry(self.hash_contents()?);
        }
        Ok(())
    }

    fn check_replaceable(&self) -> Result<()> {
        let metadata = match fs::symlink_metadata(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            metadata => metadata.map_err(Error::io(&self.path))?,
        };
        let problem = match self.overwrite {
            _ if metadata.is_dir() => "is a directory, not a file",
            _ if is_run_state(&self.path) => "is part of a run, which is never overwritten",
            Overwrite::Always => return Ok(()),
            Overwrite::Never => "already exists, and is never overwritten without `--force`",
            _ if metadata.is_file() && self.is_own()? => return Ok(()),
            _ => "already exists, and tfcl did not write its contents; pass `--force` to overwrite it",
        };
        Err(Error::file(&self.path, problem))
    }

    fn is_own(&self) -> Result<bool> {
        let entries = self.read_entries();
        Ok(match self.overwrite {
            Overwrite::OwnOrMatching(matches) if entries.is_empty() => {
                fs::read_to_string(&self.path).is_ok_and(|text| matches(&text))
            }
            _ => !entries.is_empty() && entries.contains(&self.hash_contents()?),
        })
    }

    fn hash_contents(&self) -> Result<u128> {
        File::open(&self.path).and_then(hash_reader).map_err(Error::io(&self.path))
    }

    fn format_name_hash(&self) -> String {
        format!("{:016x} ", xxh3_64(self.path.file_name().unwrap_or_default().as_encoded_bytes()))
    }

    /// Returns the hashes of all contents that were written under this name.
    fn read_entries(&self) -> Vec<u128> {
        let (ledger, prefix) =
            (fs::read(self.path.with_file_name(LEDGER)).unwrap_or_default(), self.format_name_hash());
        let parse = |line: &str| u128::from_str_radix(line.strip_prefix(&prefix)?, 16).ok();
        String::from_utf8_lossy(&ledger).lines().filter_map(parse).collect()
    }

    /// Appending needs no lock between processes. If it fails, the file is only protected from tfcl too.
    fn add_entry(&self, content_hash: u128) {
        let append = || {
            let ledger = self.path.with_file_name(LEDGER);
            ledger.parent().map_or(Ok(()), fs::create_dir_all)?;
            let line = format!("{}{content_hash:032x}\n", self.format_name_hash());
            File::options().create(true).append(true).open(ledger)?.write_all(line.as_bytes())
        };
        if !self.read_entries().contains(&content_hash) {
            append().ok();
        }
    }
}

/// Whether `path` is a checkpoint, or a file that one refers to.
fn is_run_state(path: &Path) -> bool {
    path.is_file() && State::read_kind(path).is_some_and(|kind| ["checkpoint", "expert", "probes"].contains(&&*kind))
}
