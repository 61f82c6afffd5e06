//! An expert and a trigger of your own, with `tfcl-core` alone.

use tfcl_core::{
    Expert, Fifo, Images, Learner, Losses, Parts, Pool, Result, Schedule, Score, Seed, Shape, State, Step, Trigger,
    Verdict, View,
};

const SHAPE: Shape = Shape::rgb(8);

/// An independent normal distribution for each value of an image.
struct Gaussian {
    mean: Vec<f32>,
    variance: Vec<f32>,
}

impl Expert for Gaussian {
    fn train(&mut self, pool: &Pool, steps: &[Step]) -> Result<Losses> {
        for step in steps {
            let rate = 0.02 * step.rate;
            for image in pool.draw(32, step.seed)?.to_signed().chunks(SHAPE.values()) {
                for ((value, mean), variance) in image.iter().zip(&mut self.mean).zip(&mut self.variance) {
                    *variance += rate * ((value - *mean).powi(2) - *variance);
                    *mean += rate * (value - *mean);
                }
            }
        }
        Ok(Losses::from([("variance".to_owned(), self.variance.iter().sum::<f32>() / SHAPE.values() as f32)]))
    }

    fn sample(&self, count: usize, seed: Seed) -> Result<Images> {
        let noise = seed.normals(count * SHAPE.values()).into_iter();
        let values = noise
            .zip(self.mean.iter().zip(&self.variance).cycle())
            .map(|(z, (mean, variance))| mean + z * variance.sqrt());
        Images::from_signed(SHAPE, &values.collect::<Vec<_>>())
    }

    fn parameters(&self) -> usize {
        2 * SHAPE.values()
    }

    fn save(&self) -> Result<State> {
        State::new().with_value("mean", &self.mean)?.with_value("variance", &self.variance)
    }

    fn load(&mut self, state: &State) -> Result<()> {
        (self.mean, self.variance) = (state.value("mean")?, state.value("variance")?);
        Ok(())
    }
}

fn brightness(images: &Images) -> f64 {
    images.bytes().iter().map(|&value| f64::from(value)).sum::<f64>() / images.bytes().len() as f64
}

/// Expands when the held images are much brighter or darker than the memory.
struct Brightness;

impl Trigger for Brightness {
    fn observe(&mut self, _: &Images, _: &View) -> Result<()> {
        Ok(())
    }

    fn decide(&mut self, view: &View) -> Result<Verdict> {
        if view.held.is_empty() {
            return Ok(Verdict::Wait);
        }
        let known = view.memory.images();
        let value = if known.is_empty() { 0.0 } else { (brightness(view.held) - brightness(known)).abs() };
        let score = Score { value, threshold: 30.0 };
        Ok(if score.value > score.threshold { Verdict::Expand(score) } else { Verdict::Learn(view.held.len()) })
    }
}

fn main() -> Result<()> {
    let untrained = |_| Ok(Gaussian { mean: vec![0.0; SHAPE.values()], variance: vec![1.0; SHAPE.values()] });
    let parts = Parts::new(untrained, Brightness, Fifo::new(SHAPE, 500));
    let mut learner = Learner::new(SHAPE, parts, Schedule::default(), Seed::new(0))?;

    // Night, then day, pushed as a camera would.
    for frame in 0..1280 {
        let level = if frame < 640 { -0.6 } else { 0.5 };
        let values: Vec<_> = Seed::new(frame).normals(SHAPE.values()).iter().map(|z| level + 0.1 * z).collect();
        learner.push(&Images::from_signed(SHAPE, &values)?, &mut |event| {
            if event.changes_mixture() {
                println!("{event}");
            }
        })?;
    }
    learner.finish(&mut |_| {})?;
    for member in learner.mixture().trained() {
        let drawn = brightness(&member.expert().sample(100, Seed::new(1))?);
        println!("expert {} saw {} images, and draws a brightness of {drawn:.0}", member.id(), member.seen());
    }
    Ok(())
}
