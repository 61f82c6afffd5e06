//! KIAM on a pretrained ViT (§5.6). It is task-aware.

mod task;

use std::collections::VecDeque;
use std::sync::Arc;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use task::Task;
use tfcl_core::check::within;
use tfcl_core::{Error, Expert, Images, Losses, Pool, Result, Seed, State, Step};
use tfcl_nn::{Bound, Mode, Optimiser, Trainer, Value, Weights, formula, on_pool};

use super::Vit;
use crate::network;

/// The images whose way through the fixed blocks is remembered: more than the default memory holds.
const REMEMBERED: usize = 384;
/// The selector's updates for each of the network's. They cost next to nothing.
const SELECTOR_UPDATES: u64 = 16;

/// The settings of a [`Calibrated`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CalibratedSettings {
    /// The pretrained network: a name on Hugging Face, or a folder.
    pub model: String,
    /// Images per update.
    pub batch: usize,
    /// λ of Eq. 43: the weight of the calibration loss.
    pub calibration: f64,
    /// The latents of each task's VAE.
    pub latents: usize,
    /// The most classes.
    pub max_classes: usize,
    /// How the last three blocks are updated.
    pub optimiser: Optimiser,
    /// How a task's head and VAE are updated.
    pub task_optimiser: Optimiser,
}

impl Default for CalibratedSettings {
    fn default() -> Self {
        Self {
            model: Vit::DEFAULT.to_owned(),
            batch: 16,
            calibration: 0.4,
            latents: 16,
            max_classes: 256,
            optimiser: Optimiser::adam(1e-5),
            task_optimiser: Optimiser { averaging: 0.1, ..Optimiser::adam(2e-3) },
        }
    }
}

impl CalibratedSettings {
    /// Refuses values out of range, naming them under `key`.
    pub fn validate(&self, key: &str) -> Result<()> {
        within(&format!("{key}.batch"), self.batch, 1..=256)?;
        within(&format!("{key}.calibration"), self.calibration, 0.0..=1e6)?;
        within(&format!("{key}.latents"), self.latents, 1..=4096)?;
        within(&format!("{key}.max_classes"), self.max_classes, 1..=100_000)?;
        self.optimiser.validate(&format!("{key}.optimiser"))?;
        self.task_optimiser.validate(&format!("{key}.task_optimiser"))
    }
}

/// What does not change about an image while a task lasts.
struct Passed {
    image: Images,
    tokens: Value,
    pretrained: Value,
    /// Its features under the auxiliary network.
    anchor: Value,
}

/// One ViT whose last three blocks learn, and for each task a linear head and a VAE.
///
/// The paper's experts share the ViT, so here they are the tasks of one [`Expert`], and
/// [`Learner::end_task`](tfcl_core::Learner::end_task) starts the next. An image goes to the head of the task whose VAE
/// has the best ELBO. The VAEs model the pretrained features, which never drift.
pub struct Calibrated {
    settings: CalibratedSettings,
    vit: Arc<Vit>,
    seed: Seed,
    tail: Trainer,
    /// The last blocks as they were when the last task ended.
    auxiliary: Option<Weights>,
    tasks: Vec<Task>,
    /// How many of them have ended.
    ended: usize,
    /// Follows from the images alone, so it need not be saved.
    passed: VecDeque<Arc<Passed>>,
}

impl Calibrated {
    /// An expert that knows no task yet.
    pub fn new(settings: &CalibratedSettings, vit: Arc<Vit>, seed: Seed) -> Result<Self> {
        settings.validate("classifier.vit")?;
        let (settings, tail) = (settings.clone(), Trainer::new(vit.tail().clone(), settings.optimiser)?);
        Ok(Self { settings, vit, seed, tail, auxiliary: None, tasks: Vec::new(), ended: 0, passed: VecDeque::new() })
    }

    fn new_task(&self, index: usize) -> Result<Task> {
        Task::new(&self.settings, &self.vit, self.seed.at(index as u64))
    }

    /// Takes each image through the fixed networks on its own, so that its bits do not depend on its batch.
    fn pass(&mut self, images: &Images) -> Result<Vec<Arc<Passed>>> {
        let auxiliary = self.auxiliary.as_ref().map(|weights| weights.bind(Mode::Infer));
        let pass = |image: Images| {
            if let Some(known) = self.passed.iter().find(|known| known.image == image) {
                return Ok(known.clone());
            }
            let tokens = self.vit.tokens(&image)?;
            let pretrained = self.vit.pretrained(&tokens)?;
            let anchor =
                auxiliary.as_ref().map_or_else(|| Ok(pretrained.clone()), |tail| self.vit.finish(tail, &tokens))?;
            Ok(Arc::new(Passed { image, tokens, pretrained, anchor }))
        };
        let passed = images.batches(1).collect::<Vec<_>>().into_par_iter().map(pass).collect::<Result<Vec<_>>>()?;
        for new in &passed {
            self.passed.retain(|known| known.image != new.image);
            self.passed.push_back(new.clone());
        }
        self.passed.drain(..self.passed.len().saturating_sub(REMEMBERED));
        Ok(passed)
    }

    /// Eq. 42: how far every head's outputs have moved from those under the auxiliary network.
    fn calibration(&self, head: &Bound, features: &Value, anchors: &Value) -> Result<Value> {
        let mut sum = features.backend().full(&[], 0.0)?;
        for (index, task) in self.tasks.iter().enumerate().filter(|_| self.ended > 0) {
            let frozen = task.head.averaged().bind(Mode::Infer);
            let logits = |x| task.classes.logits(&task.outputs(if index < self.ended { &frozen } else { head }, x)?);
            let moved =
                formula([&logits(features)?, &logits(anchors)?], |[now, before]| (now - before)?.sqr()?.mean_all())?;
            sum = sum.mix(&moved, &[(1.0, 1.0 / self.tasks.len() as f32)])?;
        }
        Ok(sum)
    }

