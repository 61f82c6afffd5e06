//! Writing files so that a crash or a full disk never leaves half of one.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use crate::{Error, Result};

/// Returns the temporary name under which `path` is written, which no other program uses.
pub fn get_partial_path(path: &Path) -> PathBuf {
    path.with_added_extension("tfcl.partial")
}

/// Replaces `path` with `bytes`, or leaves it as it was. Missing parent folders are made.
///
/// The bytes go to [`get_partial_path`] first. That name is fixed, so the next write clears up after a killed one.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    fs::create_dir_all(folder).map_err(Error::io(folder))?;
    let partial = get_partial_path(path);
    let write = || {
        let mut file = File::create(&partial)?;
        file.write_all(bytes)?;
        file.sync_all()?;
        fs::rename(&partial, path)
    };
    if let Err(error) = write() {
        fs::remove_file(&partial).ok();
        return Err(Error::io(path)(error));
    }
    // Makes the rename survive a power cut. Some systems cannot sync a folder, and the file is whole either way.
    File::open(folder).and_then(|folder| folder.sync_all()).ok();
    Ok(())
}
