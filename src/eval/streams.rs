//! The streams whose test images a run is evaluated on.

use std::path::Path;

use tfcl_core::{Error, Result};
use tfcl_data::Scenario;

use crate::Resources;
use crate::run::{Journal, Leg, StreamOpener, apply_shuffle, describe_unknown_hold_out};

/// A run's streams as they are now. Each domain is in one of them, as it would otherwise compete with itself.
pub(super) struct TestStreams {
    pub scenarios: Vec<Scenario>,
    /// How many test images were removed because the run trained on the same content.
    pub trained_image_count: usize,
    /// Whether the run has a single leg, and its images and their order are unchanged.
    pub is_single_unchanged_leg: bool,
}

impl TestStreams {
    pub fn open(run_directory: &Path, journal: &Journal, resources: &Resources) -> Result<Self> {
        let opener = StreamOpener::new(run_directory, resources);
        let mut streams = Self { scenarios: Vec::new(), trained_image_count: 0, is_single_unchanged_leg: false };
        for index in list_latest_legs(&journal.legs) {
            let leg = &journal.legs[index];
            let scenario = opener.open_leg(journal, index, leg.digest.is_none())?;
            let is_unchanged = leg.matches(&apply_shuffle(journal, scenario.clone()));
            if leg.digest.is_none() && scenario.has_hold_out() && !is_unchanged {
                return Err(describe_unknown_hold_out(leg));
            }
            streams.is_single_unchanged_leg = is_unchanged && journal.legs.len() == 1;
            let remainder = streams.scenarios.iter().try_fold(scenario, |new, known| new.remove_domains_of(known));
            if let Some(mut scenario) = remainder {
                streams.trained_image_count += scenario.remove_trained_test_images(&journal.history);
                streams.scenarios.push(scenario.into_scenario());
            }
        }
        if streams.scenarios.is_empty() {
            return Err(Error::file(run_directory, "has no stream left to take test images from"));
        }
        Ok(streams)
    }
}

/// Returns the index of each stream's latest leg, in the order of the streams' first legs.
fn list_latest_legs(legs: &[Leg]) -> Vec<usize> {
    let mut indices = Vec::<usize>::new();
    for (index, leg) in legs.iter().enumerate().filter(|(_, leg)| !leg.abandoned && leg.length > 0) {
        match indices.iter_mut().find(|earlier| legs[**earlier].stream == leg.stream) {
            Some(earlier) => *earlier = index,
            None => indices.push(index),
        }
    }
    indices
}
