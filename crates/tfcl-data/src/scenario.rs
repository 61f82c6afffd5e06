//! A stream of images, with the labels and boundaries that only an evaluator may know.

mod blur;
mod builder;
mod classes;
mod evaluation;
mod groups;
mod hold_out;
mod integrity;
mod library;
mod subset;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use rand::seq::SliceRandom;
use tfcl_core::{Images, Result, Seed, Shape, Stream};

use crate::labelled::{InMemory, Variant};
use crate::part::Plan;
use crate::playlist::{Item, Playlist};
use crate::spec::Spec;
use crate::{Batch, Batches, HashCache, History, Labelled, Options};
use builder::{Builder, Sources};
pub(crate) use hold_out::HoldOut;

/// The size of the batches of [`Scenario::stream`], as in both papers.
const BATCH: usize = 64;

/// A stretch of the stream that shows one domain.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Segment {
    /// A position in [`Scenario::domains`].
    pub domain: usize,
    /// The positions of its items. A blurred boundary lies in the middle of the blur.
    pub range: Range<u64>,
}

/// One source, or one group of its classes. It may return in several segments.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Domain {
    /// A name that no other domain of the stream has, such as `mnist (0, 1)`.
    pub name: String,
    /// Whether it has test images that are kept out of the stream.
    pub held_out: bool,
}

/// The items of one domain, in the order of their source.
#[derive(Clone)]
struct Holdings {
    source: usize,
    train: Vec<Item>,
    test: Option<Vec<Item>>,
}

/// A stream, and what only the evaluator may know about it.
#[derive(Clone)]
pub struct Scenario {
    canonical: String,
    pub(crate) list: Playlist,
    /// Whether each source is a data set and not a user's files.
    pub(crate) named: Vec<bool>,
    /// Each source's absolute path, or its name if it is a data set.
    pub(crate) locations: Vec<String>,
    /// The test items that each `hold_out` selected.
    pub(crate) held_out: Vec<Vec<Item>>,
    classes: Vec<String>,
    segments: Vec<Segment>,
    domains: Vec<Domain>,
    holdings: Vec<Holdings>,
}

impl Scenario {
    /// Opens a comma-separated list of benchmarks, data sets, folders, `.npy` files and TOML descriptions.
    ///
    /// Named sets are read now, and downloaded if they are missing. Folders are only listed.
    pub fn open(spec: &str, options: &Options) -> Result<Self> {
        let (history, cache) = (&History::default(), &HashCache::default());
        Self::open_with_hold_out(spec, options, HoldOut::Stratified { history, cache })
    }

    pub(crate) fn open_with_hold_out(spec: &str, options: &Options, hold_out: HoldOut) -> Result<Self> {
        let shape = options.shape()?;
        let spec = Spec::parse(spec, &options.data)?;
        spec.check_stream_sources()?;
        Self::build_with_hold_out(spec, shape, options, hold_out)
    }

    /// Streams a data set that is already in memory, in `groups` shuffled segments of consecutive classes.
    ///
    /// Its [`canonical`](Self::canonical) is `name`, which [`open`](Self::open) does not know.
    pub fn from_memory(name: &str, train: Labelled, test: Labelled, groups: usize, options: &Options) -> Result<Self> {
        let (shape, mut builder) = (options.shape()?, Builder::new(options.seed, HoldOut::EvenlySpaced));
        let [train, test] = [train, test].map(|data| {
            let classes = (0..data.classes()).map(|class| class.to_string()).collect();
            builder.library.add(Arc::new(InMemory { data: data.into(), classes, variant: Variant::Plain }), true)
        });
        let plan = Plan { split: (groups != 1).then_some(groups), ..Plan::default() };
        builder.add(name, Sources { train, test: Some(test), hold_out: None }, &plan)?;
        Ok(builder.finish(shape, name.into()))
    }

    pub(crate) fn build(spec: Spec, shape: Shape, options: &Options) -> Result<Self> {
        let (history, cache) = (&History::default(), &HashCache::default());
        Self::build_with_hold_out(spec, shape, options, HoldOut::Stratified { history, cache })
    }

    fn build_with_hold_out(spec: Spec, shape: Shape, options: &Options, hold_out: HoldOut) -> Result<Self> {
        let mut builder = Builder::new(options.seed, hold_out);
        spec.parts.iter().try_for_each(|part| builder.open(part, &options.data))?;
        let scenario = builder.finish(shape, spec.canonical);
        scenario.check_integrity().map(|()| scenario)
    }

    /// The same images in one random order, which is no longer a continual task. The segments keep their positions.
    #[must_use]
    pub fn shuffled(self, seed: Seed) -> Self {
        let mut items = self.list.items.to_vec();
        items.shuffle(&mut seed.rng());
        Self { list: self.list.with(items), ..self }
    }

    /// A spec that, with the same [`Options`], reopens this stream from any working directory.
    pub fn canonical(&self) -> String {
        self.canonical.clone()
    }

    /// A checksum of the image size and of the list and order of items.
    ///
    /// It covers the pixels of named sets, the names of image files, and the first and last image of an array.
    pub fn fingerprint(&self) -> u32 {
        self.list.fingerprint()
    }

    /// Whether a `hold_out` selected any of the test images.
    pub fn has_hold_out(&self) -> bool {
        !self.held_out.is_empty()
    }

    /// Whether every source is a named data set, and none is a user's files.
    pub fn is_public(&self) -> bool {
        self.named.iter().all(|&is_named| is_named)
    }

    /// The shape of every image.
    pub fn shape(&self) -> Shape {
        self.list.shape
    }

    /// How many items there are, counting those that will turn out to be damaged.
    pub fn len(&self) -> u64 {
        self.list.items.len() as u64
    }

    /// Whether there are none, which is never so: an empty stream is refused.
    pub fn is_empty(&self) -> bool {
        self.list.items.is_empty()
    }

    /// The segments, in order and without gaps.
    pub fn segments(&self) -> &[Segment] {
        &self.segments
    }

    /// The domains, in order of first appearance.
    pub fn domains(&self) -> &[Domain] {
        &self.domains
    }

    /// The name of each label. Sources share the classes that they call by the same name.
    pub fn classes(&self) -> &[String] {
        &self.classes
    }

    /// Batches of `size` images from position `from` on.
    pub fn batches(&self, from: u64, size: usize) -> Batches {
        self.list.batches(from, size)
    }

    /// What a learner may see: the images alone, 64 at a time. Skipped files are named on standard error.
    pub fn stream(&self) -> impl Stream + use<> {
        let images = self.batches(0, BATCH).map(|batch| batch.map(Batch::into_images));
        images.filter(|images| !images.as_ref().is_ok_and(Images::is_empty))
    }
}

impl fmt::Debug for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} images of {} in {} segments", self.canonical, self.len(), self.shape(), self.segments.len())
    }
}
