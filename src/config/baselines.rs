//! How each baseline departs from the method that it is compared with. All else is shared, so that a table shows the
//! policy and not the networks.

use tfcl_core::Weighting;
use tfcl_criteria::{CriterionSettings, Threshold};
use tfcl_distill::{Action, Source};
use tfcl_experts::Objective;

use super::{Config, Distance, Expansion, Keep, MemorySettings, Method, Preset};

/// KIAM's ν for the Fréchet distance on the built-in features.
pub(super) const BUILTIN_THRESHOLD: f64 = 0.1;
/// The updates of CN-DPM's sleep phase, in its authors' settings.
const PAPER_SLEEP: usize = 8000;

impl Config {
    /// Turns the settings of `method`'s parent into its own.
    pub(super) fn departing(mut self, method: Method, preset: Preset) -> Self {
        self.method = method;
        match method {
            Method::Finetune | Method::ClassifierFinetune => {
                self.use_one_expert(Keep::Fifo, self.schedule.batch);
                // More updates on the last batch would only have it learned by heart.
                (self.schedule.cooldown, self.schedule.min_updates, self.schedule.final_student_updates) = (0, 0, 0);
            }
            Method::ReservoirVae | Method::ReservoirDdpm | Method::ClassifierReservoir => {
                self.use_one_expert(Keep::Reservoir, 2000)
            }
            Method::Lts | Method::Lgm => {
                self.use_one_expert(Keep::Fifo, self.memory.capacity);
                (self.schedule.rehearse, self.schedule.replay) = (self.memory.capacity, self.memory.capacity);
            }
            Method::Shuffled => {
                self.use_one_expert(Keep::Fifo, self.memory.capacity);
                self.shuffle = true;
            }
            Method::CnDpm => self.use_dirichlet_process(preset),
            Method::ClassifierCnDpm => {
                self.schedule.min_updates = 300;
                self.use_dirichlet_process(preset);
                self.schedule.replay = 0;
            }
            Method::CgkdGan | Method::CgkdVae => self.use_fixed_threshold(preset),
            Method::CgkdWae => {
                self.use_fixed_threshold(preset);
                self.vae.iter_mut().for_each(|vae| vae.objective = Objective::Wasserstein);
            }
            _ => {}
        }
        self
    }

    fn use_one_expert(&mut self, kind: Keep, capacity: usize) {
        (self.expansion, self.memory) = (Expansion::Never, MemorySettings { kind, capacity });
        self.distillation.source = Source::Samples;
        // The only classifier needs no VAE to be chosen by.
        self.vae.take_if(|_| self.classifier.is_some());
    }

    fn use_dirichlet_process(&mut self, preset: Preset) {
        (self.expansion, self.trigger.threshold) = (Expansion::Dirichlet, Threshold::Auto);
        self.memory = MemorySettings { kind: Keep::Fifo, capacity: 1000 };
        (self.schedule.replay, self.schedule.weighting) = (1000, Weighting::Seen);
        self.vae.iter_mut().for_each(|vae| vae.shared_encoder = false);
        if preset == Preset::Paper {
            (self.schedule.updates, self.schedule.min_updates, self.pruning.max_experts) = (1.0, PAPER_SLEEP, 10_000);
        }
    }

    /// The `paper` preset has this policy already, on Inception's features.
    fn use_fixed_threshold(&mut self, preset: Preset) {
        if preset != Preset::Paper {
            (self.criterion, self.trigger) = (Distance::Frechet, CriterionSettings::kiam(BUILTIN_THRESHOLD));
            (self.memory.kind, self.pruning.action) = (Keep::Fifo, Action::Discard);
            self.schedule.weighting = Weighting::Uniform;
        }
    }
}
