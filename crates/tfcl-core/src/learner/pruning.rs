//! Carrying out what the pruner decides.

use std::borrow::Cow;

use super::Learner;
use super::task::{Merge, PhaseKind, Task};
use super::training::{freeze, plan_missing_replay};
use crate::{Error, Event, Images, Losses, Member, Pool, Pruning, Result, Seed, Step};

impl Learner {
    /// Returns the tasks that remove one expert and ask the pruner again, or none (KIAM Algorithm 2).
    pub(super) fn plan_pruning(&mut self, ended: bool) -> Result<Vec<Task>> {
        let Some(pruner) = &self.parts.pruner else { return Ok(Vec::new()) };
        let mut tasks = Vec::new();
        match pruner.choose(&self.view(ended))? {
            None => return Ok(tasks),
            Some(Pruning::Discard { expert, score }) => {
                if ended && expert == self.mixture.active && self.mixture.active().seen() > 0 {
                    let successor = self.add_expert()?;
                    // Neither a new expert nor a discarded one needs a replay set.
                    self.hand_over(successor)?;
                }
                tasks.push(Task::Discard { expert, score });
            }
            Some(Pruning::Merge { into, from, score, updates }) => {
                if into == from || [into, from].contains(&self.mixture.active) {
                    return Err(Error::input(format!("only two frozen experts can be merged, not {from} and {into}")));
                }
                let merge = Merge { into, from, score, updates };
                for expert in [into, from] {
                    tasks.extend(plan_missing_replay(self.mixture.get(expert)?, self.get_merge_seed(merge)));
                }
                tasks.push(Task::StartMerge(merge));
            }
        }
        tasks.push(Task::Prune { ended });
        Ok(tasks)
    }

    pub(super) fn get_merge_seed(&self, merge: Merge) -> Seed {
        self.seed_for("merge").at(merge.from as u64)
    }

    pub(super) fn start_merge(&mut self, merge: Merge) -> Result<Vec<Task>> {
        let shared = self.mixture.active().expert.save()?;
        let heir = self.mixture.get_mut(merge.into)?;
        heir.expert.take_over(&shared)?;
        heir.checksum.take();
        let training = Task::TrainPhase { kind: PhaseKind::Merge(merge), done: 0, total: merge.updates };
        Ok(vec![training, Task::FinishMerge(merge)])
    }

    /// Trains `merge.into` on the samples of both experts, each in proportion to the images it saw.
    pub(super) fn train_merged(&mut self, merge: Merge, steps: &[Step]) -> Result<Losses> {
        let [Member { expert, record, replay, checksum, .. }, absorbed] =
            self.mixture.get_pair_mut([merge.into, merge.from])?;
        let pool = Pool::default()
            .with(Cow::Borrowed(replay), record.seen as f64)
            .with(Cow::Borrowed(&absorbed.replay), absorbed.seen() as f64);
        checksum.take();
        let name = format!("expert {}", merge.into);
        self.expert_updater.train(expert.as_mut(), &name, &pool, steps, self.counters.learned)
    }

    pub(super) fn finish_merge(&mut self, merge: Merge) -> Result<Event> {
        let (Merge { into, from, score, updates }, seed) = (merge, self.get_merge_seed(merge));
        let absorbed = self.mixture.remove(from)?;
        let heir = self.mixture.get_mut(into)?;
        // New samples would be copies of copies, and each later merge would make them worse.
        let sets = [(&heir.replay, heir.seen()), (&absorbed.replay, absorbed.seen())];
        let replay = blend(sets, self.schedule.replay, seed.derive("replay"))?;
        heir.tiny.absorb(&absorbed.tiny, seed.derive("tiny"))?;
        heir.record.seen += absorbed.seen();
        heir.record.updates += updates as u64;
        heir.record.merged = true;
        freeze(heir)?;
        heir.replay = replay;
        self.parts.trigger.forget(from, Some(into));
        Ok(Event::Merged { at: self.learned(), into, from, score })
    }
}

/// At most `count` images of two sets, in proportion to the number beside each, and in random order.
fn blend(sets: [(&Images, u64); 2], count: usize, seed: Seed) -> Result<Images> {
    let (mut rng, total) = (seed.rng(), (sets[0].1 + sets[1].1).max(1));
    let [mut both, second] = sets.map(|(images, seen)| images.pick((count as u64 * seen / total) as usize, &mut rng));
    both.append(&second)?;
    Ok(both.pick(count, &mut rng))
}
