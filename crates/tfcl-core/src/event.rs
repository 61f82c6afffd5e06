//! What the learner reports. Progress bars, logs and reports only listen.

use serde::{Deserialize, Serialize};

use crate::{ExpertId, Losses, Score};

/// Receives each event as it happens.
pub type Listener<'a> = dyn FnMut(&Event) + 'a;

/// A stretch of training during which no image arrives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    /// An expert's last updates before it is frozen or the stream ends.
    Cooling,
    /// Two experts become one.
    Merging,
    /// The student's updates after the stream has ended.
    Distilling,
}

/// Something that happened. `at` counts the images that had been released for training by then, so for an expansion
/// it is the stream position of the new expert's first image.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum Event {
    /// The trigger scored the stream up to position `arrived`.
    Scored {
        arrived: u64,
        #[serde(flatten)]
        score: Score,
    },
    /// The active expert and the student trained on a batch.
    Trained { at: u64, expert: ExpertId, losses: Losses, student_losses: Losses },
    /// `done` of a phase's `total` updates are made.
    Progressed { at: u64, phase: Phase, done: usize, total: usize, losses: Losses },
    /// A new expert started, on evidence up to position `arrived`.
    Expanded {
        at: u64,
        arrived: u64,
        expert: ExpertId,
        #[serde(flatten)]
        score: Score,
    },
    /// A frozen expert took up training again.
    Returned {
        at: u64,
        arrived: u64,
        expert: ExpertId,
        #[serde(flatten)]
        score: Score,
    },
    /// An expert was deleted.
    Discarded { at: u64, expert: ExpertId, score: f64 },
    /// The expert `from` was distilled into `into`.
    Merged { at: u64, into: ExpertId, from: ExpertId, score: f64 },
}

impl Event {
    /// Whether the set of experts, or the active one, changed.
    pub fn changes_mixture(&self) -> bool {
        !matches!(self, Self::Scored { .. } | Self::Trained { .. } | Self::Progressed { .. })
    }
}

impl std::fmt::Display for Event {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let show = |Score { value, threshold }: &Score| format!("score {value:.2}, threshold {threshold:.2}");
        match self {
            Self::Scored { arrived, score } => write!(f, "image {arrived}: {}", show(score)),
            Self::Trained { at, expert, .. } => write!(f, "image {at}: trained expert {expert}"),
            Self::Progressed { at, phase, done, total, .. } => write!(f, "image {at}: {phase:?} {done}/{total}"),
            Self::Expanded { at, expert, score, .. } => write!(f, "image {at}: new expert {expert} ({})", show(score)),
            Self::Returned { at, expert, score, .. } => {
                write!(f, "image {at}: back to expert {expert} ({})", show(score))
            }
            Self::Discarded { at, expert, score } => {
                write!(f, "image {at}: discarded expert {expert} (distance {score:.2})")
            }
            Self::Merged { at, into, from, score } => {
                write!(f, "image {at}: merged expert {from} into {into} (distance {score:.2})")
            }
        }
    }
}
