//! One of a run's streams, and how far it has been read.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tfcl_data::TrackedScenario;

/// The images of one stream that the earlier legs did not hold.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Leg {
    /// The stream as it was typed.
    pub name: String,
    /// The stream with absolute paths.
    pub stream: String,
    /// The directory of data sets at the time.
    pub data: PathBuf,
    /// A hash of its images' content and order. A leg of format 1 has none until it is found unchanged.
    pub digest: Option<u64>,
    /// For a leg of format 1, a checksum of its file names and their order.
    pub format_1_fingerprint: Option<u32>,
    /// Its domains' names.
    pub domains: Vec<String>,
    /// Its item count.
    pub length: u64,
    /// How many of them have been read.
    pub position: u64,
    /// The positions of those that could not be decoded, in ascending order.
    pub skipped_positions: Vec<u64>,
    /// How many of its segments the learner has passed.
    pub passed: usize,
    /// How many of its domains those reach.
    pub reached: usize,
    /// Whether the rest was given up.
    pub abandoned: bool,
    /// Whether the learner has finished it.
    pub finished: bool,
    /// Whether it holds only public data sets.
    pub public: bool,
}

impl Leg {
    pub(super) fn new(name: &str, data: PathBuf, scenario: &TrackedScenario) -> Self {
        Self {
            name: name.to_owned(),
            stream: scenario.canonical(),
            data,
            digest: Some(scenario.compute_stream_digest()),
            format_1_fingerprint: None,
            domains: scenario.domains().iter().map(|domain| domain.name.clone()).collect(),
            length: scenario.len(),
            position: 0,
            skipped_positions: Vec::new(),
            passed: 0,
            reached: 0,
            abandoned: false,
            finished: false,
            public: scenario.is_public(),
        }
    }

    /// Returns how many items are still to be read.
    pub(super) fn count_unread(&self) -> u64 {
        if self.abandoned { 0 } else { self.length - self.position }
    }

    /// Returns how many of the items before `position` are images, as far as they have been read.
    pub(crate) fn count_images_before(&self, position: u64) -> u64 {
        position - self.skipped_positions.partition_point(|&skipped| skipped < position) as u64
    }

    /// Whether `scenario` has this leg's images, in its order. Without a digest only their names are compared.
    pub(crate) fn matches(&self, scenario: &TrackedScenario) -> bool {
        match self.digest {
            Some(digest) => digest == scenario.compute_stream_digest(),
            None => self.format_1_fingerprint == Some(scenario.fingerprint()),
        }
    }
}
