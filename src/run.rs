//! A learner in a folder: checkpoints, logs, pictures and a report.

mod driver;
mod extension;
mod gallery;
mod journal;
mod leg;
mod log;
mod monitor;
mod rollback;
mod streams;
mod tensorboard;

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Instant;

use driver::Job;
use gallery::Gallery;
pub use gallery::PICTURES;
pub use journal::Journal;
pub use leg::Leg;
pub use log::EVENTS;
use log::Log;
pub(crate) use log::read_events;
pub use monitor::Measurement;
use monitor::Monitor;
pub(crate) use monitor::compare_probes;
pub use rollback::Rollback;
use serde::Serialize;
pub(crate) use streams::{StreamOpener, apply_shuffle, describe_unknown_hold_out};
use tfcl_core::{Error, Learner, Result, Seed, checkpoint, files};
use tfcl_data::Scenario;

use crate::config::ClassifierSettings;
use crate::{Config, Memorization, Resources};

/// The name of the copy of a run's settings.
pub const CONFIG_FILE: &str = "config.toml";
const LOCK: &str = ".lock";

/// How far a run has come.
#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    /// Its folder.
    #[serde(serialize_with = "crate::text::serialize_path")]
    pub run: PathBuf,
    /// Whether it has learned all its streams.
    pub finished: bool,
    /// Images learned.
    pub images: u64,
    /// Files that could not be decoded.
    pub skipped: u64,
    /// Trained experts.
    pub experts: usize,
    /// Their learned numbers.
    pub parameters: usize,
    /// A classifier's classes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub classes: Vec<String>,
    /// How much a generative model copied its training images when it last finished a stream.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memorization: Option<Memorization>,
    /// Each time that training diverged and went back to a checkpoint.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rollbacks: Vec<Rollback>,
}

/// A run that is open for writing. No other process can open it so meanwhile.
///
/// The checkpoint is the only truth: the event log is cut back to it on opening, so a run that was killed goes on to the same
/// bits as one that was not.
pub struct Run {
    folder: PathBuf,
    resources: Resources,
    journal: Journal,
    learner: Learner,
    log: Log,
    monitor: Monitor,
    gallery: Gallery,
    opener: StreamOpener,
    last_checkpoint: Instant,
    /// The last leg's stream, if it is open already.
    opened: Option<Scenario>,
    _lock: File,
}

impl Run {
    /// Starts a run of `stream` in `folder`, which must be new or empty.
    pub fn create(folder: &Path, mut config: Config, stream: &str, seed: u64, resources: &Resources) -> Result<Self> {
        // What a start that was killed before its first checkpoint leaves behind does not count.
        let is_ours = |name: &std::ffi::OsStr| {
            name == LOCK || Path::new(name) == files::get_partial_path(checkpoint::FILE.as_ref())
        };
        let refuse_if_used =
            || match fs::read_dir(folder).into_iter().flatten().flatten().all(|entry| is_ours(&entry.file_name())) {
                true => Ok(()),
                false => Err(Error::file(
                    folder,
                    "is not empty, and a run is never overwritten: resume it, or choose another folder",
                )),
            };
        refuse_if_used()?;
        config.classifier.iter_mut().try_for_each(ClassifierSettings::anchor)?;
        let learner = config.learner(Seed::new(seed), resources)?;
        let mut journal = Journal::new(config, seed);
        let opener = StreamOpener::new(folder, resources);
        let scenario = opener.add_leg(&mut journal, stream)?;
        fs::create_dir_all(folder).map_err(Error::io(folder))?;
        let lock = lock(folder)?;
        refuse_if_used()?;
        checkpoint::save(folder, &learner, journal.save()?)?;
        opener.save_cache(&journal)?;
        Self::start(folder, resources, journal, learner, lock, scenario)
    }

    /// Opens a run at its last checkpoint.
    pub fn open(folder: &Path, resources: &Resources) -> Result<Self> {
        Journal::expect_run(folder)?;
        let lock = lock(folder)?;
        let (checkpoint, journal) = Journal::open(folder)?;
        let learner = journal.restore_learner(&checkpoint, resources)?;
        let mut run = Self::start(folder, resources, journal, learner, lock, None)?;
        if !run.journal.may_share_pictures() {
            run.gallery.remove_unscreened()?;
            run.journal.jobs.push_front(Job::DrawAll);
        }
        if !std::mem::replace(&mut run.journal.pictures_screened, true) {
            run.save()?;
        }
        Ok(run)
    }

    fn start(
        folder: &Path,
        resources: &Resources,
        journal: Journal,
        learner: Learner,
        lock: File,
        opened: Option<Scenario>,
    ) -> Result<Self> {
        // An existing file may hold the user's edits.
        if !folder.join(CONFIG_FILE).exists() {
            files::write_atomically(&folder.join(CONFIG_FILE), journal.config.to_toml()?.as_bytes())?;
        }
        let (log, monitor) = (Log::open(folder, &journal, learner.learned())?, Monitor::new(folder, &journal.config));
        Ok(Self {
            folder: folder.to_owned(),
            resources: resources.clone(),
            journal,
            learner,
            log,
            monitor,
            gallery: Gallery::new(folder),
            opener: StreamOpener::new(folder, resources),
            last_checkpoint: Instant::now(),
            opened,
            _lock: lock,
        })
    }

    /// Its settings and streams.
    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    /// Gives up what is left of the streams so far, for when their files have gone.
    pub fn abandon(&mut self) {
        (0..self.journal.legs.len()).for_each(|index| self.journal.abandon_leg(index));
    }

    /// Continues from an earlier `journal` and `learner`. The event log is cut only after they are saved.
    fn replace_state(&mut self, journal: Journal, learner: Learner) -> Result<()> {
        checkpoint::save(&self.folder, &learner, journal.save()?)?;
        self.log = Log::open(&self.folder, &journal, learner.learned())?;
        (self.journal, self.learner) = (journal, learner);
        Ok(())
    }

    fn save(&mut self) -> Result<()> {
        self.learner.check_weights_finite()?;
        self.journal.log_length = self.log.sync()?;
        checkpoint::save(&self.folder, &self.learner, self.journal.save()?)?;
        self.last_checkpoint = Instant::now();
        Ok(())
    }

    fn summary(&self) -> Summary {
        let mixture = self.learner.mixture();
        Summary {
            run: self.folder.clone(),
            finished: self.journal.is_finished(),
            images: self.learner.learned(),
            skipped: self.journal.skipped,
            experts: mixture.trained().count(),
            parameters: mixture.parameters(),
            classes: self.journal.classes.clone(),
            memorization: self.journal.memorization,
            rollbacks: self.journal.rollbacks.clone(),
        }
    }
}

/// The system releases the lock when the process ends, however it ends.
pub(crate) fn lock(folder: &Path) -> Result<File> {
    let path = folder.join(LOCK);
    let file = File::options().create(true).append(true).open(&path).map_err(Error::io(&path))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(Error::file(folder, "another process is writing to this run")),
        Err(TryLockError::Error(error)) => Err(Error::io(path)(error)),
    }
}
