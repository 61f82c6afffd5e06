//! Opening a run's streams, whose files may have been added to, renamed, overwritten or moved since it last ran.

use std::path::{Path, PathBuf};

use tfcl_core::{Error, Result, Seed};
use tfcl_data::{HashCache, Options, Scenario, TrackedScenario, relocate_stream};

use super::{Journal, Leg};
use crate::Resources;
use crate::text::{listed, print_diagnostic};

const HASH_CACHE: &str = "hashes.safetensors";

/// Opens streams for one run.
pub(crate) struct StreamOpener {
    run_directory: PathBuf,
    resources: Resources,
    cache: HashCache,
}

impl StreamOpener {
    pub fn new(run_directory: &Path, resources: &Resources) -> Self {
        let cache = HashCache::load(&run_directory.join(HASH_CACHE));
        Self { run_directory: run_directory.to_owned(), resources: resources.clone(), cache }
    }

    pub(super) fn save_cache(&self, journal: &Journal) -> Result<()> {
        self.cache.save(&self.run_directory.join(HASH_CACHE), 2 * journal.history.count_images())
    }

    /// Adds a leg with the images of `stream` that no leg holds yet, and returns them, unless there are none.
    pub(super) fn add_leg(&self, journal: &mut Journal, stream: &str) -> Result<Option<Scenario>> {
        let data = self.get_data_directory(journal.legs.last())?;
        let scenario = self.open(journal, stream, data.clone(), false)?;
        let canonical = scenario.canonical();
        if let Some(leg) = journal.legs.iter().find(|leg| leg.digest.is_none() && leg.stream == canonical) {
            if scenario.has_hold_out() {
                return Err(describe_unknown_hold_out(leg));
            }
            print_diagnostic(format!(
                "`{stream}` has changed, and a run of format 1 has no content hashes, so all of it counts as new"
            ));
        }
        let relabelled_count =
            journal.config.classifier.as_ref().map(|_| scenario.count_relabelled_images(&journal.history));
        if let Some(count @ 1..) = relabelled_count {
            print_diagnostic(format!(
                "warning: {count} images of `{stream}` were learned under another class, which a run cannot unlearn. \
                 Train a new run to apply the new labels"
            ));
        }
        for (index, leg) in journal.legs.iter_mut().enumerate() {
            if journal.history.has_missing_source(index) && scenario.contains_sources_of(&journal.history, index) {
                leg.stream.clone_from(&canonical);
            }
        }
        append_leg(journal, stream, data, scenario)
    }

    /// Returns the images of leg `index`, to continue with it.
    ///
    /// If they have changed, it returns `None`: the leg then ends at its position, and new legs hold all that is unread.
    pub(super) fn reopen_leg(&self, journal: &mut Journal, index: usize) -> Result<Option<Scenario>> {
        let leg = journal.legs[index].clone();
        let describe_error = |error| describe_unreadable_leg(&leg, error);
        let is_format_1 = leg.format_1_fingerprint.is_some();
        let whole = self.open_leg(journal, index, is_format_1).map_err(describe_error)?;
        let current_length = whole.len();
        journal.legs[index].stream = whole.canonical();
        let remainder =
            if is_format_1 { Some(whole) } else { whole.remove_learned_images(&journal.history.select_before(index)) };
        match remainder.map(|scenario| apply_shuffle(journal, scenario)).filter(|scenario| leg.matches(scenario)) {
            Some(scenario) => {
                if leg.digest.is_none() {
                    adopt_format_1_leg(journal, index, &scenario);
                }
                Ok(Some(prepare_for_training(journal, scenario)))
            }
            None if leg.digest.is_none() => {
                let problem = format!("its images have changed ({} then, {current_length} now)", leg.length);
                Err(describe_error(Error::input(problem)))
            }
            None => {
                *journal = self.replace_unread_legs(journal, index)?;
                Ok(None)
            }
        }
    }

    /// Opens all of the stream of leg `index` as it is now, at its stored path or else where that has moved to.
    ///
    /// With `as_format_1`, `hold_out` selects by position.
    pub fn open_leg(&self, journal: &Journal, index: usize, as_format_1: bool) -> Result<TrackedScenario> {
        let leg = &journal.legs[index];
        let open = |stream: &str| self.open(journal, stream, self.get_data_directory(Some(leg))?, as_format_1);
        let scenario = open(&leg.stream).or_else(|error| {
            let anchors = [&self.run_directory, Path::new(".")].map(|anchor| anchor.canonicalize().unwrap_or_default());
            let is_same_stream = |found: &TrackedScenario| match leg.digest {
                Some(_) => found.contains_sources_of(&journal.history, index),
                None => leg.matches(&apply_shuffle(journal, found.clone())),
            };
            let found = relocate_stream(&leg.stream, &anchors).and_then(|stream| open(&stream).ok());
            found.filter(is_same_stream).ok_or(error)
        })?;
        // Format 1 took the top-level directories as the classes, even where the tree branches deeper.
        let has_other_classes = !scenario.classes().iter().any(|class| journal.classes.contains(class));
        if leg.format_1_fingerprint.is_some() && journal.config.classifier.is_some() && has_other_classes {
            let [current, learned] = [scenario.classes(), &journal.classes].map(listed);
            return Err(Error::input(format!(
                "`{}` has the classes {current}, but the run learned {learned}: train a new run on it",
                leg.name
            )));
        }
        Ok(scenario)
    }

