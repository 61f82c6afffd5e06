//! What a run's checkpoint holds beside the learner.

use std::collections::{HashSet, VecDeque};
use std::path::Path;

use serde::{Deserialize, Serialize};
use tfcl_core::checkpoint::{self, Checkpoint};
use tfcl_core::{Error, Images, Learner, Result, Seed, State};
use tfcl_data::{Batch, History, Scenario, Skipped};

use super::extension::Continuation;
use super::{Job, Leg, Measurement, Rollback};
use crate::format::read_journal;
use crate::{Config, Memorization, Resources};

/// How many skipped files the report names. The event log names them all.
const NAMED: usize = 50;

/// A run's settings, streams and measurements.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Journal {
    /// The settings.
    pub config: Config,
    /// The seed.
    pub seed: u64,
    /// The streams, in order.
    pub legs: Vec<Leg>,
    /// For a classifier, the name of each label. Streams share the classes that they call by the same name.
    pub classes: Vec<String>,
    /// The rows of the forgetting matrices.
    pub measurements: Vec<Measurement>,
    /// How many files could not be decoded.
    pub skipped: u64,
    /// The first of them, each with the reason.
    pub skipped_files: Vec<(String, String)>,
    /// The length of the event log, in bytes.
    pub(crate) log_length: u64,
    /// The content of the legs. It is stored as arrays beside the JSON.
    #[serde(skip)]
    pub(crate) history: History,
    /// The checkpoint that an extension continues from, once the last leg has been read.
    pub(super) continuation: Option<Continuation>,
    /// How much the models copied their training images at the end of the last finished stream.
    pub memorization: Option<Memorization>,
    /// Each time that training diverged. The learning rate scales of the last one apply.
    pub rollbacks: Vec<Rollback>,
    /// The run's own pending work.
    pub(super) jobs: VecDeque<Job>,
    /// Whether the pictures on disk were screened for private images when they were written.
    pub(super) pictures_screened: bool,
}

impl Journal {
    pub(super) fn new(config: Config, seed: u64) -> Self {
        Self {
            config,
            seed,
            legs: Vec::new(),
            classes: Vec::new(),
            measurements: Vec::new(),
            skipped: 0,
            skipped_files: Vec::new(),
            log_length: 0,
            history: History::default(),
            continuation: None,
            memorization: None,
            rollbacks: Vec::new(),
            jobs: VecDeque::new(),
            pictures_screened: true,
        }
    }

    /// Reads the checkpoint of the run in `folder`, and its journal.
    pub fn open(folder: &Path) -> Result<(Checkpoint, Self)> {
        Self::expect_run(folder)?;
        let checkpoint = Checkpoint::open(folder)?;
        Self::read(folder, &checkpoint).map(|journal| (checkpoint, journal))
    }

    pub(super) fn read(folder: &Path, checkpoint: &Checkpoint) -> Result<Self> {
        let (state, format) = (checkpoint.extra(), checkpoint.get_format());
        read_journal(&state, format).map_err(|error| Error::file(folder.join(checkpoint::FILE), error))
    }

    pub(super) fn restore_learner(&self, checkpoint: &Checkpoint, resources: &Resources) -> Result<Learner> {
        let mut learner = self.config.learner(Seed::new(self.seed), resources)?;
        checkpoint.restore(&mut learner)?;
        let (expert_scale, student_scale) = self.get_rate_scales();
        learner.set_learning_rate_scales(expert_scale, student_scale);
        Ok(learner)
    }

    /// Returns the factors on the learning rates of the experts and of the student.
    pub(super) fn get_rate_scales(&self) -> (f32, f32) {
        self.rollbacks.last().map_or((1.0, 1.0), |last| (last.expert_rate_scale, last.student_rate_scale))
    }

    /// Whether pictures may show real images: all streams are public, or `run.show_private_images` is set.
    pub(crate) fn may_show_real_images(&self) -> bool {
        self.config.run.show_private_images || self.legs.iter().all(|leg| leg.public)
    }

    /// Whether the pictures on disk may go into the report.
    pub(crate) fn may_share_pictures(&self) -> bool {
        self.pictures_screened || self.may_show_real_images()
    }

    /// Returns how many of the reached domains belong to the latest leg that has reached any.
    pub(super) fn count_latest_domains(&self) -> usize {
        self.legs.iter().map(|leg| leg.reached).rfind(|&count| count > 0).unwrap_or(0)
    }

    pub(super) fn expect_run(folder: &Path) -> Result<()> {
        if folder.join(checkpoint::FILE).exists() {
            return Ok(());
        }
        Err(Error::file(folder, format!("is not a run's folder: it holds no {}", checkpoint::FILE)))
    }

    pub(super) fn save(&self) -> Result<State> {
        State::new().with_child("history", self.history.save()?).with_value("journal", self)
    }

    /// Whether every stream has been learned.
    pub fn is_finished(&self) -> bool {
        self.legs.iter().all(|leg| leg.finished)
    }

    /// Gives up the unread items of leg `index`, if there are any. A later stream can add them again.
    pub(super) fn abandon_leg(&mut self, index: usize) {
        if let Some(leg) = self.legs.get_mut(index).filter(|leg| leg.position < leg.length) {
            leg.abandoned = true;
            self.history.truncate_stream(index, leg.position);
        }
    }

    /// Returns how many items of all legs are still to be read.
    pub(super) fn count_unread(&self) -> u64 {
        self.legs.iter().map(Leg::count_unread).sum()
    }

    /// The domains that the learner has reached, as (leg, domain in it).
    pub fn reached(&self) -> impl Iterator<Item = (usize, usize)> {
        self.legs.iter().enumerate().flat_map(|(index, leg)| (0..leg.reached).map(move |domain| (index, domain)))
    }

    /// Their names.
    pub fn domain_names(&self) -> Vec<String> {
        self.reached().map(|(leg, domain)| self.legs[leg].domains[domain].clone()).collect()
    }

    /// For a classifier, gives a label to each class of `scenario` that has none.
    pub(super) fn add_classes(&mut self, scenario: &Scenario) -> Result<()> {
        if let Some(classifier) = &self.config.classifier {
            let (known, mut new) =
                (self.classes.iter().map(String::as_str).collect::<HashSet<_>>(), scenario.taught_classes()?);
            scenario.check_class_depth(&self.classes)?;
            scenario.check_test_classes(&self.classes)?;
            new.retain(|class| !known.contains(class));
            classifier.expect_room(known.len() + new.len())?;
            self.classes.extend(new.into_iter().map(str::to_owned));
        }
        Ok(())
    }

    /// The images of a `batch` of `scenario`, with the run's labels for a classifier and with none for any other.
    pub(crate) fn for_learner(&self, scenario: &Scenario, batch: Batch) -> Result<Images> {
        if self.config.classifier.is_none() {
            return Ok(batch.images);
        }
        // A class that only test images have is one that no prediction can match.
        let find = |name: &String| self.classes.iter().position(|class| class == name).map_or(u32::MAX, |at| at as u32);
        let labels: Option<_> =
            batch.labels.iter().map(|label| scenario.classes().get((*label)? as usize).map(find)).collect();
        batch.images.with_labels(labels.ok_or_else(|| Error::input("an image of the stream has no class"))?)
    }

    pub(super) fn note_skipped(&mut self, file: &Skipped) {
        self.skipped += 1;
        if self.skipped_files.len() < NAMED {
            self.skipped_files.push((file.path.display().to_string(), file.reason.clone()));
        }
    }
}
