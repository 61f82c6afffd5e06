//! The settings of the classifiers.

use std::path::Path;

use serde::{Deserialize, Serialize};
use tfcl_core::{Error, Result, Schedule};
use tfcl_criteria::CriterionSettings;
use tfcl_experts::VaeSettings;
use tfcl_experts::classify::{CalibratedSettings, NeuralSettings, PatchSettings, RanpacSettings};

use super::baselines::BUILTIN_THRESHOLD;
use super::{Config, Distance, Expansion, Keep, MemorySettings, Method, Preset};

/// A kind of classifier, with its settings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ClassifierSettings {
    /// A ridge head on the responses to fitted filters.
    Patches(PatchSettings),
    /// A network for each expert.
    Neural(NeuralSettings),
    /// A ridge head on a pretrained ViT.
    Ranpac(RanpacSettings),
    /// A pretrained ViT whose last blocks learn.
    Vit(CalibratedSettings),
}

impl ClassifierSettings {
    pub(super) fn validate(&self) -> Result<()> {
        match self {
            Self::Patches(settings) => settings.validate("classifier.patches"),
            Self::Neural(settings) => settings.validate("classifier.neural"),
            Self::Ranpac(settings) => settings.validate("classifier.ranpac"),
            Self::Vit(settings) => settings.validate("classifier.vit"),
        }
    }

    /// Refuses, before any training, more classes than a network has outputs for.
    pub(crate) fn expect_room(&self, classes: usize) -> Result<()> {
        let (section, most) = match self {
            Self::Neural(settings) => ("neural", settings.max_classes),
            Self::Vit(settings) => ("vit", settings.max_classes),
            Self::Patches(_) | Self::Ranpac(_) => return Ok(()),
        };
        if classes > most {
            let problem = format!("is {most}, and the run would have {classes} classes");
            return Err(Error::setting(format!("classifier.{section}.max_classes"), problem));
        }
        Ok(())
    }

    /// Makes the name of a pretrained model's folder hold in any working directory.
    pub(crate) fn anchor(&mut self) -> Result<()> {
        if let Self::Ranpac(RanpacSettings { model, .. }) | Self::Vit(CalibratedSettings { model, .. }) = self
            && Path::new(model).is_dir()
        {
            *model = std::path::absolute(&*model).map_err(Error::io(&*model))?.display().to_string();
        }
        Ok(())
    }
}

impl Config {
    /// Whether the learner is told where each segment of the stream ends.
    pub fn is_task_aware(&self) -> bool {
        matches!(self.classifier, Some(ClassifierSettings::Vit(_)))
    }

    /// The settings of a classifying `method`, or of the networks that such a baseline starts from.
    pub(super) fn classifying(method: Method, preset: Preset) -> Self {
        let mut config = Self { vae: None, expansion: Expansion::Never, ..Self::new(Method::KiamVae, Preset::Default) };
        config.schedule = Schedule { updates: 0.0, student_updates: 0.0, ..Schedule::default() };
        config.memory = MemorySettings { kind: Keep::Fifo, capacity: 2 };
        config.budget = if preset == Preset::Quick { 0.4 } else { 1.0 };
        config.classifier = Some(match (method, preset) {
            (Method::Classifier, Preset::Default | Preset::Quick) => {
                config.schedule.batch = 256;
                let settings = PatchSettings::default();
                let filters = if preset == Preset::Quick { 96 } else { settings.filters };
                ClassifierSettings::Patches(PatchSettings { filters, ..settings })
            }
            (Method::Ranpac, _) => {
                (config.size, config.run.probe) = (224, 16);
                ClassifierSettings::Ranpac(RanpacSettings::default())
            }
            (Method::KiamVit, _) => {
                (config.size, config.run.probe) = (224, 16);
                (config.schedule.updates, config.schedule.cooldown, config.schedule.min_updates) = (4.0, 16, 12);
                config.memory = MemorySettings { kind: Keep::Mixed, capacity: 256 };
                ClassifierSettings::Vit(CalibratedSettings::default())
            }
            _ => {
                (config.expansion, config.criterion) = (Expansion::Criterion, Distance::Frechet);
                config.trigger = CriterionSettings::kiam(BUILTIN_THRESHOLD);
                (config.schedule.updates, config.schedule.cooldown, config.schedule.min_updates) = (2.0, 100, 100);
                config.memory.capacity = 2000;
                // A selector must explain other experts' images badly, so it is narrow and starts from nothing.
                config.vae = Some(VaeSettings { latents: 12, warm_start: false, ..VaeSettings::default() });
                ClassifierSettings::Neural(NeuralSettings::default())
            }
        });
        config
    }
}
