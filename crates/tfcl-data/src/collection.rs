//! The image files, or `.npy` files, of a directory or an archive as a source.

mod opening;
mod ranges;
mod stored;

use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use crc32fast::Hasher;
use tfcl_core::{Error, Result, Shape};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use crate::canvas::Canvas;
use crate::decode::{Raster, catch_panic};
use crate::folder::EntryKind;
use crate::labels::Labels;
use crate::part::Hints;
use crate::range::{self, Extremes};
use crate::samples::SampleType;
use crate::source::Source;
use crate::storage::{ReadError, ReadResult};
use crate::{Skipped, identity};
use stored::{Address, OpenFile, Storage, StoredFile};

/// Files in natural order, each with one image or several.
pub(crate) struct Collection {
    /// The directory, the archive or the single file.
    path: PathBuf,
    /// The path that file names are relative to.
    root: PathBuf,
    /// The open archive, which `path` may no longer name.
    archive: Option<File>,
    hints: Hints,
    files: Vec<StoredFile>,
    images: Vec<Image>,
    labels: Labels,
    fingerprint_labels: Option<Labels>,
    layout_ambiguity: Option<String>,
    sampled_extremes: Mutex<HashMap<SampleType, Option<Extremes>>>,
}

#[derive(Clone, Copy)]
struct Image {
    file_index: usize,
    address: Address,
    /// `None` if it is the only image of its file.
    index_in_file: Option<u32>,
}

/// Returns the error for the `unsupported` files, each with its cause, among the `file_count` of the source at `path`.
fn describe_unsupported(path: &Path, unsupported: &[(PathBuf, String)], file_count: usize) -> Error {
    let (count, (example, cause)) = (unsupported.len(), &unsupported[0]);
    let extension = example.extension().unwrap_or_default().to_string_lossy();
    let command = match &*extension.to_lowercase() {
        "tif" | "tiff" => "mogrify -compress zip FILE".to_owned(),
        _ if crate::folder::is_image(example) => format!("convert FILE {extension}:FILE"),
        // The original may stay, as it is ignored beside a copy of this name.
        _ => format!("find DIRECTORY -name '*.{extension}' -exec convert {{}} {{}}.png \\;"),
    };
    let example = example.display();
    Error::file(
        path,
        format!(
            "{count} of its {file_count} image files cannot be decoded, such as {example}: {cause}. \
             Convert them, for example with ImageMagick (`{command}`), or move them out of the source"
        ),
    )
}

impl Collection {
    fn get_path(&self, index: usize) -> PathBuf {
        self.root.join(&self.files[self.images[index].file_index].name)
    }

    fn open_file(&self, index: usize) -> ReadResult<(OpenFile<'_>, Address)> {
        let Image { file_index, address, .. } = self.images[index];
        Ok((self.files[file_index].open(&self.root, self.hints.layout.as_deref())?, address))
    }

    fn decode_image(&self, index: usize) -> ReadResult<(Raster, Extremes)> {
        let raster = self.open_file(index).and_then(|(file, address)| file.decode_image(address))?;
        raster.compute_extremes().map(|extremes| (raster, extremes))
    }

    fn read_shape(&self, index: usize) -> ReadResult<Shape> {
        self.open_file(index).and_then(|(file, address)| file.read_shape(address))
    }

    /// Returns the error for image `index`, which has no decoder, after counting the other files that have none.
    fn report_unsupported(&self, index: usize, cause: String) -> Error {
        let file_index = self.images[index].file_index;
        if self.files[file_index].is_array() {
            return Error::file(self.get_path(index), cause);
        }
        let mut unsupported = vec![(self.get_path(index), cause)];
        for (other_index, image) in self.images.iter().enumerate() {
            if image.file_index != file_index
                && image.address == Address::Whole
                && let Err(ReadError::Unsupported(cause)) = self.read_shape(other_index)
            {
                unsupported.push((self.get_path(other_index), cause));
            }
        }
        describe_unsupported(&self.path, &unsupported, self.files.len())
    }
}

impl Source for Collection {
    fn len(&self) -> usize {
        self.images.len()
    }

