//! Made-up domains, toy models, and a learner to run them through.

use std::sync::Arc;

use ndarray::{Array2, ArrayView2};
use rand::RngExt;
use tfcl_core::*;
use tfcl_criteria::*;

pub const SHAPE: Shape = Shape::rgb(8);

/// Noise over a random tint, with one bright cell of the 4 x 4 grid that tells the domain.
pub fn shaped(shape: Shape, domain: usize, count: usize, seed: u64) -> Images {
    let mut rng = Seed::new(seed).at(domain as u64).rng();
    let mut bytes = Vec::new();
    for _ in 0..count {
        let tint = rng.random_range(0..40u8);
        bytes.extend((0..shape.values()).map(|i| {
            let (y, x) = (i / shape.channels / shape.width, i / shape.channels % shape.width);
            let lit = y * 4 / shape.height * 4 + x * 4 / shape.width == domain;
            tint + (rng.random::<u8>() >> 2) + if lit { 140 } else { 0 }
        }));
    }
    Images::new(shape, bytes).unwrap()
}

pub fn join(parts: impl IntoIterator<Item = Images>) -> Images {
    let append = |mut all: Images, part: Images| {
        all.append(&part).unwrap();
        all
    };
    parts.into_iter().reduce(append).unwrap()
}

/// Each (domain, count) in turn.
pub fn stream(segments: &[(usize, usize)]) -> Images {
    join(segments.iter().zip(0..).map(|(&(domain, count), seed)| shaped(SHAPE, domain, count, seed)))
}

/// Each image as a run of frames, with up to `noise` added to each value.
pub fn video(images: &Images, lengths: std::ops::RangeInclusive<usize>, noise: u8) -> Images {
    let mut rng = Seed::new(9).rng();
    let frames = images.select((0..images.len()).flat_map(|i| vec![i; rng.random_range(lengths.clone())]));
    Images::new(SHAPE, frames.bytes().iter().map(|v| v + rng.random_range(0..=noise)).collect()).unwrap()
}

/// Draws the images of its last update again. As a student, its ELBO is the distance from one of those.
pub struct Parrot(pub Images);

impl Expert for Parrot {
    fn train(&mut self, pool: &Pool, steps: &[Step]) -> Result<Losses> {
        self.0 = pool.draw(64, steps[0].seed)?;
        Ok(Losses::new())
    }
    fn sample(&self, count: usize, seed: Seed) -> Result<Images> {
        Pool::of(&self.0).draw(count, seed)
    }
    fn parameters(&self) -> usize {
        0
    }
    fn save(&self) -> Result<State> {
        Ok(State::new().with_images("images", &self.0))
    }
    fn load(&mut self, state: &State) -> Result<()> {
        state.images("images").map(|images| self.0 = images)
    }
}

impl Student for Parrot {
    fn encode(&self, images: &Images) -> Result<Array2<f32>> {
        Array2::from_shape_vec((images.len(), images.shape().values()), images.to_signed()).map_err(Error::input)
    }
    fn decode(&self, latents: ArrayView2<f32>) -> Result<Images> {
        Images::from_signed(SHAPE, &latents.iter().copied().collect::<Vec<_>>())
    }
    fn elbo(&self, images: &Images) -> Result<Vec<f32>> {
        let mean = self.encode(&self.0)?.mean_axis(ndarray::Axis(0)).unwrap();
        Ok((self.encode(images)? - mean).rows().into_iter().map(|error| -error.dot(&error)).collect())
    }
}

/// Teaches the student the short-term memory.
struct Recent;

impl Curriculum for Recent {
    fn lesson<'a>(&self, view: &View<'a>, _: usize) -> Result<Pool<'a>> {
        Ok(Pool::of(view.memory.images()))
    }
}

/// Keeps two experts, by merging the second oldest frozen one into the oldest or by discarding the oldest.
#[derive(Clone, Copy)]
pub enum Cap {
    Merge,
    Discard,
}

impl Pruner for Cap {
    fn choose(&self, view: &View) -> Result<Option<Pruning>> {
        let frozen: Vec<_> = view.mixture.frozen().map(Member::id).collect();
        Ok(frozen.first_chunk().map(|&[into, from]| match self {
            Self::Merge => Pruning::Merge { into, from, score: 0.0, updates: 1 },
            Self::Discard => Pruning::Discard { expert: into, score: 0.0 },
        }))
    }
}

pub fn parts(shape: Shape, trigger: impl Trigger + 'static) -> Parts {
    Parts::new(move |_| Ok(Parrot(Images::empty(shape))), trigger, Fifo::new(shape, 256))
}

pub fn with_student(trigger: impl Trigger + 'static) -> Parts {
    parts(SHAPE, trigger).with_student(Parrot(stream(&[(0, 64)])), Recent)
}

pub fn frechet() -> Box<dyn Criterion> {
    Box::new(Frechet::new(Arc::new(tfcl_metrics::BuiltinFeatures)))
}

pub fn auto(criterion: Box<dyn Criterion>) -> CriterionTrigger {
    CriterionTrigger::new(criterion, CriterionSettings { window: 64, ..CriterionSettings::default() }).unwrap()
}

pub fn learner(shape: Shape, parts: Parts, batch: usize) -> Learner {
    Learner::new(shape, parts, Schedule { batch, ..Schedule::default() }, Seed::new(0)).unwrap()
}

/// Every event of a whole run.
pub fn run(parts: Parts, images: &Images, batch: usize) -> Vec<Event> {
    let mut events = Vec::new();
    let once = std::iter::once(Ok(images.clone()));
    learner(images.shape(), parts, batch).run(once, &mut |event| events.push(event.clone())).unwrap();
    events
}

/// The position and the expert of each expansion and return.
pub fn switches(events: &[Event]) -> Vec<(u64, ExpertId)> {
    let switch = |event: &Event| match *event {
        Event::Expanded { at, expert, .. } | Event::Returned { at, expert, .. } => Some((at, expert)),
        _ => None,
    };
    events.iter().filter_map(switch).collect()
}

pub fn scores(events: &[Event]) -> Vec<(u64, f64)> {
    let score = |event: &Event| match *event {
        Event::Scored { arrived, score } => Some((arrived, score.value)),
        _ => None,
    };
    events.iter().filter_map(score).collect()
}

/// The state of the trigger, as a checkpoint holds it.
pub fn trigger_state(learner: &Learner) -> State {
    let folder = tempfile::tempdir().unwrap();
    checkpoint::save(folder.path(), learner, State::new()).unwrap();
    State::read(&folder.path().join(checkpoint::FILE), "checkpoint").unwrap().child("learner.trigger")
}
