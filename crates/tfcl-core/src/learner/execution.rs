//! Executing the learner's tasks: KIAM's and DEDM's Algorithm 1.

use std::collections::BTreeSet;

use super::Learner;
use super::task::{PhaseKind, Request, Task};
use crate::cancellation::run_uncancellable;
use crate::{Error, Event, Images, Listener, Never, Result, Step, Trigger, Verdict, View};

impl Learner {
    /// Executes `task`, and returns the tasks that must follow it, ahead of all others.
    pub(super) fn execute_task(&mut self, task: &Task, listener: &mut Listener) -> Result<Vec<Task>> {
        let (at, arrived) = (self.learned(), self.learned() + self.held.len() as u64);
        Ok(match *task {
            Task::Request(request) => self.plan_request(request),
            Task::Receive => {
                self.counters.finished = false;
                self.agenda.queued.pop_front().map_or(Ok(()), |images| self.incoming.append(&images))?;
                Vec::from_iter((self.incoming.len() >= self.schedule.batch).then_some(Task::Observe { ended: false }))
            }
            Task::Observe { ended } => {
                self.observe_batch(ended)?;
                vec![Task::Decide { ended }]
            }
            Task::Decide { ended } => match self.ask_trigger(ended, |trigger, view| trigger.decide(view))? {
                Verdict::Wait => Vec::new(),
                verdict => [self.plan_verdict(verdict, ended, arrived)?, vec![Task::Decide { ended }]].concat(),
            },
            Task::Rehearse => Vec::from_iter(self.plan_rehearsal()),
            Task::Admit { expert, routed } => vec![run_uncancellable(|| self.admit_batch(expert, routed))?],
            Task::TrainExpert { seed, updates, student_updates } => {
                let losses = self.train_active(&Step::steady(updates, seed.derive("expert")))?;
                vec![Task::TrainStudent { seed, updates: student_updates, expert: self.mixture.active, losses }]
            }
            Task::TrainStudent { seed, updates, expert, ref losses } => {
                let student_losses = self.train_student(&Step::steady(updates, seed.derive("student")), false)?;
                listener(&Event::Trained { at, expert, losses: losses.clone(), student_losses });
                Vec::new()
            }
            Task::CoolDown { per_task } => vec![self.plan_cooldown(per_task)],
            Task::TrainPhase { kind, done, total } => Vec::from_iter(self.train_phase(kind, done, total, listener)?),
            Task::DrawReplay { expert, count, seed } => {
                Vec::from_iter((!self.draw_replay(expert, count, seed)?).then(|| task.clone()))
            }
            Task::Expand(score) => {
                let expert = self.add_expert()?;
                let event = Event::Expanded { at, arrived, expert, score };
                [self.hand_over(expert)?, vec![Task::Emit(event), Task::Prune { ended: false }]].concat()
            }
            Task::Return(expert, score) => {
                [self.hand_over(expert)?, vec![Task::Emit(Event::Returned { at, arrived, expert, score })]].concat()
            }
            Task::Prune { ended } => self.plan_pruning(ended)?,
            Task::Discard { expert, score } => {
                self.mixture.remove(expert)?;
                self.parts.trigger.forget(expert, None);
                vec![Task::Emit(Event::Discarded { at, expert, score })]
            }
            Task::StartMerge(merge) => self.start_merge(merge)?,
            Task::FinishMerge(merge) => vec![Task::Emit(self.finish_merge(merge)?)],
            Task::CheckReleased if self.held.is_empty() => Vec::new(),
            Task::CheckReleased => {
                return Err(Error::input(format!("the trigger kept {} images past the stream's end", self.held.len())));
            }
            Task::CloseSegment => {
                self.parts.memory.clear();
                self.mixture.get_mut(self.mixture.active)?.expert.end_task()?;
                Vec::new()
            }
            Task::FinishStream => {
                self.counters.finished = true;
                Vec::new()
            }
            Task::Emit(ref event) => {
                listener(event);
                Vec::new()
            }
        })
    }

