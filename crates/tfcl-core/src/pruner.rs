//! Keeping the mixture small.

use crate::{ExpertId, Result, View};

/// One way to have one expert fewer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pruning {
    /// Delete an expert. It may be the active one only once the stream has ended.
    Discard {
        /// The expert to delete.
        expert: ExpertId,
        /// Its distance to its closest neighbour.
        score: f64,
    },
    /// Train one frozen expert on the samples of itself and another, then delete the other.
    Merge {
        /// The expert that stays.
        into: ExpertId,
        /// The expert that goes.
        from: ExpertId,
        /// The distance between them.
        score: f64,
        /// How many updates the training takes.
        updates: usize,
    },
}

/// The policy that removes experts.
pub trait Pruner: Send {
    /// Asked after each expansion and at the end of the stream, again and again until it answers `None`.
    fn choose(&self, view: &View) -> Result<Option<Pruning>>;
}
