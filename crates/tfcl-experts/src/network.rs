//! What all experts do alike with their networks.

use tfcl_core::cancellation::check_cancelled;
use tfcl_core::{Losses, Result, Seed, State, Step};
use tfcl_nn::{Backend, Bound, Builder, Optimiser, Trainer, Value, on_pool};

/// Builds a network and the trainer of its weights.
pub fn build<N>(
    backend: &Backend,
    seed: Seed,
    optimiser: Optimiser,
    make: impl FnOnce(&mut Builder) -> Result<N>,
) -> Result<(N, Trainer)> {
    let mut builder = Builder::new(backend, seed);
    let network = make(&mut builder)?;
    Ok((network, Trainer::new(builder.finish(), optimiser)?))
}

/// Makes one `update` per step, and averages the losses that it returns under `names`. They are read only at the end,
/// as each reading waits for a GPU.
pub fn run<const N: usize>(
    names: [&str; N],
    steps: &[Step],
    mut update: impl FnMut(Step) -> Result<[Value; N]> + Send,
) -> Result<Losses> {
    let mut update = |&step| check_cancelled().and_then(|()| Ok(update(step)?.map(|loss| loss.detach())));
    let mut means = [0.0; N];
    for losses in on_pool(|| steps.iter().map(&mut update).collect::<Result<Vec<_>>>())? {
        for (mean, loss) in means.iter_mut().zip(losses) {
            *mean += loss.scalar()? / steps.len() as f32;
        }
    }
    Ok(names.into_iter().map(str::to_owned).zip(means).collect())
}

/// [`Trainer::descend`], with the loss left unread.
pub fn descend(trainer: &mut Trainer, weights: Bound, loss: Value, rate: f32) -> Result<Value> {
    let value = loss.detach();
    trainer.step(weights, &loss.backward()?, rate).map(|()| value)
}

/// Starts `trainer` from the averaged weights in another expert's `saved` trainer, with a fresh optimiser.
pub fn start_from(trainer: &mut Trainer, saved: &State) -> Result<()> {
    trainer.load(saved)?;
    trainer.freeze();
    Ok(())
}

/// The network that only training needs: a GAN's critic or a VAE's encoder.
///
/// In KIAM one such network is shared: it passes from expert to expert, and frozen experts have none.
#[derive(Debug)]
pub struct Companion {
    pub trainer: Trainer,
    shared: bool,
    present: bool,
}

impl Companion {
    pub fn new(trainer: Trainer, shared: bool) -> Self {
        Self { trainer, shared, present: true }
    }

    pub fn parameters(&self) -> usize {
        if self.present { self.trainer.weights().count() } else { 0 }
    }

    /// Takes the shared network from the outgoing expert, or with `warm` only a copy of its weights.
    pub fn take_over(&mut self, outgoing: &State, warm: bool) -> Result<()> {
        match (self.shared, warm) {
            (true, _) => self.load(outgoing),
            (false, true) => start_from(&mut self.trainer, outgoing),
            (false, false) => Ok(()),
        }
    }

    pub fn freeze(&mut self) {
        self.trainer.freeze();
        self.present = !self.shared;
    }

    pub fn save(&self) -> Result<State> {
        if self.present { self.trainer.save() } else { Ok(State::new()) }
    }

    pub fn load(&mut self, state: &State) -> Result<()> {
        self.present = !(self.shared && state.is_empty());
        if self.present { self.trainer.load(state) } else { Ok(()) }
    }
}
