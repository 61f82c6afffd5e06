//! Which level of a directory tree names the classes.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::Path;

use super::Labels;
use crate::names::{join_names, normalize_name};

/// Returns the name of the directory at `depth` above `file`, where 1 is directly under the root.
fn get_directory_name(file: &Path, depth: usize) -> Option<&OsStr> {
    file.parent()?.iter().nth(depth - 1)
}

/// Labels each of `files` with its directory at `depth`.
pub(crate) fn label_by_depth(files: &[&Path], depth: usize) -> Labels {
    let get_class = |file: &&Path| Some(normalize_name(get_directory_name(file, depth)?.as_encoded_bytes()));
    Labels::from_names(files.iter().map(get_class))
}

/// Labels each of `files` with its top-level directory as it is spelled. Fingerprints are defined on these labels.
pub(crate) fn label_for_fingerprint(files: &[&Path]) -> Labels {
    Labels::from_names(files.iter().map(|file| Some(get_directory_name(file, 1)?.to_string_lossy().into_owned())))
}

/// Returns the first depth at which the tree branches, or 1 if it never does.
pub(crate) fn infer_class_depth(files: &[&Path]) -> usize {
    for depth in 1.. {
        let mut names = files.iter().filter_map(|file| get_directory_name(file, depth));
        let Some(first) = names.next() else { break };
        if names.any(|name| name != first) {
            return depth;
        }
    }
    1
}

/// Describes why the directories at `depth` may be splits and not classes, if their structure suggests that.
///
/// That is so if two of them have two subdirectory names in common, or if one holds only subdirectories while another
/// holds only images.
pub(crate) fn find_layout_ambiguity(files: &[&Path], depth: usize) -> Option<String> {
    let mut subdirectories = BTreeMap::<&OsStr, BTreeSet<&Path>>::new();
    for parent in files.iter().filter_map(|file| file.parent()) {
        let mut components = parent.iter();
        if let Some(class) = components.nth(depth - 1) {
            subdirectories.entry(class).or_default().insert(components.as_path());
        }
    }
    let is_direct = |path: &Path| path.as_os_str().is_empty();
    let mut occurrences = BTreeMap::<&Path, usize>::new();
    for &path in subdirectories.values().flatten().filter(|path| !is_direct(path)) {
        *occurrences.entry(path).or_default() += 1;
    }
    let mut inner: Vec<_> = occurrences.into_iter().filter(|&(_, count)| count > 1).map(|(path, _)| path).collect();
    if inner.len() < 2 {
        subdirectories.values().find(|paths| paths.iter().all(|path| is_direct(path)))?;
        let nested = subdirectories.values().find(|paths| paths.len() > 1 && !paths.iter().any(|path| is_direct(path)));
        inner = nested?.iter().copied().collect();
    }
    let outer_names = join_names(subdirectories.keys().map(|name| name.to_string_lossy()), 6);
    let (inner_names, inner_depth) =
        (join_names(inner.iter().map(|path| path.to_string_lossy()), 6), depth + inner[0].iter().count());
    Some(format!(
        "its classes may be the directories at depth {depth} ({outer_names}) or those at depth {inner_depth} ({inner_names}). \
         If the former are splits, give them as `source` and `test` in a stream description. Otherwise state `class_depth` there"
    ))
}
