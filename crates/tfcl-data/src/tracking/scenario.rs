//! A stream whose images are hashed.

use std::collections::HashSet;
use std::ops::Deref;

use tfcl_core::{Result, Seed};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::history::{KnownSource, SourceRecord, StreamRecord, group_by_source};
use super::{ContentHash, HashCache, History};
use crate::playlist::Item;
use crate::scenario::HoldOut;
use crate::{Options, Scenario};

/// A [`Scenario`] with the content hash of every image of its sources.
#[derive(Clone, Debug)]
pub struct TrackedScenario {
    scenario: Scenario,
    /// By source, then by index in the source.
    hashes: Vec<Vec<ContentHash>>,
}

impl TrackedScenario {
    /// Opens `spec` as [`Scenario::open`] does, except that a source in `history` keeps its held-out images.
    pub fn open(spec: &str, options: &Options, history: &History, cache: &HashCache) -> Result<Self> {
        Self::new(Scenario::open_with_hold_out(spec, options, HoldOut::Stratified { history, cache })?, cache)
    }

    /// Opens `spec` as a run of format 1 did, in which `hold_out` selects evenly spaced images.
    pub fn open_format_1(spec: &str, options: &Options, cache: &HashCache) -> Result<Self> {
        Self::new(Scenario::open_with_hold_out(spec, options, HoldOut::EvenlySpaced)?, cache)
    }

    /// Hashes the images of `scenario`.
    pub fn new(scenario: Scenario, cache: &HashCache) -> Result<Self> {
        let hashes = scenario.list.sources.iter().map(|source| cache.hash_source(source.as_ref()));
        Ok(Self { hashes: hashes.collect::<Result<_>>()?, scenario })
    }

    /// Returns the scenario without the hashes.
    pub fn into_scenario(self) -> Scenario {
        self.scenario
    }

    /// As [`Scenario::shuffled`].
    #[must_use]
    pub fn shuffled(self, seed: Seed) -> Self {
        Self { scenario: self.scenario.shuffled(seed), ..self }
    }

    /// Returns a hash of the content, order and class names of the stream's images, and of its segments. It does not
    /// depend on file names or paths.
    pub fn compute_stream_digest(&self) -> u64 {
        let mut hasher = Xxh3::new();
        self.digest_items(&mut hasher, self.list.items.iter());
        self.segments().iter().for_each(|segment| hasher.update(&segment.range.end.to_le_bytes()));
        hasher.digest()
    }

    /// Returns a hash of the stream and of its test images.
    pub fn compute_content_digest(&self) -> u64 {
        let mut hasher = Xxh3::with_seed(self.compute_stream_digest());
        self.digest_items(&mut hasher, self.iter_test_items());
        hasher.digest()
    }

    /// Adds the stream to `history`, under `stream_index`.
    pub fn record(&self, history: &mut History, stream_index: usize) {
        let describe_source = |(source, location): (usize, &String)| {
            let splits = self.held_out.iter().filter(|items| items.iter().any(|item| item.source as usize == source));
            let held_out = splits.map(|items| items.iter().map(|&item| self.get_hash(item)).collect()).collect();
            SourceRecord { location: location.clone(), held_out }
        };
        let sources = self.locations.iter().enumerate().map(describe_source).collect();
        let images = self
            .list
            .items
            .iter()
            .map(|&item| [item.source.into(), self.get_hash(item), self.hash_class(item)])
            .collect();
        history.0.insert(stream_index, StreamRecord { sources, images });
    }

