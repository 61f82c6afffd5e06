//! The one loop that serves every method.

mod execution;
mod parts;
mod persist;
mod pruning;
mod task;
mod training;
mod updater;

use serde::{Deserialize, Serialize};

use crate::{Error, ExpertId, Images, Listener, Member, Mixture, Result, Schedule, Seed, Shape, Stream, Student, View};
pub use parts::Parts;
pub use task::Request;
use task::{Agenda, Task};
pub use training::STUDENT_NAME;
use updater::Updater;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Counters {
    /// Images released for training.
    learned: u64,
    /// Images that the active expert has learned since it took over.
    stint_images: u64,
    /// Its updates since it took over or last cooled down.
    stint_updates: u64,
    /// Images learned when it last drew samples to rehearse.
    rehearsed: u64,
    /// Experts made so far.
    experts: usize,
    /// Whether [`Learner::finish`] has run since the last image.
    finished: bool,
}

/// Learns a stream of images, one batch at a time. See the [crate's introduction](crate).
///
/// [`Learner::push`] and [`Learner::finish`] return once their work is done. To checkpoint or stop within a cooldown, a
/// merge or a distillation, queue the work instead, and call [`Learner::advance`] until it is done.
///
/// After [`Error::Cancelled`] the learner can be saved, and can continue. After any other error, go back to its last
/// checkpoint.
pub struct Learner {
    parts: Parts,
    schedule: Schedule,
    seed: Seed,
    mixture: Mixture,
    /// Pushed, but too few to make a batch.
    incoming: Images,
    /// Shown to the trigger, but not yet released by it.
    held: Images,
    counters: Counters,
    agenda: Agenda,
    expert_updater: Updater,
    student_updater: Updater,
}

impl Learner {
    /// A learner of `shape` images, with one untrained expert.
    pub fn new(shape: Shape, parts: Parts, schedule: Schedule, seed: Seed) -> Result<Self> {
        schedule.validate()?;
        let mixture = Mixture { members: Vec::new(), active: 0, weighting: schedule.weighting };
        let (incoming, held) = (Images::empty(shape), Images::empty(shape));
        let (counters, agenda) = Default::default();
        let [expert_updater, student_updater] = [Updater::new(); 2];
        let mut learner =
            Self { parts, schedule, seed, mixture, incoming, held, counters, agenda, expert_updater, student_updater };
        learner.parts.memory.images().expect(shape)?;
        learner.add_expert()?;
        Ok(learner)
    }

    /// Learns a whole stream, then [finishes](Learner::finish).
    pub fn run(&mut self, stream: impl Stream, listener: &mut Listener) -> Result<()> {
        for images in stream {
            self.push(&images?, listener)?;
        }
        self.finish(listener)
    }

    /// Takes any number of images. The result does not depend on how a stream is cut into pushes.
    pub fn push(&mut self, images: &Images, listener: &mut Listener) -> Result<()> {
        images.expect(self.shape())?;
        let mut parts = images.batches(self.schedule.batch);
        while let Some(part) = parts.next() {
            self.queue_images(&part)?;
            if let Err(error) = self.run_queued(listener) {
                if matches!(error, Error::Cancelled) {
                    parts.try_for_each(|part| self.queue_images(&part))?;
                }
                return Err(error);
            }
        }
        Ok(())
    }

    /// Learns what is still held back, cools the active expert down, prunes, and distils the student.
    /// More images may be pushed afterwards.
    pub fn finish(&mut self, listener: &mut Listener) -> Result<()> {
        self.queue_request(Request::EndStream);
        self.queue_request(Request::Distil);
        self.run_queued(listener)
    }

    /// For a task-aware method: learns all that was pushed, cools the active expert down, tells it that the task is
    /// over, and empties the memory. Each task gets the schedule's `min_updates`.
    pub fn end_task(&mut self, listener: &mut Listener) -> Result<()> {
        self.queue_request(Request::EndTask);
        self.run_queued(listener)
    }

