//! Finding the files of a named set, and fetching those that are missing.

use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use flate2::read::GzDecoder;
use tfcl_core::{Error, Result};

use super::Split;
use crate::download::{self, Md5};
use crate::{Labelled, limits};

pub(super) type Reader<T> = fn(BufReader<File>, &Path) -> Result<T>;

pub(super) fn read<T>(path: &Path, reader: Reader<T>) -> Result<T> {
    reader(BufReader::with_capacity(1 << 16, File::open(path).map_err(Error::io(path))?), path)
}

/// Reads each of `names` with `read_file`, and concatenates them.
pub(super) fn read_joined(names: &[&str], read_file: impl Fn(&str) -> Result<Labelled>) -> Result<Labelled> {
    names[1..].iter().try_fold(read_file(names[0])?, |all, name| all.append(&read_file(name)?))
}

/// A published file.
pub(super) struct Remote<'a> {
    pub site: &'a str,
    pub file: &'a str,
    pub md5: &'a str,
}

impl Remote<'_> {
    /// The file's path in `folder`. One that is already there is taken as it is, so it may be a subset.
    pub fn locate(&self, folder: &Path) -> Result<PathBuf> {
        let path = folder.join(self.file);
        if !path.exists() {
            download::fetch::<Md5>(&format!("{}/{}", self.site, self.file), self.md5, &path)?;
        }
        Ok(path)
    }
}

/// A published `.tar.gz`.
pub(super) struct Archive<'a> {
    pub remote: Remote<'a>,
    /// The folder that it unpacks to.
    pub root: &'a str,
    /// The files of each split.
    pub members: [&'a [&'a str]; 2],
}

impl Archive<'_> {
    /// Reads and joins the files of one split.
    pub fn load(&self, folder: &Path, split: Split, reader: Reader<Labelled>) -> Result<Labelled> {
        read_joined(self.members[split as usize], |member| read(&self.locate(folder, member)?, reader))
    }

    /// Whether one split can be loaded from `folder` without a download.
    pub fn is_present(&self, folder: &Path, split: Split) -> bool {
        let is_unpacked = |member: &&str| self.find_member(folder, member).is_some();
        folder.join(self.remote.file).exists() || self.members[split as usize].iter().all(is_unpacked)
    }

    fn find_member(&self, folder: &Path, member: &str) -> Option<PathBuf> {
        [folder.join(member), folder.join(self.root).join(member)].into_iter().find(|path| path.exists())
    }

    fn locate(&self, folder: &Path, member: &str) -> Result<PathBuf> {
        let find = || self.find_member(folder, member);
        if let Some(path) = find() {
            return Ok(path);
        }
        let archive =
            self.remote.locate(folder).map_err(|why| Error::input(format!("{member} is not there: {why}")))?;
        self.unpack(&archive, folder).map_err(|why| Error::file(&archive, format!("cannot be unpacked: {why}")))?;
        find().ok_or_else(|| Error::file(archive, format!("holds no {member}")))
    }

    /// Writes out the known members, and none unless the whole archive is sound. Files that are there stay.
    fn unpack(&self, archive: &Path, folder: &Path) -> io::Result<()> {
        let staging = tempfile::tempdir_in(folder)?;
        let mut tar = tar::Archive::new(GzDecoder::new(File::open(archive)?));
        for entry in tar.entries()? {
            let entry = entry?;
            let path = entry.path()?.into_owned();
            if let Some(member) = self.members.concat().into_iter().find(|member| path.ends_with(member)) {
                io::copy(&mut entry.take(limits::SET_BYTES), &mut File::create(staging.path().join(member))?)?;
            }
        }
        // Reaching the end verifies the checksum.
        io::copy(&mut tar.into_inner(), &mut io::sink())?;
        for file in fs::read_dir(&staging)? {
            let file = file?;
            if !folder.join(file.file_name()).exists() {
                fs::rename(file.path(), folder.join(file.file_name()))?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
