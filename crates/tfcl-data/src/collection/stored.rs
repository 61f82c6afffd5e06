//! The files of a collection, and the images within each.

use std::fs::File;
use std::path::{Path, PathBuf};

use tfcl_core::Shape;
use xxhash_rust::xxh3::xxh3_128;

use crate::archive::Member;
use crate::decode::tiff::{self, PageOffset};
use crate::decode::{self, Raster, catch_panic};
use crate::folder::{EntryKind, has_extension};
use crate::identity;
use crate::npy::{Array, Context, ImageArray};
use crate::storage::{ReadError, ReadResult, Region};

/// Where the bytes of a file are.
pub(super) enum Storage {
    Disk(EntryKind),
    Archive(Member),
}

/// One file of a directory or an archive.
pub(super) struct StoredFile {
    /// The path relative to the root.
    pub name: PathBuf,
    pub storage: Storage,
}

/// Which image of a file is meant.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Address {
    /// The only one.
    Whole,
    TiffPage(PageOffset),
    ArrayIndex(usize),
}

/// An open file, and the stated layout of its array if it is one.
pub(super) struct OpenFile<'a> {
    name: &'a Path,
    region: Region,
    layout: Option<&'a str>,
}

impl StoredFile {
    pub fn is_array(&self) -> bool {
        has_extension(&self.name, &["npy"])
    }

    /// Whether its header must be read to count its images.
    pub fn is_container(&self) -> bool {
        self.is_array() || has_extension(&self.name, &["tif", "tiff"])
    }

    pub fn open<'a>(&'a self, root: &Path, layout: Option<&'a str>) -> ReadResult<OpenFile<'a>> {
        let region = match &self.storage {
            Storage::Disk(EntryKind::File) => Region::from_file(File::open(root.join(&self.name))?)?,
            Storage::Disk(EntryKind::DanglingLink) => return Err(ReadError::damaged("it is a link to a missing file")),
            Storage::Archive(member) => member.open()?,
        };
        Ok(OpenFile { name: &self.name, region, layout })
    }
}

impl OpenFile<'_> {
    /// An ambiguous layout is reported as [`ReadError::Unsupported`], since the array is not damaged.
    fn open_array(&self) -> ReadResult<ImageArray> {
        ImageArray::new(Array::open(&self.region)?, self.layout, Context::Collection).map_err(ReadError::Unsupported)
    }

    /// Lists the images of a container from its headers.
    pub fn list_addresses(&self) -> ReadResult<Vec<Address>> {
        if has_extension(self.name, &["npy"]) {
            return Ok((0..self.open_array()?.len()).map(Address::ArrayIndex).collect());
        }
        let pages = catch_panic(|| tiff::list_pages(&self.region))?;
        Ok(match pages[..] {
            [] => vec![Address::Whole],
            _ => pages.into_iter().map(Address::TiffPage).collect(),
        })
    }

    pub fn decode_image(&self, address: Address) -> ReadResult<Raster> {
        catch_panic(|| match address {
            Address::Whole => decode::decode_file(&self.region, self.name),
            Address::TiffPage(offset) => tiff::decode_page(&self.region, Some(offset)),
            Address::ArrayIndex(index) => {
                let array = self.open_array()?;
                Ok(Raster::new(array.get_shape(), array.get_sample_type(), array.read_samples(index)?))
            }
        })
    }

    pub fn read_shape(&self, address: Address) -> ReadResult<Shape> {
        catch_panic(|| match address {
            Address::Whole => decode::read_shape(&self.region, self.name),
            Address::TiffPage(offset) => tiff::read_page_shape(&self.region, Some(offset)),
            Address::ArrayIndex(_) => Ok(Shape { channels: 3, ..self.open_array()?.get_shape() }),
        })
    }

    /// Returns the hash of the bytes that store one image, or of the whole file if they cannot be located.
    pub fn compute_hash(&self, address: Address) -> ReadResult<u128> {
        let image_hash = catch_panic(|| match address {
            Address::Whole if !tiff::has_signature(&self.region.read_range(0, 4)?) => Ok(None),
            Address::Whole => tiff::hash_page(&self.region, None).map(Some),
            Address::TiffPage(offset) => tiff::hash_page(&self.region, Some(offset)).map(Some),
            Address::ArrayIndex(index) => Ok(Some(xxh3_128(&self.open_array()?.read_stored_bytes(index)?))),
        });
        match image_hash {
            Ok(Some(hash)) => Ok(hash),
            Err(ReadError::Io(error)) => Err(ReadError::Io(error)),
            _ => Ok(identity::hash_reader(self.region.clone())?),
        }
    }
}