    /// Eq. 43.
    fn update(&mut self, pool: &Pool, Step { seed, rate }: Step) -> Result<[Value; 3]> {
        let images = pool.draw(self.settings.batch, seed)?;
        let passed = self.pass(&images)?;
        let task = self.tasks.get(self.ended).ok_or_else(|| Error::input("no image of this task has been observed"))?;
        let (tail, head) = (self.tail.weights().bind(Mode::Learn), task.head.weights().bind(Mode::Learn));
        let features = self.vit.finish(&tail, &joined(&passed, |passed| &passed.tokens)?)?;
        let entropy = task.classes.cross_entropy(&task.outputs(&head, &features)?, images.labels()?)?;
        let calibration = self.calibration(&head, &features, &joined(&passed, |passed| &passed.anchor)?)?;
        let gradients = entropy.mix(&calibration, &[(1.0, self.settings.calibration as f32)])?.backward()?;
        self.tail.step(tail, &gradients, rate)?;
        self.tasks[self.ended].head.step(head, &gradients, rate)?;

        let mut selector = entropy.zeros_like()?;
        for seed in (0..SELECTOR_UPDATES).map(|i| seed.derive("selector").at(i)) {
            let features = joined(&self.pass(&pool.draw(self.settings.batch, seed)?)?, |passed| &passed.pretrained)?;
            selector = self.tasks[self.ended].update_selector(&features, Step { seed, rate })?;
        }
        Ok([entropy, calibration, selector])
    }
}

fn joined(passed: &[Arc<Passed>], part: fn(&Passed) -> &Value) -> Result<Value> {
    Value::concat(&passed.iter().map(|passed| part(passed)).collect::<Vec<_>>(), 0)
}

impl Expert for Calibrated {
    fn observe(&mut self, batch: &Images) -> Result<()> {
        if self.tasks.len() == self.ended {
            self.tasks.push(self.new_task(self.ended)?);
        }
        self.tasks[self.ended].classes.note(batch.labels()?, self.settings.max_classes)
    }

    fn train(&mut self, pool: &Pool, steps: &[Step]) -> Result<Losses> {
        network::run(["cross entropy", "calibration", "selector"], steps, |step| self.update(pool, step))
    }

    fn end_task(&mut self) -> Result<()> {
        self.freeze()?;
        (self.auxiliary, self.ended) = (Some(self.tail.weights().clone()), self.tasks.len());
        Ok(())
    }

    fn classify(&self, images: &Images) -> Result<Vec<u32>> {
        let tail = self.tail.averaged().bind(Mode::Infer);
        let classify = |image: Images| {
            let tokens = self.vit.tokens(&image)?;
            let pretrained = self.vit.pretrained(&tokens)?;
            let bounds = self.tasks.iter().map(|task| task.elbo(&pretrained)?.scalar()).collect::<Result<Vec<_>>>()?;
            let task =
                self.tasks.get(super::best(bounds)).ok_or_else(|| Error::input("no task has been learned yet"))?;
            let outputs = task.outputs(&task.head.averaged().bind(Mode::Infer), &self.vit.finish(&tail, &tokens)?)?;
            Ok(task.classes.predict(&outputs)?[0])
        };
        on_pool(|| images.batches(1).collect::<Vec<_>>().into_par_iter().map(classify).collect())
    }

    fn sample(&self, _: usize, _: Seed) -> Result<Images> {
        Err(super::draws_nothing())
    }

    fn parameters(&self) -> usize {
        self.tail.weights().count() + self.tasks.iter().map(Task::parameters).sum::<usize>()
    }

    fn save(&self) -> Result<State> {
        let mut state =
            State::new().with_child("pretrained", self.vit.identify()?).with_child("tail", self.tail.save()?);
        // Between tasks the auxiliary network is the tail itself.
        if let Some(auxiliary) = self.auxiliary.as_ref().filter(|_| self.ended < self.tasks.len()) {
            state = state.with_child("auxiliary", auxiliary.save()?);
        }
        for (index, task) in self.tasks.iter().enumerate() {
            state = state.with_child(&format!("task{index}"), task.save()?);
        }
        state.with_value("tasks", &(self.tasks.len(), self.ended))?.with_value("seed", &self.seed)
    }

    fn load(&mut self, state: &State) -> Result<()> {
        self.vit.expect(&state.child("pretrained"))?;
        self.tail.load(&state.child("tail"))?;
        let (tasks, ended): (usize, usize) = state.value("tasks")?;
        (self.seed, self.ended, self.passed) = (state.value("seed")?, ended.min(tasks), VecDeque::new());
        let task = |index| self.new_task(index)?.loaded(&state.child(&format!("task{index}")));
        self.tasks = (0..tasks).map(task).collect::<Result<_>>()?;
        self.auxiliary = match self.ended {
            0 => None,
            ended if ended == tasks => Some(self.tail.weights().clone()),
            _ => Some(self.tail.weights().loaded(&state.child("auxiliary"))?),
        };
        Ok(())
    }

    fn freeze(&mut self) -> Result<()> {
        self.tail.freeze();
        self.tasks.iter_mut().for_each(Task::freeze);
        self.passed.clear();
        Ok(())
    }
}
