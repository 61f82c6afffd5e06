//! Images to score, reconstruct or encode, where order of arrival and domains play no part.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::path::{Path, PathBuf};

use tfcl_core::{Error, Images, Result, Shape, check};

use crate::origin::Origin;
use crate::playlist::Playlist;
use crate::sets::Split;
use crate::spec::Spec;
use crate::{Batches, Options, Scenario, Skipped};

/// The longest side that an image may be given, or keep.
const LONGEST_SIDE: usize = 1024;

/// The side for images with no native size to keep: what the FID network takes in.
const COMMON_SIDE: usize = 299;

/// A list of images, each decoded when it is asked for.
#[derive(Clone)]
pub struct ImageSet(Playlist);

impl ImageSet {
    /// Opens an image file, or anything that [`Scenario::open`] takes. Images come once each, in their own order.
    ///
    /// The suffix `:test` selects the test images, and `:train` or none the training images.
    ///
    /// Images are cropped and resized to `size`, from 8 to 1,024. With `None`, named sets have 32 pixels, and other
    /// images keep their size if all share one with no side above 1,024. Otherwise they have 299.
    pub fn open(spec: &str, data: &Path, size: Option<usize>) -> Result<Self> {
        let side = size.unwrap_or(COMMON_SIDE);
        check::within("size", side, 8..=LONGEST_SIDE)?;
        let (name, split) = match spec.rsplit_once(':') {
            _ if Origin::resolve(spec, Path::new(""), data).is_ok() => (spec, Split::Train),
            Some((name, "train")) => (name, Split::Train),
            Some((name, "test")) => (name, Split::Test),
            _ => (spec, Split::Train),
        };
        let options = Options { data: data.into(), ..Options::default() };
        let scenario = Scenario::build(Spec::parse(name, data)?, Shape::rgb(side), &options)?;
        if let Some(domain) = scenario.domains().iter().find(|domain| split == Split::Test && !domain.held_out) {
            return Err(Error::input(format!("{spec}: {} has no test images; leave out `:test`", domain.name)));
        }
        let mut list = scenario.whole(split);
        if size.is_none() {
            list.shape = native_shape(&list).unwrap_or(list.shape);
        }
        Ok(Self(list))
    }

    /// How many items there are, counting those that will turn out to be damaged.
    pub fn len(&self) -> usize {
        self.0.items.len()
    }

    /// Whether there are none, which is never so: an empty set is refused.
    pub fn is_empty(&self) -> bool {
        self.0.items.is_empty()
    }

    /// The shape of every image.
    pub fn shape(&self) -> Shape {
        self.0.shape
    }

    /// As [`Scenario::fingerprint`].
    pub fn fingerprint(&self) -> u32 {
        self.0.fingerprint()
    }

    /// Whether `path` is one of the files that it reads.
    pub fn reads(&self, path: &Path) -> bool {
        let Ok(path) = path.canonicalize() else { return false };
        let files: BTreeSet<_> =
            self.0.items.iter().filter_map(|&item| self.0.source(item).file(item.index as usize)).collect();
        files.iter().any(|file| file.canonicalize().is_ok_and(|file| file == path))
    }

    /// The file of the item at `position`, unless it is of a named set, and that item's place in its source.
    pub fn origin(&self, position: usize) -> Option<(Option<PathBuf>, usize)> {
        let item = self.0.items.get(position)?;
        Some((self.0.source(*item).file(item.index as usize), item.index as usize))
    }

    /// Returns the index of the item at `position` within its file or data set, unless it is a file's only image.
    pub fn get_index_in_file(&self, position: usize) -> Option<usize> {
        let item = self.0.items.get(position)?;
        self.0.source(*item).get_index_in_file(item.index as usize)
    }

    /// Splits the set by stored image size, in order of first appearance. No part crops or resizes its images.
    pub fn group_by_native_size(&self) -> Vec<Self> {
        let (mut groups, mut group_indices) = (Vec::<(Shape, Vec<_>)>::new(), HashMap::new());
        for &item in self.0.items.iter() {
            let shape = self.0.source(item).native_shape(item.index as usize).unwrap_or(self.0.shape);
            let group_index = *group_indices.entry((shape.height, shape.width)).or_insert_with(|| {
                groups.push((shape, Vec::new()));
                groups.len() - 1
            });
            groups[group_index].1.push(item);
        }
        groups.into_iter().map(|(shape, items)| Self(Playlist { shape, ..self.0.with(items) })).collect()
    }

    /// The first `count` items alone.
    #[must_use]
    pub fn first(&self, count: usize) -> Self {
        Self(self.0.with(self.0.items.iter().copied().take(count).collect()))
    }

    /// At most `count` evenly spaced items, from the first on.
    #[must_use]
    pub fn spread(&self, count: usize) -> Self {
        Self(self.0.with(crate::playlist::spread(&self.0.items, count, crate::playlist::Phase::Start)))
    }

    /// Batches of `size` images.
    pub fn batches(&self, size: usize) -> Batches {
        self.0.batches(0, size)
    }

    /// Decodes the first `limit` items, or all. It is an error if every one of them is damaged.
    pub fn load(&self, limit: Option<usize>) -> Result<(Images, Vec<Skipped>)> {
        self.first(limit.unwrap_or(usize::MAX)).0.load().map(|batch| (batch.images, batch.skipped))
    }
}

fn native_shape(list: &Playlist) -> Option<Shape> {
    let mut shapes = list.items.iter().filter_map(|&item| list.source(item).native_shape(item.index as usize));
    let first = shapes.next().filter(|shape| shape.values() > 0 && shape.height.max(shape.width) <= LONGEST_SIDE)?;
    shapes.all(|shape| shape == first).then_some(first)
}

impl fmt::Debug for ImageSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a set of {} images of {}", self.len(), self.shape())
    }
}