    fn classes(&self) -> &[String] {
        &self.labels.classes
    }

    fn label(&self, index: usize) -> Option<u32> {
        self.labels.get_label(index)
    }

    fn get_fingerprint_labels(&self) -> Option<&Labels> {
        self.fingerprint_labels.as_ref()
    }

    fn check_class_layout(&self) -> Result<()> {
        self.layout_ambiguity.as_ref().map_or(Ok(()), |problem| Err(Error::file(&self.path, problem)))
    }

    fn check_class_depth(&self, learned_classes: &[String]) -> Result<()> {
        let is_learned = |class: &String| learned_classes.contains(class);
        match self.fingerprint_labels.as_ref().map(|top_level| &top_level.classes[..]) {
            Some([outer]) if is_learned(outer) && !self.classes().iter().any(is_learned) => {
                let inner = crate::names::join_names(self.classes(), 6);
                let problem = format!(
                    "its class may be `{outer}`, which the run has learned, or its classes may be {inner}: state \
                     `class_depth` in a stream description"
                );
                Err(Error::file(&self.path, problem))
            }
            _ => Ok(()),
        }
    }

    fn draw(&self, index: usize, canvas: &mut Canvas) -> Result<Option<Skipped>> {
        let converted = match self.decode_image(index) {
            Ok((raster, extremes)) => {
                let range = self.choose_range(index, &raster, extremes)?;
                catch_panic(|| raster.convert_to_srgb(range))
            }
            Err(error) => Err(error),
        };
        match converted {
            Ok((shape, pixels)) => canvas.push(shape, &pixels).map(|()| None),
            Err(ReadError::Io(error)) => Err(Error::io(self.get_path(index))(error)),
            Err(ReadError::Unsupported(cause)) => Err(self.report_unsupported(index, cause)),
            Err(ReadError::Damaged(reason)) => {
                let prefix = self.get_index_in_file(index).map_or(String::new(), |index| format!("image {index}: "));
                Ok(Some(Skipped { path: self.get_path(index), reason: prefix + &reason }))
            }
        }
    }

    fn native_shape(&self, index: usize) -> Option<Shape> {
        self.read_shape(index).ok()
    }

    fn file(&self, index: usize) -> Option<PathBuf> {
        Some(self.get_path(index))
    }

    fn get_index_in_file(&self, index: usize) -> Option<usize> {
        self.images[index].index_in_file.map(|index| index as usize)
    }

    fn identify(&self, hasher: &mut Hasher) {
        for component in self.files.iter().flat_map(|file| &file.name) {
            hasher.update(component.as_encoded_bytes());
            hasher.update(b"/");
        }
        // Format 1 read every 16-bit file as 0 to 65535, so its runs resume with that range stated.
        if let Some(range) = self.hints.range.filter(|&range| range != range::WORD) {
            hasher.update(format!("{range:?}").as_bytes());
        }
    }

    fn compute_content_hash(&self, index: usize) -> Result<u128> {
        match self.open_file(index).and_then(|(file, address)| file.compute_hash(address)) {
            Err(ReadError::Damaged(_)) => Ok(xxh3_128(&[])),
            hash => hash.map_err(|error| error.into_error(self.get_path(index))),
        }
    }

    fn read_version_stamp(&self, index: usize) -> Result<Option<u128>> {
        let Image { file_index, index_in_file, .. } = self.images[index];
        let (metadata, member) = match (&self.archive, &self.files[file_index]) {
            (_, StoredFile { storage: Storage::Disk(EntryKind::DanglingLink), .. }) => return Ok(None),
            (Some(archive), file) => (archive.metadata(), xxh3_64(file.name.as_os_str().as_encoded_bytes())),
            (None, _) => (self.get_path(index).metadata(), 0),
        };
        let metadata = metadata.map_err(|error| Error::io(self.get_path(index))(error))?;
        let layout = xxh3_64(self.hints.layout.as_deref().unwrap_or_default().as_bytes());
        Ok(identity::compute_version_stamp(&metadata, &[member, layout, index_in_file.map_or(u64::MAX, u64::from)]))
    }
}