    /// Opens `stream` in the order that a run of format 1 gave it.
    pub fn open_as_format_1(&self, journal: &Journal, stream: &str) -> Result<TrackedScenario> {
        let scenario = self.open(journal, stream, self.get_data_directory(journal.legs.last())?, true)?;
        Ok(apply_shuffle(journal, scenario))
    }

    fn open(&self, journal: &Journal, stream: &str, data: PathBuf, as_format_1: bool) -> Result<TrackedScenario> {
        let options = Options { data, size: journal.config.size, seed: journal.seed };
        match as_format_1 {
            true => TrackedScenario::open_format_1(stream, &options, &self.cache),
            false => TrackedScenario::open(stream, &options, &journal.history, &self.cache),
        }
    }

    /// Returns the directory of data sets: the one that was given, else that of `leg`, else the default.
    fn get_data_directory(&self, leg: Option<&Leg>) -> Result<PathBuf> {
        let stored = leg.filter(|_| self.resources.data.is_none()).map(|leg| leg.data.clone());
        let data = stored.unwrap_or_else(|| self.resources.data());
        std::path::absolute(&data).map_err(Error::io(&data))
    }

    /// Returns `journal` with leg `index` ended at its position, and with it and the later legs planned again.
    fn replace_unread_legs(&self, journal: &Journal, index: usize) -> Result<Journal> {
        let mut replaced = journal.clone();
        replaced.legs.truncate(index + 1);
        let ended = &mut replaced.legs[index];
        ended.length = ended.position;
        ended.domains.truncate(ended.reached);
        for (index, leg) in journal.legs.iter().enumerate().skip(index) {
            replaced.history.truncate_stream(index, leg.position);
        }
        for (index, leg) in journal.legs.iter().enumerate().skip(index) {
            let scenario = self.open_leg(journal, index, false).map_err(|error| describe_unreadable_leg(leg, error))?;
            append_leg(&mut replaced, &leg.name, leg.data.clone(), scenario)?;
        }
        Ok(replaced)
    }
}

/// Returns the error for a `leg` that cannot be read further because of `cause`.
pub(super) fn describe_unreadable_leg(leg: &Leg, cause: Error) -> Error {
    let Leg { name, position, .. } = leg;
    match cause {
        Error::Cancelled => cause,
        _ => Error::input(format!(
            "cannot continue `{name}` from image {position}: {cause}. Restore it and run `tfcl resume`, adding \
             --stream if it has moved, or --abandon to give up the rest of it"
        )),
    }
}

/// Returns the error for a `leg` of format 1 that has a `hold_out`, and whose files changed before they were hashed.
pub(crate) fn describe_unknown_hold_out(leg: &Leg) -> Error {
    Error::input(format!(
        "`{0}` has changed since training, and a run of format 1 does not record which images `hold_out` selected. \
         Restore its files and run `tfcl resume` with `--stream {0}` once, after which they may change",
        leg.name
    ))
}

/// Records the content of leg `index`, of format 1, from a `scenario` that matches it.
pub(super) fn adopt_format_1_leg(journal: &mut Journal, index: usize, scenario: &TrackedScenario) {
    let leg = &mut journal.legs[index];
    (leg.stream, leg.digest) = (scenario.canonical(), Some(scenario.compute_stream_digest()));
    scenario.record(&mut journal.history, index);
    journal.history.truncate_stream(index, leg.position + leg.count_unread());
}

/// Returns `scenario` in the order that the run's settings ask for.
pub(crate) fn apply_shuffle(journal: &Journal, scenario: TrackedScenario) -> TrackedScenario {
    if journal.config.shuffle { scenario.shuffled(Seed::new(journal.seed).derive("shuffle")) } else { scenario }
}

fn append_leg(journal: &mut Journal, name: &str, data: PathBuf, whole: TrackedScenario) -> Result<Option<Scenario>> {
    let Some(remainder) = whole.remove_learned_images(&journal.history) else { return Ok(None) };
    let scenario = apply_shuffle(journal, remainder);
    journal.add_classes(&scenario)?;
    scenario.record(&mut journal.history, journal.legs.len());
    journal.legs.push(Leg::new(name, data, &scenario));
    Ok(Some(prepare_for_training(journal, scenario)))
}

/// Removes the test images that are trained on, so that the probes hold none.
fn prepare_for_training(journal: &Journal, mut scenario: TrackedScenario) -> Scenario {
    scenario.remove_trained_test_images(&journal.history);
    scenario.into_scenario()
}
