//! The text that names a stream: benchmarks, data sets, paths and descriptions, separated by commas.

use std::path::Path;

use tfcl_core::Result;

use crate::origin::Origin;
use crate::part::{Input, Part, Plan};
use crate::{archive, description, folder};

const MSFIRC: &str = "mnist svhn fashion-mnist ifashion rmnist cifar10";

/// Each benchmark's name, its data sets, and the number of class groups that each is split into.
pub(crate) const BENCHMARKS: [(&str, &str, Option<usize>); 10] = [
    ("sample", "sample-mnist sample-fashion", None),
    ("split-mnist", "mnist", Some(5)),
    ("split-fashion", "fashion-mnist", Some(5)),
    ("split-svhn", "svhn", Some(5)),
    ("split-cifar10", "cifar10", Some(5)),
    ("split-cifar100", "cifar100", Some(20)),
    ("msfirc", MSFIRC, None),
    ("ci-msfirc", MSFIRC, Some(5)),
    ("fsircm", "fashion-mnist svhn ifashion rmnist cifar10 mnist", None),
    ("ifimsc", "imnist fashion-mnist ifashion mnist svhn cifar10", None),
];

/// A stream's parts, with every name resolved and no image read.
pub(crate) struct Spec {
    pub parts: Vec<Part>,
    pub canonical: String,
}

impl Spec {
    pub fn parse(text: &str, data: &Path) -> Result<Self> {
        // A lone path may have plain commas in it.
        Self::of(&split(text), data).or_else(|error| match Origin::resolve(text, Path::new(""), data) {
            Ok(_) => Self::of(&[text.into()], data),
            Err(_) => Err(error),
        })
    }

    /// Rejects a source that is valid as a set of images but not as a stream: a single image file.
    pub fn check_stream_sources(&self) -> Result<()> {
        for origin in self.parts.iter().map(|part| &part.train.origin) {
            if let Origin::Path(path) = origin
                && !(path.is_dir() || archive::is_archive(path))
                && !folder::has_extension(path, &["npy", "npz", "tif", "tiff"])
            {
                return Err(folder::no_images(path));
            }
        }
        Ok(())
    }

    fn of(names: &[String], data: &Path) -> Result<Self> {
        let resolve = |name| Origin::resolve(name, Path::new(""), data);
        let (mut parts, mut canonical) = (Vec::new(), Vec::new());
        for name in names {
            if let Some(&(_, sets, split)) = BENCHMARKS.iter().find(|known| known.0 == name) {
                for set in sets.split(' ') {
                    parts.push(Part::new(Input::from(resolve(set)?), None, Plan { split, ..Plan::default() }));
                }
                canonical.push(name.clone());
                continue;
            }
            let origin = resolve(name)?;
            canonical.push(origin.full_name()?.replace(',', ",,"));
            match origin.file("toml") {
                Some(path) => parts.extend(description::read(path, data)?),
                None => parts.push(Part::new(origin.into(), None, Plan::default())),
            }
        }
        Ok(Self { parts, canonical: canonical.join(",") })
    }
}

/// Splits at commas and drops the spaces after them. A doubled comma is one that belongs to a name.
pub(crate) fn split(text: &str) -> Vec<String> {
    text.replace(",,", "\0").split(',').map(|name| name.trim_start().replace('\0', ",")).collect()
}