    /// Queues the work of [`Learner::push`] for [`Learner::advance`].
    pub fn queue_images(&mut self, images: &Images) -> Result<()> {
        images.expect(self.shape())?;
        for part in images.batches(self.schedule.batch) {
            self.agenda.queued.push_back(part);
            self.agenda.tasks.push_back(Task::Receive);
        }
        Ok(())
    }

    /// Queues `request` for [`Learner::advance`].
    pub fn queue_request(&mut self, request: Request) {
        self.agenda.tasks.push_back(Task::Request(request));
    }

    /// Whether any queued work remains.
    pub fn has_queued_work(&self) -> bool {
        !self.agenda.tasks.is_empty()
    }

    /// Does the next unit of queued work: at most one batch's updates, 32 updates of a phase, or one part of a replay
    /// set. A checkpoint may be saved between any two calls, if the trigger saves the verdicts that it has yet to give.
    pub fn advance(&mut self, listener: &mut Listener) -> Result<()> {
        while let Some(task) = self.agenda.tasks.front().cloned() {
            let next_tasks = self.execute_task(&task, listener)?;
            self.agenda.tasks.pop_front();
            next_tasks.into_iter().rev().for_each(|next| self.agenda.tasks.push_front(next));
            if matches!(task, Task::TrainStudent { .. } | Task::TrainPhase { .. } | Task::DrawReplay { .. }) {
                break;
            }
        }
        Ok(())
    }

    fn run_queued(&mut self, listener: &mut Listener) -> Result<()> {
        while self.has_queued_work() {
            self.advance(listener)?;
        }
        Ok(())
    }

    /// Sets a factor on every learning rate of the experts, and one on the student's. Like the schedule, they are not
    /// part of a checkpoint.
    pub fn set_learning_rate_scales(&mut self, experts: f32, student: f32) {
        (self.expert_updater.rate_scale, self.student_updater.rate_scale) = (experts, student);
    }

    /// Returns the updates of the active expert since it took over or last cooled down.
    pub fn get_stint_updates(&self) -> u64 {
        self.counters.stint_updates
    }

    /// Returns the schedule.
    pub fn get_schedule(&self) -> &Schedule {
        &self.schedule
    }

    /// The experts.
    pub fn mixture(&self) -> &Mixture {
        &self.mixture
    }

    /// The student, if the method has one.
    pub fn student(&self) -> Option<&dyn Student> {
        self.parts.student.as_ref().map(|(student, _)| student.as_ref())
    }

    /// Gives up the experts and the student, to sample from.
    pub fn into_models(self) -> (Mixture, Option<Box<dyn Student>>) {
        (self.mixture, self.parts.student.map(|(student, _)| student))
    }

    /// The shape of the images it learns.
    pub fn shape(&self) -> Shape {
        self.held.shape()
    }

    /// How many images have been pushed.
    pub fn pushed(&self) -> u64 {
        self.learned() + (self.held.len() + self.incoming.len() + self.agenda.count_images()) as u64
    }

    /// How many of them have been released for training.
    pub fn learned(&self) -> u64 {
        self.counters.learned
    }

    /// Whether [`Learner::finish`] has run since the last image.
    pub fn is_finished(&self) -> bool {
        self.counters.finished && self.agenda.queued.is_empty()
    }

    fn new_member(&self, id: ExpertId) -> Result<Member> {
        let expert = (self.parts.experts)(self.seed.derive("expert").at(id as u64))?;
        Ok(Member::new(id, expert, self.shape(), self.schedule.tiny_memory))
    }

    fn add_expert(&mut self) -> Result<ExpertId> {
        let id = self.counters.experts;
        self.mixture.members.push(self.new_member(id)?);
        self.counters.experts += 1;
        Ok(id)
    }

    /// The randomness for `purpose` at this point of the stream.
    fn seed_for(&self, purpose: &str) -> Seed {
        self.seed.derive(purpose).at(self.learned())
    }

    fn view(&self, ended: bool) -> View<'_> {
        View {
            mixture: &self.mixture,
            memory: self.parts.memory.as_ref(),
            student: self.student(),
            held: &self.held,
            learned: self.learned(),
            ended,
            seed: self.seed_for("view"),
        }
    }
}
