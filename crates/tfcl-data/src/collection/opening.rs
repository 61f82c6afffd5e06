//! Listing the images of a directory or an archive, without decoding any.

use std::fs::File;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use tfcl_core::{Error, Result};

use super::stored::{Address, Storage, StoredFile};
use super::{Collection, Image, describe_unsupported};
use crate::folder::{self, EntryKind, Selection};
use crate::labels::{Labels, directories, table};
use crate::part::{Input, LabelSource};
use crate::storage::{ReadError, Region, Spool};
use crate::{archive, limits};

/// The most arrays beside image files that are opened. There may be one for each image.
const MAX_CHECKED_ARRAYS: usize = 64;

impl Collection {
    /// Lists a directory or an archive, or takes one image file as a collection of one.
    pub fn open(path: &Path, input: &Input) -> Result<Self> {
        let is_archive = !path.is_dir() && archive::is_archive(path);
        let archive = is_archive.then(|| File::open(path)).transpose().map_err(Error::io(path))?;
        let (root, candidates) = list_candidates(path, archive.as_ref())?;
        let selection = Selection::new(candidates);
        if selection.is_run_directory {
            return Err(Error::file(path, "is a run directory, whose pictures are not read as a source"));
        }
        let mut files: Vec<_> =
            selection.files.into_iter().map(|(name, storage)| StoredFile { name, storage }).collect();
        let describe_extension = |name: PathBuf| {
            let extension = name.extension().unwrap_or_default().to_string_lossy().to_uppercase();
            (root.join(&name), format!("it is {extension}"))
        };
        let mut unsupported: Vec<_> = selection.unsupported.into_iter().map(describe_extension).collect();
        let file_count = files.len() + unsupported.len();
        let images = list_images(root, &mut files, input.hints.layout.as_deref(), &mut unsupported)?;
        if !unsupported.is_empty() {
            return Err(describe_unsupported(path, &unsupported, file_count));
        }
        if images.is_empty() {
            return Err(folder::no_images(path));
        }
        check_ignored_arrays(root, selection.ignored_arrays, images.len())?;
        if input.hints.layout.is_some() && !files[0].is_array() {
            let problem = format!("applies only to arrays, and {} holds image files", path.display());
            return Err(Error::setting("layout", problem));
        }
        let names: Vec<_> = files.iter().map(|file| file.name.as_path()).collect();
        let (labels, fingerprint_labels, layout_ambiguity) = read_labels(path, &names, input)?;
        let expand_labels = |labels: Labels| labels.select_indices(images.iter().map(|image| image.file_index));
        Ok(Self {
            path: path.into(),
            root: root.into(),
            archive,
            hints: input.hints.clone(),
            labels: expand_labels(labels),
            fingerprint_labels: fingerprint_labels.map(expand_labels),
            layout_ambiguity,
            sampled_extremes: Default::default(),
            files,
            images,
        })
    }
}

/// Returns the path that the names of the candidate files are relative to, and those files.
fn list_candidates<'a>(path: &'a Path, archive: Option<&File>) -> Result<(&'a Path, Vec<(PathBuf, Storage)>)> {
    if let Some(archive) = archive {
        let region = archive.try_clone().and_then(Region::from_file).map_err(Error::io(path))?;
        let members = archive::list_members(region).map_err(|error| error.into_error(path))?;
        return Ok((path, members.into_iter().map(|(name, member)| (name, Storage::Archive(member))).collect()));
    }
    match path.parent().zip(path.file_name()) {
        Some((parent, name)) if !path.is_dir() => Ok((parent, vec![(name.into(), Storage::Disk(EntryKind::File))])),
        _ => {
            let entries = folder::walk_directory(path)?;
            Ok((path, entries.into_iter().map(|(name, kind)| (name, Storage::Disk(kind))).collect()))
        }
    }
}

/// Fails if one of `arrays`, which lie beside `image_count` images in files, holds more images than that. An array of
/// labels, masks or features never does.
fn check_ignored_arrays(root: &Path, arrays: Vec<(PathBuf, Storage)>, image_count: usize) -> Result<()> {
    for (name, storage) in arrays.into_iter().take(MAX_CHECKED_ARRAYS) {
        let file = StoredFile { name, storage };
        let count = file.open(root, None).and_then(|array| array.list_addresses()).map_or(0, |images| images.len());
        if count > image_count {
            let problem = format!(
                "holds {image_count} images in image files, and {count} in {}. Image files and arrays are not read \
                 together: name the array in the stream, or move one kind to another directory",
                file.name.display()
            );
            return Err(Error::file(root, problem));
        }
    }
    Ok(())
}

/// Returns the images of `files`, and adds each file that has no decoder to `unsupported`, with the cause.
fn list_images(
    root: &Path,
    files: &mut [StoredFile],
    layout: Option<&str>,
    unsupported: &mut Vec<(PathBuf, String)>,
) -> Result<Vec<Image>> {
    let list_container = |file: &StoredFile| file.is_container().then(|| file.open(root, layout)?.list_addresses());
    let listings: Vec<_> = files.par_iter().map(list_container).collect();
    let (mut images, mut spool) = (Vec::new(), Spool::default());
    for (file_index, (file, listing)) in files.iter_mut().zip(listings).enumerate() {
        let addresses = match listing {
            Some(Ok(addresses)) => addresses,
            Some(Err(ReadError::Damaged(_))) if file.is_array() => vec![Address::ArrayIndex(0)],
            None | Some(Err(ReadError::Damaged(_))) => vec![Address::Whole],
            Some(Err(ReadError::Unsupported(cause))) if !file.is_array() => {
                unsupported.push((root.join(&file.name), cause));
                continue;
            }
            Some(Err(error)) => return Err(error.into_error(root.join(&file.name))),
        };
        let has_siblings = addresses.len() > 1;
        if let (Storage::Archive(member), true) = (&mut file.storage, has_siblings) {
            member.extract(&mut spool).map_err(|error| error.into_error(root.join(&file.name)))?;
        }
        limits::check_images(images.len() + addresses.len()).map_err(|why| Error::file(root, why))?;
        let build_image =
            |(index, address)| Image { file_index, address, index_in_file: has_siblings.then_some(index) };
        images.extend((0..).zip(addresses).map(build_image));
    }
    Ok(images)
}

/// Returns each file's label, its label in fingerprints if that differs, and any doubt about the class directories.
fn read_labels(path: &Path, names: &[&Path], input: &Input) -> Result<(Labels, Option<Labels>, Option<String>)> {
    let hints = &input.hints;
    if let Some(LabelSource::Table(table_path)) = &input.labels {
        return Ok((table::read_file_labels(table_path, path, names, hints)?, None, None));
    }
    if let Some(depth) = hints.class_depth {
        let labels = directories::label_by_depth(names, depth);
        if labels.classes.is_empty() {
            return Err(Error::setting("class_depth", format!("{} has no images at depth {depth}", path.display())));
        }
        return Ok((labels, None, None));
    }
    let depth = directories::infer_class_depth(names);
    let ambiguity = directories::find_layout_ambiguity(names, depth);
    Ok((directories::label_by_depth(names, depth), Some(directories::label_for_fingerprint(names)), ambiguity))
}
