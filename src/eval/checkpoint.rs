//! The intermediate results of an evaluation, saved so that an interrupted one continues where it stopped.

use std::path::{Path, PathBuf};
use std::time::Instant;

use tfcl_core::cancellation::check_cancelled;
use tfcl_core::{Images, Member, Mixture, Result, Seed, State};
use tfcl_nn::Backend;

use crate::Config;

const FILE: &str = "evaluation.safetensors";
const KIND: &str = "evaluation";

/// Results by key. They are saved every `run.checkpoint_seconds`, and when it is dropped without being finished.
///
/// It is only a cache: a file that is damaged or cannot be written, as in a read-only run, is ignored.
pub(super) struct EvaluationCheckpoint {
    path: PathBuf,
    /// Identifies the experts' weights and the device, so that results of an earlier model are never used.
    model_key: String,
    results: State,
    interval_seconds: f64,
    last_save: Instant,
    has_unsaved_results: bool,
}

impl EvaluationCheckpoint {
    pub fn open(run_directory: &Path, config: &Config, experts: &Mixture, backend: &Backend) -> Result<Self> {
        let mut model_key = backend.name().to_owned();
        let checksums = experts.trained().map(|member| Ok(member.expert().save()?.checksum().to_le_bytes()));
        model_key += &format!("-{:08x}", crc32c::crc32c(checksums.collect::<Result<Vec<_>>>()?.as_flattened()));
        let path = run_directory.join(FILE);
        let results = State::read(&path, KIND).unwrap_or_default().child(&model_key);
        let interval_seconds = config.run.checkpoint_seconds;
        Ok(Self { path, model_key, results, interval_seconds, last_save: Instant::now(), has_unsaved_results: false })
    }

    /// Returns the result stored under `key`, after computing it if there is none.
    pub fn get_or_compute(&mut self, key: &str, compute: impl FnOnce() -> Result<State>) -> Result<State> {
        check_cancelled()?;
        let mut result = self.results.child(key);
        if result.is_empty() {
            result = compute()?;
            self.results = std::mem::take(&mut self.results).with_child(key, result.clone());
            self.has_unsaved_results = true;
            if self.last_save.elapsed().as_secs_f64() >= self.interval_seconds {
                self.save();
            }
        }
        Ok(result)
    }

    /// [`Mixture::sample`], in parts that are stored. `seed` must be the same in every evaluation of a run.
    pub fn sample_teacher(&mut self, teacher: &Mixture, count: usize, seed: Seed) -> Result<Images> {
        teacher.sample_with(count, seed, |member: &Member, count, seed| {
            let mut samples = Images::empty(member.replay().shape());
            while samples.len() < count {
                let first = samples.len();
                let draw = || Ok(State::new().with_images("images", &member.expert().sample_from(first, count, seed)?));
                let part = self.get_or_compute(&format!("samples-{}-{count}-{first}", member.id()), draw)?;
                samples.append(&part.images("images")?)?;
            }
            Ok(samples)
        })
    }

    /// Removes the file, as the evaluation is complete.
    pub fn finish(mut self) {
        self.has_unsaved_results = false;
        std::fs::remove_file(&self.path).ok();
    }

    fn save(&mut self) {
        State::new().with_child(&self.model_key, self.results.clone()).write(&self.path, KIND).ok();
        (self.last_save, self.has_unsaved_results) = (Instant::now(), false);
    }
}

impl Drop for EvaluationCheckpoint {
    fn drop(&mut self) {
        if self.has_unsaved_results {
            self.save();
        }
    }
}
