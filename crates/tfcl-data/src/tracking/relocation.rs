//! Finding a stream's paths again after one of their parent directories was renamed or moved.

use std::path::{Path, PathBuf};

use crate::spec;

/// Replaces each missing path in the canonical spec `stream` with one that ends alike, in or above one of `anchors`.
///
/// Returns `None` if no path is missing, or if one has no replacement. The caller must verify the images' content.
pub fn relocate_stream(stream: &str, anchors: &[PathBuf]) -> Option<String> {
    let relocate_name = |name: &String| match Path::new(name) {
        path if path.is_relative() || path.exists() => Some(name.replace(',', ",,")),
        path => Some(find_longest_suffix(path, anchors)?.to_str()?.replace(',', ",,")),
    };
    let names = spec::split(stream).iter().map(relocate_name).collect::<Option<Vec<_>>>()?;
    Some(names.join(",")).filter(|relocated| relocated != stream)
}

fn find_longest_suffix(path: &Path, anchors: &[PathBuf]) -> Option<PathBuf> {
    let suffixes = (1..path.iter().count()).map(|skip_count| PathBuf::from_iter(path.iter().skip(skip_count)));
    let bases = || anchors.iter().flat_map(|anchor| anchor.ancestors());
    suffixes.flat_map(|suffix| bases().map(move |base| base.join(&suffix))).find(|candidate| candidate.exists())
}
