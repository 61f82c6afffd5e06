//! From settings to a learner's parts.

use std::sync::Arc;

use tfcl_core::{
    Criterion, Error, Expert, ExpertFactory, Fifo, Learner, Memory, Mixed, Never, Parts, Reservoir, Result, Schedule,
    Seed, Trigger,
};
use tfcl_criteria::{CriterionTrigger, DiffusedJs, DirichletTrigger, Frechet, MeanShift, ShiftTrigger, StudentElbo};
use tfcl_distill::{PairedLatents, Prune, PruneSettings};
use tfcl_experts::classify::{Calibrated, Neural, Ridge};
use tfcl_experts::{Diffusion, Gan, Vae};
use tfcl_metrics::BuiltinFeatures;
use tfcl_nn::{Backend, doctor};

use super::{ClassifierSettings, Config, Distance, Keep, TriggerKind};
use crate::Resources;

impl Distance {
    fn criterion(self, resources: &Resources) -> Result<Box<dyn Criterion>> {
        Ok(match self {
            Self::Shift => Box::new(MeanShift),
            Self::Frechet => Box::new(Frechet::new(Arc::new(BuiltinFeatures))),
            Self::Fid => Box::new(Frechet::new(resources.inception()?)),
            Self::Js => Box::new(DiffusedJs),
            Self::Elbo => Box::new(StudentElbo),
            Self::Latents => Box::new(PairedLatents),
        })
    }
}

impl Config {
    /// An untrained learner of this method. A GPU has to pass a short check first.
    pub fn learner(&self, seed: Seed, resources: &Resources) -> Result<Learner> {
        self.validate()?;
        doctor::vouch(&resources.backend)?;
        let mut parts = self.parts(self.trigger(resources)?, seed, resources)?;
        if self.classifier.is_none() {
            let pruning =
                PruneSettings { merge_updates: self.spend(self.pruning.merge_updates), ..self.pruning.clone() };
            parts = parts.with_pruner(Prune::new(self.pruning_criterion.criterion(resources)?, pruning)?);
        }
        Learner::new(self.shape(), parts, self.budgeted(), seed)
    }

    /// A learner that can take a checkpoint's models, but not go on learning. It needs no network for its criteria.
    pub(crate) fn reader(&self, resources: &Resources) -> Result<Learner> {
        self.validate()?;
        Learner::new(self.shape(), self.parts(Box::new(Never), Seed::new(0), resources)?, self.budgeted(), Seed::new(0))
    }

    /// The schedule, with the budget applied.
    pub fn budgeted(&self) -> Schedule {
        let schedule = &self.schedule;
        Schedule {
            updates: schedule.updates * self.budget,
            cooldown: self.spend(schedule.cooldown),
            min_updates: self.spend(schedule.min_updates),
            student_updates: schedule.student_updates * self.budget,
            final_student_updates: self.spend(schedule.final_student_updates),
            ..schedule.clone()
        }
    }

    fn spend(&self, updates: usize) -> usize {
        (updates as f64 * self.budget).ceil() as usize
    }

    fn parts(&self, trigger: Box<dyn Trigger>, seed: Seed, resources: &Resources) -> Result<Parts> {
        let parts = Parts::boxed(self.experts(resources)?, trigger, self.memory());
        if self.classifier.is_some() {
            return Ok(parts);
        }
        Ok(parts.with_student(self.new_student(seed.derive("student"), &resources.backend)?, self.distillation))
    }

    pub(crate) fn trigger(&self, resources: &Resources) -> Result<Box<dyn Trigger>> {
        Ok(match self.get_trigger_kind() {
            TriggerKind::Never => Box::new(Never),
            TriggerKind::Dirichlet => {
                Box::new(DirichletTrigger::new(self.experts(resources)?(Seed::new(0))?, self.trigger.threshold))
            }
            TriggerKind::Shift => Box::new(ShiftTrigger::new()),
            TriggerKind::Calibrated | TriggerKind::FixedThreshold => {
                Box::new(CriterionTrigger::new(self.criterion.criterion(resources)?, self.trigger.clone())?)
            }
        })
    }

    pub(crate) fn memory(&self) -> Box<dyn Memory> {
        match self.memory.kind {
            Keep::Fifo => Box::new(Fifo::new(self.shape(), self.memory.capacity)),
            Keep::Mixed => Box::new(Mixed::new(self.shape(), self.memory.capacity)),
            Keep::Reservoir => Box::new(Reservoir::new(self.shape(), self.memory.capacity)),
        }
    }

    pub(crate) fn experts(&self, resources: &Resources) -> Result<ExpertFactory> {
        fn factory<E: Expert + 'static>(make: impl Fn(Seed) -> Result<E> + Send + 'static) -> ExpertFactory {
            Box::new(move |seed| Ok(Box::new(make(seed)?)))
        }
        let (shape, backend) = (self.shape(), resources.backend.clone());
        let pretrained = |model: &str| match resources.vit(model)? {
            vit if vit.shape() == shape => Ok(vit),
            vit => Err(Error::setting("size", format!("must be {} for {model}, not {}", vit.shape().width, self.size))),
        };
        Ok(match (self.classifier.clone(), self.gan.clone(), self.vae.clone(), self.diffusion.clone()) {
            (None, Some(settings), None, None) => factory(move |seed| Gan::new(&settings, shape, &backend, seed)),
            (None, None, Some(settings), None) => factory(move |seed| Vae::new(&settings, shape, &backend, seed)),
            (None, None, None, Some(settings)) => factory(move |seed| Diffusion::new(&settings, shape, &backend, seed)),
            (None, ..) => {
                return Err(Error::setting("method", "exactly one of `gan`, `vae` and `diffusion` must be set"));
            }
            (Some(ClassifierSettings::Patches(settings)), ..) => {
                factory(move |seed| Ridge::on_patches(&settings, shape, seed))
            }
            (Some(ClassifierSettings::Neural(settings)), _, selector, _) => {
                factory(move |seed| Neural::new(&settings, selector.as_ref(), shape, &backend, seed))
            }
            (Some(ClassifierSettings::Ranpac(settings)), ..) => {
                let vit = pretrained(&settings.model)?;
                factory(move |seed| Ridge::ranpac(&settings, vit.clone(), seed))
            }
            (Some(ClassifierSettings::Vit(settings)), ..) => {
                let vit = pretrained(&settings.model)?;
                factory(move |seed| Calibrated::new(&settings, vit.clone(), seed))
            }
        })
    }

    pub(crate) fn new_student(&self, seed: Seed, backend: &Backend) -> Result<Vae> {
        Vae::new(&self.student, self.shape(), backend, seed)
    }
}
