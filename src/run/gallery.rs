//! A run's pictures, in `samples/` and in TensorBoard. Both are made for sharing, so neither holds a private image.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use tfcl_core::{Error, ExpertId, Images, Learner, Member, Result, files};
use tfcl_data::output;

use super::monitor::MAX_DOMAINS;
use super::{Journal, Log, tensorboard};
use crate::memorization::{CopyDetector, Memorization, Screening};
use crate::pictures;

/// The directory of a run's pictures.
pub const PICTURES: &str = "samples";
const RECONSTRUCTIONS: &str = "reconstructions";

pub struct Gallery {
    run_directory: PathBuf,
}

impl Gallery {
    pub fn new(run_directory: &Path) -> Self {
        Self { run_directory: run_directory.to_owned() }
    }

    /// Draws `expert`, if it is still a frozen member of the mixture.
    pub fn draw_frozen(&self, expert: ExpertId, journal: &Journal, learner: &Learner, log: &mut Log) -> Result<()> {
        let mixture = learner.mixture();
        match mixture.frozen().find(|member| member.id() == expert && member.seen() > 0) {
            Some(member) if journal.config.run.probe > 0 && learner.student().is_some() => {
                let screening = CopyDetector::for_mixture(mixture)?.screen_expert(mixture, member)?;
                self.draw_expert(member, &screening, journal, log, learner.learned())
            }
            _ => Ok(()),
        }
    }

    /// Measures memorisation, and with the same samples draws the active expert and each one that has no picture.
    pub fn draw_experts(&self, journal: &Journal, learner: &Learner, log: &mut Log) -> Result<Option<Memorization>> {
        let Some(student) = learner.student().filter(|_| journal.config.run.probe > 0) else { return Ok(None) };
        Memorization::measure_with(learner.mixture(), Some(student), |member, screening| {
            if member.id() == learner.mixture().active().id() || !self.get_path(&get_tag(member.id())).exists() {
                self.draw_expert(member, screening, journal, log, learner.learned())?;
            }
            Ok(())
        })
    }

    /// Draws real images above the student's reconstructions, if they may be shown. `read_probes` returns the images
    /// of each domain that was reached.
    pub fn draw_reconstructions(
        &self,
        journal: &Journal,
        learner: &Learner,
        read_probes: impl FnOnce() -> Vec<Images>,
        log: &mut Log,
    ) -> Result<()> {
        let Some(student) = learner.student().filter(|_| journal.may_show_real_images()) else {
            return self.remove_picture(RECONSTRUCTIONS);
        };
        let probes = read_probes();
        let draw_last = |count| pictures::reconstructions(student, &probes[probes.len().saturating_sub(count)..]);
        // TensorBoard keeps every picture, so it gets only the domains that are new.
        if let Some(picture) = draw_last(journal.count_latest_domains())? {
            log.picture(learner.learned(), RECONSTRUCTIONS, &picture, &output::png(&picture)?)?;
        }
        match draw_last(MAX_DOMAINS)? {
            Some(picture) => files::write_atomically(&self.get_path(RECONSTRUCTIONS), &output::png(&picture)?),
            None => self.remove_picture(RECONSTRUCTIONS),
        }
    }

    /// Removes every picture that was written before pictures were screened.
    pub fn remove_unscreened(&self) -> Result<()> {
        for entry in fs::read_dir(self.run_directory.join(PICTURES)).into_iter().flatten().flatten() {
            let name = entry.file_name();
            let tag = name.to_str().and_then(|name| name.strip_suffix(".png")).unwrap_or_default();
            if tag == RECONSTRUCTIONS || tag.strip_prefix("expert-").is_some_and(|id| id.parse::<ExpertId>().is_ok()) {
                self.remove_picture(tag)?;
            }
        }
        tensorboard::remove_pictures(&self.run_directory)
    }

    fn draw_expert(
        &self,
        member: &Member,
        screening: &Screening,
        journal: &Journal,
        log: &mut Log,
        step: u64,
    ) -> Result<()> {
        let (tag, Screening { samples, novel_indices, .. }) = (get_tag(member.id()), screening);
        let picture = if journal.may_show_real_images() {
            pictures::arrange_samples(samples)?
        } else if screening.may_hide_copies() {
            return self.remove_picture(&tag);
        } else {
            pictures::arrange_samples(&samples.select(novel_indices.iter().copied()))?
        };
        let png = output::png(&picture)?;
        log.picture(step, &tag, &picture, &png)?;
        files::write_atomically(&self.get_path(&tag), &png)
    }

    fn get_path(&self, tag: &str) -> PathBuf {
        self.run_directory.join(PICTURES).join(format!("{tag}.png"))
    }

    fn remove_picture(&self, tag: &str) -> Result<()> {
        let path = self.get_path(tag);
        match fs::remove_file(&path) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(Error::io(path)(error)),
            _ => Ok(()),
        }
    }
}

fn get_tag(expert: ExpertId) -> String {
    format!("expert-{expert}")
}
