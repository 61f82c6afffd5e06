//! The content of the streams that a run has learned or is about to learn.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use serde::{Deserialize, Serialize};
use tfcl_core::{Error, Result, State};

use super::ContentHash;

/// A source, as one stream saw it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct SourceRecord {
    /// An absolute path, or the name of a data set.
    pub location: String,
    /// For each `hold_out` that was applied to the source, the images that it selected.
    pub held_out: Vec<Vec<ContentHash>>,
}

/// One stream's sources and images.
#[derive(Clone, Debug, Default)]
pub(super) struct StreamRecord {
    pub sources: Vec<SourceRecord>,
    /// For each stream position, an index into `sources`, the image's hash and the hash of its class name.
    pub images: Vec<[u64; 3]>,
}

/// All that the streams took from one location.
#[derive(Debug, Default)]
pub(crate) struct KnownSource<'a> {
    location: &'a str,
    /// How many times each image was taken.
    pub(super) counts: HashMap<ContentHash, usize>,
    pub held_out: Vec<&'a [ContentHash]>,
}

impl KnownSource<'_> {
    /// Whether the source at `location`, whose images have `hashes`, is this source.
    ///
    /// At another path it is if it shares most of the smaller one's images (a copy, a parent directory or a
    /// subdirectory), or shares any and this one is missing (a move). Sources that only have a few frames in common are
    /// distinct.
    pub fn matches(&self, location: &str, hashes: &[ContentHash]) -> bool {
        if self.location == location || [self.location, location].iter().any(|path| Path::new(path).is_relative()) {
            return self.location == location;
        }
        let mut shared = HashMap::<_, usize>::new();
        for hash in hashes.iter().filter(|hash| self.counts.contains_key(hash)) {
            *shared.entry(hash).or_default() += 1;
        }
        let shared_count: usize = shared.into_iter().map(|(hash, count)| count.min(self.counts[hash])).sum();
        shared_count > 0
            && (2 * shared_count > hashes.len().min(self.counts.values().sum()) || is_missing(self.location))
    }
}

/// The images of a sequence of streams, by content hash and source. It takes 24 bytes an image.
#[derive(Clone, Debug, Default)]
pub struct History(pub(super) BTreeMap<usize, StreamRecord>);

impl History {
    /// Returns the history of the streams whose index is below `stream_index`.
    #[must_use]
    pub fn select_before(&self, stream_index: usize) -> Self {
        Self(self.0.range(..stream_index).map(|(&index, record)| (index, record.clone())).collect())
    }

    /// Marks the images of stream `stream_index` from position `length` on as not learned.
    pub fn truncate_stream(&mut self, stream_index: usize, length: u64) {
        self.0.entry(stream_index).and_modify(|record| record.images.truncate(length as usize));
    }

    /// Whether stream `stream_index` took images from a path that no longer exists.
    pub fn has_missing_source(&self, stream_index: usize) -> bool {
        self.0.get(&stream_index).is_some_and(|record| record.sources.iter().any(|source| is_missing(&source.location)))
    }

    /// Returns the number of images in all streams.
    pub fn count_images(&self) -> usize {
        self.0.values().map(|record| record.images.len()).sum()
    }

    /// Converts it to a state, for a checkpoint.
    pub fn save(&self) -> Result<State> {
        let sources: BTreeMap<_, _> = self.0.iter().map(|(index, record)| (index, &record.sources)).collect();
        let add_images = |state: State, (index, record): (&usize, &StreamRecord)| {
            state.with_u64(&format!("images.{index}"), record.images.as_flattened())
        };
        self.0.iter().fold(State::new(), add_images).with_value("sources", &sources)
    }

    /// Restores what [`History::save`] returned.
    pub fn load(state: &State) -> Result<Self> {
        let load_record = |(index, sources): (usize, Vec<SourceRecord>)| {
            let key = format!("images.{index}");
            let images: Vec<[u64; 3]> = state.u64(&key)?.as_chunks().0.to_vec();
            match images.iter().find(|&&[source, ..]| source >= sources.len() as u64) {
                Some([source, ..]) => Err(Error::state(key, format!("refers to source {source} of {}", sources.len()))),
                None => Ok((index, StreamRecord { sources, images })),
            }
        };
        state.value::<BTreeMap<_, _>>("sources")?.into_iter().map(load_record).collect::<Result<_>>().map(Self)
    }

    /// Groups the images of all streams by location.
    pub(crate) fn group_by_source(&self) -> Vec<KnownSource<'_>> {
        group_by_source(self.0.values())
    }
}

fn is_missing(location: &str) -> bool {
    Path::new(location).is_absolute() && !Path::new(location).exists()
}

pub(super) fn group_by_source<'a>(records: impl Iterator<Item = &'a StreamRecord>) -> Vec<KnownSource<'a>> {
    let (mut known, mut indices) = (Vec::<KnownSource>::new(), HashMap::new());
    for record in records {
        let mut known_indices = Vec::new();
        for SourceRecord { location, held_out } in &record.sources {
            let index = *indices.entry(location).or_insert_with(|| {
                known.push(KnownSource { location, ..KnownSource::default() });
                known.len() - 1
            });
            known[index].held_out.extend(held_out.iter().map(Vec::as_slice));
            known_indices.push(index);
        }
        for &[source, hash, _] in &record.images {
            *known[known_indices[source as usize]].counts.entry(hash).or_default() += 1;
        }
    }
    known
}
