//! Which files of a directory or an archive are images, and in which order.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use tfcl_core::{Error, Result};
use walkdir::WalkDir;

use crate::names::compute_natural_key;

/// The file name extensions, in either case, that mark an image. The format itself is detected from the content.
pub const EXTENSIONS: [&str; 17] = [
    "jpg", "jpeg", "jpe", "jfif", "png", "webp", "bmp", "gif", "tif", "tiff", "ppm", "pgm", "pbm", "pnm", "pam", "qoi",
    "tga",
];

/// The extensions of image formats that have no decoder here: AVIF, HEIF, JPEG XL, JPEG 2000, OpenEXR and DICOM.
const UNSUPPORTED_EXTENSIONS: [&str; 9] = ["avif", "heic", "heif", "hif", "jxl", "jp2", "j2k", "exr", "dcm"];

/// The extensions of camera raw formats, which have no decoder here either.
const RAW_EXTENSIONS: [&str; 18] = [
    "3fr", "arw", "cr2", "cr3", "crw", "dng", "erf", "iiq", "mrw", "nef", "nrw", "orf", "pef", "raf", "rw2", "rwl",
    "srw", "x3f",
];

/// A run directory holds its checkpoint and at least one of the other files.
const RUN_CHECKPOINT: &str = "checkpoint.safetensors";
const RUN_FILES: [&str; 3] = ["config.toml", "events.jsonl", "report.html"];

pub(crate) fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|extension| extensions.iter().any(|known| extension.eq_ignore_ascii_case(known)))
}

pub(crate) fn is_image(path: &Path) -> bool {
    has_extension(path, &EXTENSIONS)
}

fn is_unsupported_image(path: &Path) -> bool {
    has_extension(path, &UNSUPPORTED_EXTENSIONS) || has_extension(path, &RAW_EXTENSIONS)
}

/// Whether the file at this relative path can affect a [`Selection`].
pub(crate) fn is_candidate(name: &Path) -> bool {
    let is_run_file =
        name.file_name().is_some_and(|name| name == RUN_CHECKPOINT || RUN_FILES.iter().any(|run| name == *run));
    (is_image(name) || is_unsupported_image(name) || has_extension(name, &["npy"]) || is_run_file)
        && !name.iter().any(is_hidden)
}

fn is_hidden(name: &OsStr) -> bool {
    // The last three are what zip on macOS, Synology's thumbnails and the ext file systems leave beside the images.
    name.as_encoded_bytes().starts_with(b".") || ["__MACOSX", "@eaDir", "lost+found"].iter().any(|junk| name == *junk)
}

/// What a directory entry was when it was listed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum EntryKind {
    File,
    DanglingLink,
}

/// Returns the relative path and the kind of each candidate file under `root`.
pub(crate) fn walk_directory(root: &Path) -> Result<Vec<(PathBuf, EntryKind)>> {
    let mut files = Vec::new();
    let walk = WalkDir::new(root).min_depth(1).follow_links(true).into_iter();
    for entry in walk.filter_entry(|entry| !is_hidden(entry.file_name())) {
        let (path, kind) = match entry {
            Ok(entry) if entry.file_type().is_file() => (entry.into_path(), EntryKind::File),
            Ok(_) => continue,
            Err(error) => match error.path() {
                _ if error.loop_ancestor().is_some() => continue,
                Some(path) if path.file_name().is_some_and(is_hidden) && path != root => continue,
                Some(link) if is_dangling_link(link) => (link.to_owned(), EntryKind::DanglingLink),
                path => {
                    let path = path.unwrap_or(root).to_owned();
                    return Err(Error::io(path)(error.into_io_error().unwrap_or(ErrorKind::Other.into())));
                }
            },
        };
        files.extend(path.strip_prefix(root).ok().filter(|name| is_candidate(name)).map(|name| (name.into(), kind)));
    }
    Ok(files)
}

fn is_dangling_link(path: &Path) -> bool {
    path.is_symlink() && path.metadata().is_err_and(|error| error.kind() != ErrorKind::PermissionDenied)
}

/// The files that make up a source, each with a payload of type `T`.
pub(crate) struct Selection<T> {
    /// The image files or, if there is none, the `.npy` files, in natural order.
    pub files: Vec<(PathBuf, T)>,
    /// The `.npy` files that are left out because there are image files.
    pub ignored_arrays: Vec<(PathBuf, T)>,
    /// Images without a decoder, except those with a readable copy: `a.avif.png` for `a.avif`, or `a.jpg` for `a.nef`.
    pub unsupported: Vec<PathBuf>,
    /// Whether the root itself is a run directory.
    pub is_run_directory: bool,
}

impl<T> Selection<T> {
    /// Selects among `candidates`, leaving out everything in a run directory.
    pub fn new(mut candidates: Vec<(PathBuf, T)>) -> Self {
        let find_parents = |file_names: &[&str]| -> HashSet<PathBuf> {
            let names = candidates.iter().map(|(name, _)| name);
            let matches =
                names.filter(|name| name.file_name().is_some_and(|name| file_names.iter().any(|run| name == *run)));
            matches.filter_map(|name| Some(name.parent()?.to_owned())).collect()
        };
        let run_directories = &find_parents(&[RUN_CHECKPOINT]) & &find_parents(&RUN_FILES);
        if !run_directories.is_empty() {
            candidates.retain(|(name, _)| !name.ancestors().any(|ancestor| run_directories.contains(ancestor)));
        }
        candidates.sort_by_cached_key(|(name, _)| {
            name.iter().map(|component| compute_natural_key(component.as_encoded_bytes())).collect::<Vec<_>>()
        });
        let (mut files, mut others): (Vec<_>, Vec<_>) = candidates.into_iter().partition(|(name, _)| is_image(name));
        let mut ignored_arrays: Vec<_> = others.extract_if(.., |(name, _)| has_extension(name, &["npy"])).collect();
        if files.is_empty() {
            files.append(&mut ignored_arrays);
        }
        let mut unsupported: Vec<_> = others.into_iter().map(|(name, _)| name).collect();
        unsupported.retain(|name| is_unsupported_image(name));
        if !unsupported.is_empty() {
            let stems: HashSet<_> = files.iter().map(|(name, _)| name.with_extension("")).collect();
            let is_developed =
                |name: &Path| has_extension(name, &RAW_EXTENSIONS) && stems.contains(&name.with_extension(""));
            unsupported.retain(|name| !stems.contains(name) && !is_developed(name));
        }
        Self { files, ignored_arrays, unsupported, is_run_directory: run_directories.contains(Path::new("")) }
    }
}

/// Returns the paths, relative to `root` and in natural order, of all image files under it.
pub(crate) fn list(root: &Path) -> Result<Vec<PathBuf>> {
    let files = Selection::new(walk_directory(root)?).files;
    Ok(files.into_iter().map(|(name, _)| name).filter(|name| is_image(name)).collect())
}

/// Returns the error for a `path` that is not a source of images.
pub(crate) fn no_images(path: &Path) -> Error {
    let detail =
        if path.is_dir() || crate::archive::is_archive(path) { "" } else { "; this is a file, not a directory" };
    let formats = EXTENSIONS.join(", ");
    let advice = "a multi-page TIFF, or a .npy or .npz file";
    Error::file(path, format!("No images found{detail}. Give a directory, zip or tar of images ({formats}), {advice}"))
}
