//! Finding the settings that were accepted but have no effect.

use std::fmt;
use std::path::Path;

use clap::ValueEnum;
use serde::Serialize;
use tfcl_core::Result;
use tfcl_criteria::{Evidence, Subject};
use tfcl_distill::Action;
use tfcl_experts::classify::Architecture;
use tfcl_experts::diffusion::{Network, ProcessKind};
use tfcl_experts::{Objective, VaeSettings};

use super::{ClassifierSettings, Config, Overrides, Preset, TriggerKind, read_toml};
use crate::eval::{EvalSettings, Features};

/// What a configuration is used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// A run.
    Training,
    /// [`detect`](crate::detect()).
    Detection,
}

/// A setting that was given and has no effect.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct UnusedSetting {
    /// Its dotted key.
    pub key: String,
    /// Why it has none.
    pub reason: String,
}

impl UnusedSetting {
    pub(crate) fn new(key: &str, reason: &str) -> Self {
        Self { key: key.to_owned(), reason: reason.to_owned() }
    }

    /// Returns the one of `settings` that has no effect on the evaluation of a run that `classifies`.
    pub fn find_in_evaluation(settings: &EvalSettings, classifies: bool) -> Option<Self> {
        (classifies && settings.features != Features::Inception)
            .then(|| Self::new("features", "a classifier is judged by its accuracy, on no features"))
    }
}

impl fmt::Display for UnusedSetting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "setting `{}` has no effect: {}", self.key, self.reason)
    }
}

/// Tests of one key. A pattern is a key, or a section with all of its keys.
struct Rules<'a> {
    key: &'a str,
    /// That of the first rule which applied.
    reason: Option<&'static str>,
}

impl Rules<'_> {
    fn matches(&self, patterns: &[&str]) -> bool {
        let mut rests = patterns.iter().filter_map(|pattern| self.key.strip_prefix(pattern));
        rests.any(|rest| rest.is_empty() || rest.starts_with('.'))
    }

    /// Under `condition`, the keys that match `patterns` have no effect.
    fn ignore(&mut self, condition: bool, patterns: &[&str], reason: &'static str) {
        self.reason = self.reason.or((condition && self.matches(patterns)).then_some(reason));
    }
}

impl Config {
    /// Returns those of `overrides`, and the `preset`, that have no effect on these settings, which resulted from them.
    pub fn find_unused(&self, preset: Preset, overrides: &Overrides, purpose: Purpose) -> Result<Vec<UnusedSetting>> {
        let find_reason =
            |key: &String| self.explain_unused(key, purpose).map(|reason| UnusedSetting::new(key, reason));
        let mut unused: Vec<_> = overrides.0.iter().filter_map(|(key, _)| find_reason(key)).collect();
        let (chosen, default) = (Self::new(self.method, preset), Self::new(self.method, Preset::Default));
        let changes = Overrides::of(&chosen.to_table()?).without_values_of(&default)?;
        if preset != Preset::Default && changes.0.iter().all(|(key, _)| find_reason(key).is_some()) {
            unused.push(UnusedSetting::new("preset", "it differs from the default preset in no setting that is read"));
        }
        unused.sort();
        unused.dedup();
        Ok(unused)
    }

    /// Returns the keys in which a run's `config.toml` at `path` differs from these settings, with which it started.
    pub fn find_edited(&self, path: &Path) -> Result<Vec<UnusedSetting>> {
        let reason = "it was edited in the run's config.toml, and settings cannot change within a run";
        let Ok(table) = read_toml(path) else { return Ok(vec![UnusedSetting::new("config.toml", reason)]) };
        let edited = Overrides::of(&table).without_values_of(self)?;
        Ok(edited.0.iter().map(|(key, _)| UnusedSetting::new(key, reason)).collect())
    }

