//! Byte ranges of files, and the reasons why reading an image can fail.

use std::fmt;
use std::fs::File;
use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use tfcl_core::Error;

/// Why an image could not be read.
#[derive(Debug)]
pub(crate) enum ReadError {
    /// The operating system could not deliver the bytes. This stops a stream.
    Io(io::Error),
    /// The content is truncated, corrupt or past a limit. A stream skips the image.
    Damaged(String),
    /// The content is in a format that has no decoder here. This stops a stream.
    Unsupported(String),
}

pub(crate) type ReadResult<T> = Result<T, ReadError>;

impl ReadError {
    pub fn damaged(reason: impl fmt::Display) -> Self {
        Self::Damaged(reason.to_string().trim().to_owned())
    }

    pub fn into_error(self, path: impl AsRef<Path>) -> Error {
        match self {
            Self::Io(error) => Error::io(path)(error),
            Self::Damaged(reason) | Self::Unsupported(reason) => Error::file(path, reason),
        }
    }
}

/// Decoders also report corrupt content as an `io::Error`, but never with an OS error code.
impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        let is_io = error.raw_os_error().is_some() || error.get_ref().is_some_and(|inner| inner.is::<FileShrank>());
        if is_io { Self::Io(error) } else { Self::damaged(error) }
    }
}

impl From<String> for ReadError {
    fn from(reason: String) -> Self {
        Self::Damaged(reason)
    }
}

#[derive(Debug)]
struct FileShrank;

impl fmt::Display for FileShrank {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("the file was truncated while it was being read")
    }
}

impl std::error::Error for FileShrank {}

trait Backing: Read + Seek + Send {}

impl<T: Read + Seek + Send> Backing for T {}

/// A byte range of an open file or of a buffer. Clones share the file, and each has its own position.
#[derive(Clone)]
pub(crate) struct Region {
    backing: Arc<Mutex<dyn Backing>>,
    start: u64,
    length: u64,
    position: u64,
}

impl Region {
    pub fn from_file(file: File) -> io::Result<Self> {
        Ok(Self { length: file.metadata()?.len(), backing: Arc::new(Mutex::new(file)), start: 0, position: 0 })
    }

    pub fn from_bytes(bytes: Vec<u8>) -> Self {
        Self { length: bytes.len() as u64, backing: Arc::new(Mutex::new(Cursor::new(bytes))), start: 0, position: 0 }
    }

    pub fn len(&self) -> u64 {
        self.length
    }

    /// Returns up to `length` bytes from offset `start` as a region.
    pub fn slice(&self, start: u64, length: u64) -> Self {
        let start = start.min(self.length);
        Self { start: self.start + start, length: length.min(self.length - start), position: 0, ..self.clone() }
    }

    /// Reads up to `length` bytes from offset `start`.
    pub fn read_range(&self, start: u64, length: u64) -> io::Result<Vec<u8>> {
        let mut region = self.slice(start, length);
        let mut bytes = vec![0; region.length as usize];
        region.read_exact(&mut bytes).map(|()| bytes)
    }
}

impl Read for Region {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let requested = self.length.saturating_sub(self.position).min(buffer.len() as u64) as usize;
        if requested == 0 {
            return Ok(0);
        }
        let mut backing = self.backing.lock().unwrap_or_else(PoisonError::into_inner);
        backing.seek(SeekFrom::Start(self.start + self.position))?;
        match backing.read(&mut buffer[..requested])? {
            0 => Err(io::Error::other(FileShrank)),
            count => {
                self.position += count as u64;
                Ok(count)
            }
        }
    }
}

impl Seek for Region {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        let position = match target {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(offset) => self.length.checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

/// An anonymous temporary file that gives random access to decompressed data. It is created on first use.
#[derive(Default)]
pub(crate) struct Spool(Option<Arc<Mutex<File>>>);

impl Spool {
    /// Appends all of `reader`, and returns the region that it occupies.
    pub fn append(&mut self, mut reader: impl Read) -> io::Result<Region> {
        let backing = match &self.0 {
            Some(backing) => backing.clone(),
            None => self.0.insert(Arc::new(Mutex::new(tempfile::tempfile()?))).clone(),
        };
        let mut file = backing.lock().unwrap_or_else(PoisonError::into_inner);
        let (start, length) = (file.seek(SeekFrom::End(0))?, io::copy(&mut reader, &mut *file)?);
        drop(file);
        Ok(Region { backing, start, length, position: 0 })
    }
}
