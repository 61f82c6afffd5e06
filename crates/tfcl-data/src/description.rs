//! Streams described in a TOML file.

use std::fs::File;
use std::io::Read;
use std::num::NonZeroUsize;
use std::path::Path;

use serde::Deserialize;
use tfcl_core::{Error, Result};

use crate::folder::has_extension;
use crate::origin::Origin;
use crate::part::{Class, Hints, Input, LabelSource, Part, Plan};
use crate::spec::BENCHMARKS;

const MOST_BYTES: u64 = 1 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Description {
    #[serde(default)]
    blur: usize,
    #[serde(default)]
    segment: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    source: String,
    name: Option<String>,
    classes: Option<Vec<Class>>,
    split: Option<NonZeroUsize>,
    limit: Option<NonZeroUsize>,
    shuffle: Option<bool>,
    blur: Option<usize>,
    test: Option<String>,
    hold_out: Option<NonZeroUsize>,
    array: Option<String>,
    test_array: Option<String>,
    labels: Option<String>,
    test_labels: Option<String>,
    label_column: Option<String>,
    class_depth: Option<NonZeroUsize>,
    layout: Option<String>,
    range: Option<Vec<f64>>,
}

/// The parts that the file at `path` describes. Paths in it are relative to the file.
pub(crate) fn read(path: &Path, data: &Path) -> Result<Vec<Part>> {
    let mut text = String::new();
    File::open(path).and_then(|file| file.take(MOST_BYTES + 1).read_to_string(&mut text)).map_err(Error::io(path))?;
    if text.len() as u64 > MOST_BYTES {
        return Err(Error::file(path, format!("is past the limit of {MOST_BYTES} bytes for a stream description")));
    }
    let Description { blur, segment } = toml::from_str(&text).map_err(|why| Error::file(path, why))?;
    if segment.is_empty() {
        return Err(Error::file(path, "describes no stream: add a [[segment]] with a `source`"));
    }
    let base = path.parent().unwrap_or(path);
    let part = |(number, entry): (usize, Entry)| {
        entry.into_part(blur, base, data).map_err(|why| Error::file(path, format!("segment {number}: {why}")))
    };
    (1..).zip(segment).map(part).collect()
}

impl Entry {
    fn into_part(self, blur: usize, base: &Path, data: &Path) -> Result<Part> {
        let range = match self.range.as_deref() {
            None => None,
            Some(&[black, white]) if (white - black).is_normal() => Some([black, white]),
            Some(range) => return Err(Error::setting("range", format!("must be [black, white], not {range:?}"))),
        };
        let class_depth = self.class_depth.map(usize::from);
        let hints = Hints { layout: self.layout, range, class_depth, label_column: self.label_column };
        let resolve_origin = |name: &str| match BENCHMARKS.iter().find(|known| known.0 == name) {
            Some((_, sets, _)) => {
                Err(Error::input(format!("`{name}` is a whole stream; name one of its data sets: {sets}")))
            }
            None => Origin::resolve(name, base, data),
        };
        let mut train = build_input(resolve_origin(&self.source)?, "", self.array, self.labels, &hints, base)?;
        let mut test = match &self.test {
            Some(test) => {
                Some(build_input(resolve_origin(test)?, "test_", self.test_array, self.test_labels, &hints, base)?)
            }
            None if self.test_array.is_some() => return Err(Error::setting("test_array", "needs `test`")),
            None if self.test_labels.is_some() => return Err(Error::setting("test_labels", "needs `test`")),
            None => None,
        };
        // A directory rejects a `layout` that it cannot use, unless the layout is meant for the array beside it.
        if let Some(test) = &mut test {
            match (train.origin.is_array(), test.origin.is_array()) {
                (true, false) => test.hints.layout = None,
                (false, true) => train.hints.layout = None,
                _ => {}
            }
        }
        check_hints_apply(&hints, &Vec::from_iter(test.iter().chain([&train]).map(|input| &input.hints)))?;
        if self.name.as_ref().is_some_and(|name| name.trim().is_empty()) {
            return Err(Error::setting("name", "is empty"));
        }
        if test.is_some() && self.hold_out.is_some() {
            return Err(Error::setting("hold_out", "cannot be combined with `test`"));
        }
        let [split, limit, hold_out] = [self.split, self.limit, self.hold_out].map(|count| count.map(usize::from));
        let (name, classes, shuffle, blur) = (self.name, self.classes, self.shuffle, self.blur.unwrap_or(blur));
        Ok(Part::new(train, test, Plan { name, classes, split, hold_out, shuffle, limit, blur }))
    }
}

/// Builds the input for `source` or, if `key_prefix` is `test_`, for `test`, with those `hints` that can apply to it.
fn build_input(
    origin: Origin,
    key_prefix: &str,
    array: Option<String>,
    labels: Option<String>,
    hints: &Hints,
    base: &Path,
) -> Result<Input> {
    let (is_npz, is_array, is_path) =
        (origin.file("npz").is_some(), origin.is_array(), matches!(origin, Origin::Path(_)));
    if array.is_some() && !is_npz {
        return Err(Error::setting(format!("{key_prefix}array"), "applies only to an .npz file"));
    }
    let locate_labels = |name: String| match base.join(&name) {
        path if is_path && has_extension(&path, &["csv", "tsv", "txt"]) => Ok(LabelSource::Table(path)),
        path if is_npz && !has_extension(&path, &["npy"]) => Ok(LabelSource::NpzMember(name)),
        path if is_array => Ok(LabelSource::ArrayFile(path)),
        _ if is_path => Err("must be a .csv file for a directory or an archive"),
        _ => Err("does not apply to a named data set"),
    };
    let labels =
        labels.map(locate_labels).transpose().map_err(|why| Error::setting(format!("{key_prefix}labels"), why))?;
    let hints = Hints {
        layout: hints.layout.clone().filter(|_| is_path),
        range: hints.range.filter(|_| is_path),
        class_depth: hints.class_depth.filter(|_| is_path && !is_array && labels.is_none()),
        label_column: hints.label_column.clone().filter(|_| matches!(labels, Some(LabelSource::Table(_)))),
    };
    Ok(Input { array, labels, hints, ..origin.into() })
}

/// Rejects a `stated` hint that none of a segment's inputs has `applied`.
fn check_hints_apply(stated: &Hints, applied: &[&Hints]) -> Result<()> {
    let check_key =
        |key, scope, is_set: fn(&Hints) -> bool| match is_set(stated) && !applied.iter().copied().any(is_set) {
            true => Err(Error::setting(key, format!("applies only to {scope}"))),
            false => Ok(()),
        };
    check_key("layout", "arrays", |hints| hints.layout.is_some())?;
    check_key("range", "image files and arrays", |hints| hints.range.is_some())?;
    check_key("class_depth", "a directory or an archive without `labels`", |hints| hints.class_depth.is_some())?;
    check_key("label_column", "`labels` in a .csv file", |hints| hints.label_column.is_some())
}
