//! The task-free continual learner, without any network of its own.
//!
//! Images arrive once, in a stream whose content shifts without warning. The [`Learner`] runs one loop for every
//! method:
//!
//! 1. a batch arrives and is held back;
//! 2. the [`Trigger`] judges it, then has the [`Mixture`] stay, expand or return to an old [`Expert`];
//! 3. released images enter the [`Memory`], and the active expert and the [`Student`] train;
//! 4. the [`Pruner`] keeps the mixture within its cap.
//!
//! The loop reports [`Event`]s, draws all randomness from a [`Seed`], and saves itself through [`checkpoint`].
//! The pruner and the student are optional:
//!
//! ```
//! use tfcl_core::*;
//!
//! /// Remembers one image and draws it again.
//! struct Parrot(Images);
//!
//! impl Expert for Parrot {
//!     fn train(&mut self, pool: &Pool, steps: &[Step]) -> Result<Losses> {
//!         self.0 = pool.draw(1, steps[0].seed)?;
//!         Ok(Losses::new())
//!     }
//!     fn sample(&self, count: usize, _: Seed) -> Result<Images> {
//!         Ok(self.0.select(vec![0; count]))
//!     }
//!     fn parameters(&self) -> usize {
//!         self.0.bytes().len()
//!     }
//!     fn save(&self) -> Result<State> {
//!         Ok(State::new().with_images("image", &self.0))
//!     }
//!     fn load(&mut self, state: &State) -> Result<()> {
//!         self.0 = state.images("image")?;
//!         Ok(())
//!     }
//! }
//!
//! let shape = Shape::rgb(8);
//! let parts = Parts::new(move |_| Ok(Parrot(Images::empty(shape))), Never, Fifo::new(shape, 2000));
//! let mut learner = Learner::new(shape, parts, Schedule::default(), Seed::new(0))?;
//! learner.push(&Images::new(shape, vec![7; 100 * shape.values()])?, &mut |_| {})?;
//! learner.finish(&mut |_| {})?;
//! assert_eq!(learner.mixture().sample(3, Seed::new(1))?.bytes(), vec![7; 3 * shape.values()]);
//! # Ok::<(), tfcl_core::Error>(())
//! ```

pub mod cancellation;
pub mod check;
pub mod checkpoint;
mod error;
mod event;
mod expert;
pub mod files;
pub mod format;
mod images;
mod learner;
mod memory;
mod mixture;
mod pool;
mod pruner;
mod schedule;
mod seed;
mod state;
pub mod text;
mod trigger;

pub use error::{Error, Result};
pub use event::{Event, Listener, Phase};
pub use expert::{Curriculum, Expert, ExpertFactory, Idle, Losses, Step, Student};
pub use images::{Images, Shape, Stream};
pub use learner::{Learner, Parts, Request, STUDENT_NAME};
pub use memory::{Fifo, Memory, Mixed, Reservoir};
pub use mixture::{ExpertId, Member, Mixture, Weighting};
pub use pool::Pool;
pub use pruner::{Pruner, Pruning};
pub use schedule::Schedule;
pub use seed::{Rng, Seed};
pub use state::State;
pub use trigger::{Criterion, Never, Score, Trigger, Verdict, View};
