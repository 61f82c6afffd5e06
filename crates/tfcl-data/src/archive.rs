//! The members of zip and tar archives.

pub(crate) mod zip;

use std::ffi::OsString;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use flate2::read::MultiGzDecoder;

use crate::folder::{has_extension, is_candidate};
use crate::storage::{ReadError, ReadResult, Region, Spool};
use zip::Zip;

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
/// The signatures of xz, bzip2 and Zstandard.
const UNSUPPORTED_MAGICS: [&[u8]; 3] = [b"\xfd7zXZ\0", b"BZh", b"\x28\xb5\x2f\xfd"];

/// Where the bytes of one member are.
#[derive(Clone)]
pub(crate) enum Member {
    Region(Region),
    Zip(Arc<Zip>, usize),
}

impl Member {
    /// Returns the uncompressed bytes.
    pub fn open(&self) -> ReadResult<Region> {
        match self {
            Self::Region(region) => Ok(region.clone()),
            Self::Zip(zip, index) => zip.load_member(*index),
        }
    }

    /// Decompresses the member into `spool`, so that opening it repeatedly costs nothing.
    pub fn extract(&mut self, spool: &mut Spool) -> ReadResult<()> {
        if let Self::Zip(zip, index) = self {
            *self = Self::Region(zip.extract_member(*index, spool)?);
        }
        Ok(())
    }
}

/// Whether `path` has the name of a zip or tar archive.
pub(crate) fn is_archive(path: &Path) -> bool {
    has_extension(path, &["zip", "tar", "tgz"]) || has_extension(&path.with_extension(""), &["tar"])
}

/// Lists the files of an archive that may matter to a source. Its format is detected from its content.
pub(crate) fn list_members(file: Region) -> ReadResult<Vec<(PathBuf, Member)>> {
    let magic = file.read_range(0, 6)?;
    if UNSUPPORTED_MAGICS.iter().any(|unsupported| magic.starts_with(unsupported)) {
        let problem = "is compressed with xz, bzip2 or Zstandard, and only gzip is read. Unpack it with `tar -xf`";
        return Err(ReadError::Unsupported(problem.into()));
    }
    if matches!(magic[..], [b'P', b'K', 3 | 5, ..]) {
        let zip = Arc::new(Zip::open(file)?);
        let names = zip.list_paths()?.into_iter().filter(|(_, name)| is_candidate(name));
        return Ok(names.map(|(index, name)| (name, Member::Zip(zip.clone(), index))).collect());
    }
    let members = if magic.starts_with(GZIP_MAGIC) { list_gzipped_tar(file) } else { list_plain_tar(&file) };
    members.map_err(|error| match error.into() {
        ReadError::Damaged(reason) => {
            ReadError::damaged(format!("is not a complete zip or tar archive: {}", reason.escape_debug()))
        }
        error => error,
    })
}

fn list_plain_tar(file: &Region) -> io::Result<Vec<(PathBuf, Member)>> {
    collect_tar_members(tar::Archive::new(file.clone()).entries_with_seek()?, |entry| {
        let region = file.slice(entry.raw_file_position(), entry.size());
        if region.len() == entry.size() { Ok(region) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    })
}

/// A gzip stream has no random access, so its members are decompressed to a temporary file.
fn list_gzipped_tar(file: Region) -> io::Result<Vec<(PathBuf, Member)>> {
    let (mut archive, mut spool) = (tar::Archive::new(BufReader::new(MultiGzDecoder::new(file))), Spool::default());
    let members = collect_tar_members(archive.entries()?, |entry| spool.append(entry))?;
    // Reaching the end verifies the checksum.
    io::copy(&mut archive.into_inner(), &mut io::sink())?;
    Ok(members)
}

fn collect_tar_members<R: Read>(
    entries: tar::Entries<R>,
    mut locate_entry: impl FnMut(&mut tar::Entry<R>) -> io::Result<Region>,
) -> io::Result<Vec<(PathBuf, Member)>> {
    let mut members = std::collections::HashMap::<PathBuf, Member>::new();
    for entry in entries {
        let mut entry = entry?;
        let (name, entry_type) = (parse_member_path(&entry.path_bytes()), entry.header().entry_type());
        if !is_candidate(&name) {
            continue;
        }
        let member = if entry_type.is_file() || entry_type.is_contiguous() {
            Member::Region(locate_entry(&mut entry)?)
        } else if let Some(target) = entry.link_name_bytes() {
            // A link to nothing in the archive is an empty file, which is skipped and named.
            let base = name.parent().filter(|_| entry_type.is_symlink()).unwrap_or(Path::new(""));
            let target = parse_member_path(&[base.as_os_str().as_encoded_bytes(), b"/", &target].concat());
            members.get(&target).cloned().unwrap_or_else(|| Member::Region(Region::from_bytes(Vec::new())))
        } else {
            continue;
        };
        // As in extraction, a later member replaces an earlier one of the same name.
        members.insert(name, member);
    }
    Ok(members.into_iter().collect())
}

/// Returns a member's name as a relative path without `.` or `..`.
fn parse_member_path(name: &[u8]) -> PathBuf {
    let mut path = PathBuf::new();
    for component in name.split(|&byte| byte == b'/') {
        match component {
            b"" | b"." => {}
            b".." => _ = path.pop(),
            #[cfg(unix)]
            _ => path.push(<OsString as std::os::unix::ffi::OsStringExt>::from_vec(component.to_vec())),
            #[cfg(not(unix))]
            _ => path.push(OsString::from(String::from_utf8_lossy(component).into_owned())),
        }
    }
    path
}