    fn plan_request(&self, request: Request) -> Vec<Task> {
        let flush = Task::Observe { ended: true };
        match request {
            Request::EndTask => vec![flush, Task::CoolDown { per_task: true }, Task::CloseSegment],
            Request::EndStream | Request::Distil if self.counters.finished => Vec::new(),
            Request::EndStream => {
                vec![flush, Task::CheckReleased, Task::CoolDown { per_task: false }, Task::Prune { ended: true }]
            }
            Request::Distil => {
                let total = if self.student().is_some() { self.schedule.final_student_updates } else { 0 };
                vec![Task::TrainPhase { kind: PhaseKind::Distillation, done: 0, total }, Task::FinishStream]
            }
        }
    }

    fn plan_verdict(&mut self, verdict: Verdict, ended: bool, arrived: u64) -> Result<Vec<Task>> {
        let mut tasks = Vec::new();
        match verdict {
            Verdict::Wait => {}
            Verdict::Report(score) => tasks.push(Task::Emit(Event::Scored { arrived, score })),
            Verdict::Learn(count) => {
                for batch in self.release(count)?.batches(self.schedule.batch) {
                    self.agenda.released.push_back(batch);
                    tasks.extend([Task::Rehearse, Task::Admit { expert: self.mixture.active, routed: false }]);
                }
            }
            Verdict::Route => {
                let routes = self.ask_trigger(ended, |trigger, view| trigger.route(view))?;
                let images = self.release(routes.len())?;
                for expert in BTreeSet::from_iter(routes.iter().copied()) {
                    let indices = (0..routes.len()).filter(|&index| routes[index] == expert);
                    self.agenda.released.push_back(images.select(indices));
                    tasks.push(Task::Admit { expert, routed: true });
                }
            }
            Verdict::Expand(score) => tasks.extend([Task::CoolDown { per_task: false }, Task::Expand(score)]),
            Verdict::Return(expert, score) => {
                tasks.extend([Task::CoolDown { per_task: false }, Task::Return(expert, score)]);
            }
        }
        Ok(tasks)
    }

    fn release(&mut self, count: usize) -> Result<Images> {
        if !(1..=self.held.len()).contains(&count) {
            return Err(Error::input(format!("the trigger released {count} of {} held images", self.held.len())));
        }
        Ok(self.held.take_front(count))
    }

    /// Moves one batch of the incoming images to the held ones, and shows it to the trigger.
    fn observe_batch(&mut self, ended: bool) -> Result<()> {
        let batch = self.incoming.slice(0..self.incoming.len().min(self.schedule.batch));
        if batch.is_empty() {
            return Ok(());
        }
        let held_count = self.held.len();
        self.held.append(&batch)?;
        let observe = |trigger: &mut dyn Trigger, view: &View| trigger.observe(&batch, view);
        let result = match self.parts.trigger.supports_cancellation() {
            true => self.lend_trigger(ended, observe),
            false => self.ask_trigger(ended, observe),
        };
        match result {
            Ok(()) => drop(self.incoming.take_front(batch.len())),
            Err(_) => self.held = self.held.slice(0..held_count),
        }
        result
    }

    /// [`Learner::lend_trigger`] for a call that could not be undone, and so is not cancellable.
    fn ask_trigger<T>(&mut self, ended: bool, ask: impl FnOnce(&mut dyn Trigger, &View) -> T) -> T {
        run_uncancellable(|| self.lend_trigger(ended, ask))
    }

    /// Moves the trigger out of the learner for one call, so that it can change itself while it reads the rest.
    fn lend_trigger<T>(&mut self, ended: bool, ask: impl FnOnce(&mut dyn Trigger, &View) -> T) -> T {
        let mut trigger = std::mem::replace(&mut self.parts.trigger, Box::new(Never));
        let answer = ask(trigger.as_mut(), &self.view(ended));
        self.parts.trigger = trigger;
        answer
    }
}
