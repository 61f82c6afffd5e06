//! Random access to the members of a zip archive.

use std::io::{self, BufReader, Read};
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use zip::result::ZipError;
use zip::{CompressionMethod, ZipArchive};

use crate::limits;
use crate::storage::{ReadError, ReadResult, Region, Spool};

type Archive = ZipArchive<BufReader<Region>>;

pub(crate) struct Zip {
    file: Region,
    archive: Mutex<Archive>,
}

impl From<ZipError> for ReadError {
    fn from(error: ZipError) -> Self {
        match error {
            ZipError::Io(error) => error.into(),
            ZipError::UnsupportedArchive(_) | ZipError::CompressionMethodNotSupported(_) => Self::Unsupported(format!(
                "only unencrypted zip members, stored or deflated, are read ({error}). Unpack it with `7z x`"
            )),
            _ => Self::damaged(format!("is not a complete zip archive: {error}")),
        }
    }
}

impl Zip {
    pub fn open(file: Region) -> ReadResult<Self> {
        Ok(Self { archive: ZipArchive::new(BufReader::new(file.clone()))?.into(), file })
    }

    /// Returns the stored name of each member, by index.
    pub fn list_raw_names(&self) -> Vec<Vec<u8>> {
        self.lock_archive().file_names_raw().map(<[u8]>::to_vec).collect()
    }

    /// Returns the index and the path of each regular file. It is an error if one cannot be decompressed here.
    pub fn list_paths(&self) -> ReadResult<Vec<(usize, PathBuf)>> {
        let (mut archive, mut paths) = (self.lock_archive(), Vec::new());
        for index in 0..archive.len() {
            let entry = archive.by_index_data(index)?;
            if entry.is_dir() {
                continue;
            }
            // macOS writes UTF-8 without declaring it, and some Windows tools separate with backslashes.
            let name = str::from_utf8(entry.name_raw()).map(Into::into).or_else(|_| entry.name())?;
            let path = super::parse_member_path(name.replace('\\', "/").as_bytes());
            let is_decodable = !entry.encrypted()
                && matches!(entry.compression(), CompressionMethod::Stored | CompressionMethod::Deflated);
            if !is_decodable && crate::folder::is_candidate(&path) {
                archive.by_index(index)?;
            }
            paths.push((index, path));
        }
        Ok(paths)
    }

    /// Calls `read` with the decompressed stream of member `index`, which verifies its checksum at its end.
    pub fn read_member<T>(&self, index: usize, read: impl FnOnce(&mut dyn Read) -> ReadResult<T>) -> ReadResult<T> {
        read(&mut self.lock_archive().by_index(index)?)
    }

    /// Decompresses member `index`: into memory, or to a temporary file if it is larger than one image may be.
    pub fn load_member(&self, index: usize) -> ReadResult<Region> {
        let size = self.lock_archive().by_index_data(index)?.size();
        if size > limits::FILE_BYTES {
            return self.extract_member(index, &mut Spool::default());
        }
        let mut bytes = Vec::new();
        self.read_member(index, |reader| Ok(reader.take(size + 1).read_to_end(&mut bytes)?))?;
        Ok(Region::from_bytes(bytes))
    }

    /// Verifies member `index` and returns its region: in the archive if it is stored, and otherwise in `spool`.
    pub fn extract_member(&self, index: usize, spool: &mut Spool) -> ReadResult<Region> {
        let mut archive = self.lock_archive();
        let member = archive.by_index(index)?;
        let (size, stored_start) = (member.size(), member.data_start());
        let stored_start = stored_start.filter(|_| member.compression() == CompressionMethod::Stored);
        let mut reader = member.take(size.saturating_add(1));
        Ok(match stored_start {
            Some(start) => self.file.slice(start, io::copy(&mut reader, &mut io::sink())?),
            None => spool.append(reader)?,
        })
    }

    fn lock_archive(&self) -> MutexGuard<'_, Archive> {
        self.archive.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
