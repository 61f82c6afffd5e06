//! The learner's pending work as data, so that a checkpoint can be saved in the middle of any phase.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::{Event, ExpertId, Images, Losses, Result, Score, Seed, State};

/// What can be queued on a [`Learner`](crate::Learner) besides images.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Request {
    /// The work of [`Learner::end_task`](crate::Learner::end_task).
    EndTask,
    /// The first part of [`Learner::finish`](crate::Learner::finish): learn the held images, cool down and prune.
    EndStream,
    /// Its second part, which must follow [`Request::EndStream`]: the final distillation.
    Distil,
}

/// A merge of the expert `from` into the expert `into`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Merge {
    pub into: ExpertId,
    pub from: ExpertId,
    pub score: f64,
    pub updates: usize,
}

/// The updates of one phase.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum PhaseKind {
    Cooldown,
    Merge(Merge),
    Distillation,
}

/// One unit of work. It either completes or, if it is cancelled, leaves the learner unchanged.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Task {
    Request(Request),
    /// Moves the oldest of [`Agenda::queued`] to the incoming images.
    Receive,
    /// Shows one batch of the incoming images to the trigger.
    Observe {
        ended: bool,
    },
    /// Asks the trigger for its next verdict.
    Decide {
        ended: bool,
    },
    /// Starts generative replay if it is due.
    Rehearse,
    /// Gives the oldest of [`Agenda::released`] to `expert`. The active expert does not train on `routed` images.
    Admit {
        expert: ExpertId,
        routed: bool,
    },
    /// Trains the active expert on the memory.
    TrainExpert {
        seed: Seed,
        updates: usize,
        student_updates: usize,
    },
    /// Trains the student, and reports the batch with the `losses` of `expert`.
    TrainStudent {
        seed: Seed,
        updates: usize,
        expert: ExpertId,
        losses: Losses,
    },
    /// Starts a cooldown. With `per_task`, only the updates of the current task count towards `min_updates`.
    CoolDown {
        per_task: bool,
    },
    /// Makes the next updates of a phase, of whose `total` updates `done` are made.
    TrainPhase {
        kind: PhaseKind,
        done: usize,
        total: usize,
    },
    /// Draws the next of `count` samples into [`Agenda::samples`], which then become the replay set of `expert`.
    DrawReplay {
        expert: ExpertId,
        count: usize,
        seed: Seed,
    },
    Expand(Score),
    Return(ExpertId, Score),
    /// Asks the pruner for its next decision.
    Prune {
        ended: bool,
    },
    Discard {
        expert: ExpertId,
        score: f64,
    },
    StartMerge(Merge),
    FinishMerge(Merge),
    /// Fails if the trigger still holds images.
    CheckReleased,
    /// Empties the memory, and tells the active expert that its task is over.
    CloseSegment,
    FinishStream,
    Emit(Event),
}

/// The pending tasks, with the images that they refer to.
#[derive(Default)]
pub(super) struct Agenda {
    pub tasks: VecDeque<Task>,
    /// One set for each [`Task::Receive`].
    pub queued: VecDeque<Images>,
    /// One set for each [`Task::Admit`].
    pub released: VecDeque<Images>,
    /// What the current [`Task::DrawReplay`] has drawn so far.
    pub samples: Option<Images>,
}

impl Agenda {
    pub fn count_images(&self) -> usize {
        self.queued.iter().chain(&self.released).map(Images::len).sum()
    }

    /// Returns an empty state if there is no task.
    pub fn save(&self) -> Result<State> {
        let mut state = State::new();
        if self.tasks.is_empty() {
            return Ok(state);
        }
        for (name, sets) in [("queued", &self.queued), ("released", &self.released)] {
            for (index, images) in sets.iter().enumerate() {
                state = state.with_images(&format!("{name}.{index}"), images);
            }
        }
        if let Some(samples) = &self.samples {
            state = state.with_images("samples", samples);
        }
        state.with_value("tasks", &self.tasks)
    }

    pub fn load(state: &State) -> Result<Self> {
        if state.is_empty() {
            return Ok(Self::default());
        }
        let tasks: VecDeque<Task> = state.value("tasks")?;
        let load_sets = |name: &str, has_set: fn(&&Task) -> bool| {
            let indices = 0..tasks.iter().filter(has_set).count();
            indices.map(|index| state.images(&format!("{name}.{index}"))).collect::<Result<VecDeque<_>>>()
        };
        Ok(Self {
            queued: load_sets("queued", |task| matches!(task, Task::Receive))?,
            released: load_sets("released", |task| matches!(task, Task::Admit { .. }))?,
            samples: state.contains("samples").then(|| state.images("samples")).transpose()?,
            tasks,
        })
    }
}