    /// Returns why the setting `key` has no effect, if it has none whatever the stream.
    pub fn explain_unused(&self, key: &str, purpose: Purpose) -> Option<&'static str> {
        let mut rules = Rules { key, reason: None };
        if purpose == Purpose::Detection {
            self.apply_detection_rules(&mut rules);
        }
        self.apply_classifier_rules(&mut rules);
        self.apply_trigger_rules(&mut rules);
        self.apply_schedule_rules(&mut rules);
        self.apply_diffusion_rules(&mut rules);
        rules.reason.or_else(|| match key.split_once('.')? {
            ("vae", key) => self.explain_unused_in_vae(self.vae.as_ref()?, key),
            ("student", key) => self.explain_unused_in_vae(&self.student, key),
            _ => None,
        })
    }

    fn compares_with(&self, evidence: Evidence) -> bool {
        self.get_trigger_kind() == TriggerKind::FixedThreshold && self.trigger.evidence == evidence
    }

    fn apply_detection_rules(&self, rules: &mut Rules) {
        let trigger_keys = ["method", "size", "expansion", "criterion", "trigger", "schedule.batch"];
        let buffer_keys = ["memory", "schedule.tiny_memory"];
        let is_fixed = self.get_trigger_kind() == TriggerKind::FixedThreshold;
        rules.ignore(!is_fixed, &buffer_keys, "`detect` trains nothing, and only a fixed threshold reads the memories");
        let reason = "`detect` trains nothing, and `trigger.subject` is not `memory`";
        rules.ignore(self.trigger.subject != Subject::Memory, &["memory.kind"], reason);
        let is_read = rules.matches(&trigger_keys) || rules.matches(&buffer_keys);
        rules.ignore(!is_read, &[rules.key], "`detect` only runs the trigger over the stream, in its order");
    }

    fn apply_classifier_rules(&self, rules: &mut Rules) {
        let Some(classifier) = &self.classifier else {
            return rules.ignore(
                self.run.probe == 0,
                &["run.show_private_images"],
                "`run.probe` is 0, so there are no pictures",
            );
        };
        let is_ridge = matches!(classifier, ClassifierSettings::Patches(_) | ClassifierSettings::Ranpac(_));
        let reason = "this classifier is fitted in closed form, with no updates and no memory";
        rules.ignore(is_ridge && rules.key != "schedule.batch", &["budget", "memory", "schedule"], reason);
        rules.ignore(
            true,
            &["schedule.student_updates", "schedule.final_student_updates"],
            "a classifier has no student",
        );
        rules.ignore(true, &["schedule.weighting", "run.show_private_images"], "a classifier draws no images");
        let reason = "a classifier draws images only for a fixed threshold whose `trigger.evidence` is `samples`";
        rules.ignore(!self.compares_with(Evidence::Samples), &["schedule.replay", "vae.fitted_prior"], reason);
        rules.ignore(self.vae.is_none(), &["schedule.tiny_memory"], "a classifier without a VAE never reads it");
        let reason = "Muon updates only convolutions, and this network trains none";
        rules.ignore(true, &["classifier.vit.optimiser.muon_rate", "classifier.vit.task_optimiser.muon_rate"], reason);
        if let ClassifierSettings::Neural(neural) = classifier {
            let is_mlp = neural.architecture == Architecture::Mlp;
            rules.ignore(is_mlp, &["classifier.neural.optimiser.muon_rate"], reason);
            rules.ignore(is_mlp, &["classifier.neural.width"], "`classifier.neural.architecture` is `mlp`");
            let reason = "`classifier.neural.architecture` is `resnet18`";
            rules.ignore(neural.architecture == Architecture::Resnet18, &["classifier.neural.hidden"], reason);
        }
    }

    fn apply_trigger_rules(&self, rules: &mut Rules) {
        let is_threshold = rules.key == "trigger.threshold";
        match self.get_trigger_kind() {
            TriggerKind::Never => {
                let reason = "`expansion` is `never`, so there is no trigger and only one expert";
                rules.ignore(
                    true,
                    &["criterion", "trigger", "pruning_criterion", "pruning", "schedule.weighting"],
                    reason,
                );
                rules.ignore(true, &["gan.warm_start", "vae.warm_start", "diffusion.warm_start"], reason);
                let reason = "`expansion` is `never` and `schedule.rehearse` is 0, so no samples are replayed";
                rules.ignore(self.schedule.rehearse == 0, &["schedule.replay"], reason);
            }
            TriggerKind::Dirichlet => {
                let reason = "the `dirichlet` trigger reads only `trigger.threshold`";
                rules.ignore(!is_threshold, &["criterion", "trigger"], reason);
                let reason = "under the `dirichlet` trigger a new expert trains only for `schedule.min_updates`";
                rules.ignore(true, &["schedule.cooldown", "schedule.rehearse"], reason);
            }
            TriggerKind::Shift => {
                let reason = "the `shift` trigger has no settings; a number as `trigger.threshold`, or another \
                              `criterion`, selects a trigger that has";
                rules.ignore(!is_threshold, &["trigger"], reason);
            }
            TriggerKind::Calibrated => {
                let reason = "with `trigger.threshold` at \"auto\", the trigger reads only `trigger.window`";
                rules.ignore(!is_threshold && rules.key != "trigger.window", &["trigger"], reason);
            }
            TriggerKind::FixedThreshold => {
                rules.ignore(true, &["trigger.window"], "it applies only while `trigger.threshold` is \"auto\"");
                let reason = "`trigger.evidence` is `tiny-memory`";
                rules.ignore(self.compares_with(Evidence::TinyMemory), &["trigger.samples"], reason);
            }
        }
    }

    fn apply_schedule_rules(&self, rules: &mut Rules) {
        let schedule = &self.schedule;
        rules.ignore(
            self.pruning.action == Action::Discard,
            &["pruning.merge_updates"],
            "`pruning.action` is `discard`",
        );
        rules.ignore(
            schedule.updates == 0.0,
            &["schedule.cooldown"],
            "`schedule.updates` is 0, which limits a cooldown to 0",
        );
        rules.ignore(
            schedule.student_updates == 0.0,
            &["distillation.after_experts"],
            "`schedule.student_updates` is 0",
        );
        rules.ignore(
            schedule.student_updates == 0.0 && schedule.final_student_updates == 0,
            &["distillation", "student.optimiser", "student.batch", "student.fitted_prior"],
            "`schedule.student_updates` and `schedule.final_student_updates` are 0, so the student is never trained",
        );
        rules.ignore(true, &["student.warm_start", "student.shared_encoder"], "there is only one student");
    }

    fn apply_diffusion_rules(&self, rules: &mut Rules) {
        let Some(diffusion) = &self.diffusion else { return };
        let (guidance_keys, is_velocity) =
            (["diffusion.guidance", "diffusion.coarse_guidance"], diffusion.process == ProcessKind::Velocity);
        let reason = "it applies only while `diffusion.process` is `velocity`";
        rules.ignore(
            !is_velocity,
            &["diffusion.sampler_noise", "diffusion.sampler_clips", "diffusion.noise_levels"],
            reason,
        );
        rules.ignore(!is_velocity, &guidance_keys, reason);
        let reason = "it applies only while `diffusion.network` is `compact`";
        rules.ignore(diffusion.network != Network::Compact, &guidance_keys, reason);
        rules.ignore(diffusion.guidance == 0.0, &["diffusion.coarse_guidance"], "`diffusion.guidance` is 0");
    }

    /// `key` is relative to the section of `vae`.
    fn explain_unused_in_vae(&self, vae: &VaeSettings, key: &str) -> Option<&'static str> {
        let mut rules = Rules { key, reason: None };
        rules.ignore(vae.objective != Objective::Elbo, &["kl_weight"], "it applies only while `objective` is `elbo`");
        let reason = "it applies only while `objective` is `wasserstein`";
        rules.ignore(vae.objective != Objective::Wasserstein, &["mmd_weight"], reason);
        let reason = "it applies only while `objective` is `disentangle`";
        rules.ignore(vae.objective != Objective::Disentangle, &["gamma", "capacity", "capacity_updates"], reason);
        let could_be_local =
            VaeSettings { local_latents: true, ..vae.clone() }.count_local_cells(self.shape()).is_some();
        let reason = "local latents need 8 latents a cell, one grid in both networks, and no `disentangle`";
        rules.ignore(!could_be_local, &["local_latents"], reason);
        rules.ignore(
            could_be_local && vae.local_latents,
            &["encoder.hidden"],
            "`local_latents` leaves out the hidden layer",
        );
        rules.reason
    }
}

impl Overrides {
    /// Returns the overrides that a user chose, out of those in a file for `config`'s method. A file that `tfcl config`
    /// printed, which has the key `method`, also lists the values of a preset.
    pub fn without_printed_values(&self, config: &Config) -> Result<Self> {
        let is_printed = self.0.iter().any(|(key, _)| key == "method");
        let mut presets = Preset::value_variants().iter().filter(|_| is_printed);
        presets.try_fold(self.clone(), |rest, &preset| rest.without_values_of(&Config::new(config.method, preset)))
    }

    fn without_values_of(mut self, config: &Config) -> Result<Self> {
        let values = Self::of(&config.to_table()?).0;
        self.0.retain(|setting| !values.contains(setting));
        Ok(self)
    }
}