    /// Returns the stream without the images that `history` has from the same sources, or `None` if none is left. Of
    /// an image that was learned `n` times, the first `n` occurrences are removed. Images that `history` holds out of
    /// those sources are removed too.
    pub fn remove_learned_images(self, history: &History) -> Option<Self> {
        let mut known = history.group_by_source();
        let matches: Vec<Vec<usize>> = (0..self.hashes.len())
            .map(|source| (0..known.len()).filter(|&index| self.is_same_source(source, &known[index])).collect())
            .collect();
        let collect_held_out = |indices: &Vec<usize>| {
            indices.iter().flat_map(|&index| known[index].held_out.concat()).collect::<HashSet<_>>()
        };
        let held_out: Vec<_> = matches.iter().map(collect_held_out).collect();
        let is_new = |&item: &Item| {
            let decrement_count = |&index: &usize| {
                let count = known[index].counts.get_mut(&self.get_hash(item)).filter(|count| **count > 0);
                count.map(|count| *count -= 1).is_some()
            };
            !held_out[item.source as usize].contains(&self.get_hash(item))
                && !matches[item.source as usize].iter().any(decrement_count)
        };
        let mask: Vec<_> = self.list.items.iter().map(is_new).collect();
        Some(Self { scenario: self.scenario.retain_positions(&mask)?, ..self })
    }

    /// Returns the stream without the domains that `other` has too, under the same name and from the same source, or
    /// `None` if no domain is left.
    pub fn remove_domains_of(self, other: &Scenario) -> Option<Self> {
        Some(Self { scenario: self.scenario.remove_domains_of(other)?, ..self })
    }

    /// Removes the test images that are also in this stream or in `history`, and returns their number. A named data set
    /// keeps its published test split.
    pub fn remove_trained_test_images(&mut self, history: &History) -> usize {
        let is_checked = |item: &Item| !self.named[item.source as usize];
        let test_items: Vec<_> = self.iter_test_items().copied().filter(is_checked).collect();
        if test_items.is_empty() {
            return 0;
        }
        let earlier = history.0.values().flat_map(|record| &record.images).map(|&[_, hash, _]| hash);
        let trained: HashSet<_> = self.list.items.iter().map(|&item| self.get_hash(item)).chain(earlier).collect();
        let copies: HashSet<_> =
            test_items.into_iter().filter(|&item| trained.contains(&self.get_hash(item))).collect();
        self.scenario.retain_test_items(|item| !copies.contains(item));
        copies.len()
    }

    /// Returns how many of the stream's images `history` has, but only under other classes.
    pub fn count_relabelled_images(&self, history: &History) -> usize {
        let images = || history.0.values().flat_map(|record| &record.images);
        let hashes: HashSet<_> = images().map(|&[_, hash, _]| hash).collect();
        let pairs: HashSet<_> = images().map(|&[_, hash, class]| (hash, class)).collect();
        let items = self.list.items.iter().filter(|&&item| hashes.contains(&self.get_hash(item)));
        items.filter(|&&item| !pairs.contains(&(self.get_hash(item), self.hash_class(item)))).count()
    }

    /// Whether every source that stream `stream_index` of `history` took images from is among these sources.
    pub fn contains_sources_of(&self, history: &History, stream_index: usize) -> bool {
        let is_present = |known: &KnownSource| (0..self.hashes.len()).any(|source| self.is_same_source(source, known));
        let mut known = group_by_source(history.0.get(&stream_index).into_iter());
        known.retain(|known| !known.counts.is_empty());
        !known.is_empty() && known.iter().all(is_present)
    }

    fn is_same_source(&self, source: usize, known: &KnownSource) -> bool {
        known.matches(&self.locations[source], &self.hashes[source])
    }

    fn get_hash(&self, item: Item) -> ContentHash {
        self.hashes[item.source as usize][item.index as usize]
    }

    fn get_class(&self, item: Item) -> &str {
        item.label.map_or("", |label| &self.classes()[label as usize])
    }

    fn hash_class(&self, item: Item) -> u64 {
        xxh3_64(self.get_class(item).as_bytes())
    }

    fn digest_items<'a>(&self, hasher: &mut Xxh3, items: impl Iterator<Item = &'a Item>) {
        for &item in items {
            hasher.update(&self.get_hash(item).to_le_bytes());
            hasher.update(self.get_class(item).as_bytes());
        }
    }
}

impl Deref for TrackedScenario {
    type Target = Scenario;

    fn deref(&self) -> &Scenario {
        &self.scenario
    }
}
