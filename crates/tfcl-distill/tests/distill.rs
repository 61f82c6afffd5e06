//! Pruning and distillation, on images of one byte and experts that draw one value.

use ndarray::{Array2, ArrayView2};
use tfcl_core::*;
use tfcl_distill::{Action, Distil, PairedLatents, Prune, PruneSettings, Source};

const PIXEL: Shape = Shape { height: 1, width: 1, channels: 1 };

/// Draws one more than the last image it saw, which tells its samples from real images. As a student, it keeps its last
/// batch as its state.
struct Echo(Images);

impl Expert for Echo {
    fn train(&mut self, pool: &Pool, steps: &[Step]) -> Result<Losses> {
        self.0 = pool.draw(4000, steps[0].seed)?;
        Ok(Losses::new())
    }

    fn sample(&self, count: usize, _: Seed) -> Result<Images> {
        Images::new(PIXEL, self.0.bytes().iter().cycle().take(count).map(|value| value + 1).collect())
    }

    fn parameters(&self) -> usize {
        0
    }

    fn save(&self) -> Result<State> {
        Ok(State::new().with_images("batch", &self.0))
    }

    fn load(&mut self, state: &State) -> Result<()> {
        state.images("batch").map(|batch| self.0 = batch)
    }
}

impl Student for Echo {
    fn encode(&self, images: &Images) -> Result<Array2<f32>> {
        Ok(Array2::from_shape_fn((images.len(), 1), |(i, _)| images.bytes()[i].into()))
    }

    fn decode(&self, latents: ArrayView2<f32>) -> Result<Images> {
        Images::new(PIXEL, latents.iter().map(|&latent| latent as u8).collect())
    }

    fn elbo(&self, images: &Images) -> Result<Vec<f32>> {
        Ok(vec![0.0; images.len()])
    }
}

/// A new expert for each new value.
struct OnChange;

impl Trigger for OnChange {
    fn observe(&mut self, _: &Images, _: &View) -> Result<()> {
        Ok(())
    }

    fn decide(&mut self, view: &View) -> Result<Verdict> {
        Ok(match (view.held.bytes().first(), view.memory.images().bytes().first()) {
            (None, _) => Verdict::Wait,
            (Some(new), Some(old)) if new != old => Verdict::Expand(Score { value: 1.0, threshold: 0.0 }),
            _ => Verdict::Learn(view.held.len()),
        })
    }
}

/// One batch of each of `values`.
fn learn(values: &[u8], pruning: PruneSettings, distil: Distil, last_updates: usize) -> (Learner, Vec<Event>) {
    let echo = || Echo(Images::empty(PIXEL));
    let parts = Parts::new(move |_| Ok(echo()), OnChange, Fifo::new(PIXEL, 64))
        .with_pruner(Prune::new(Box::new(PairedLatents), pruning).unwrap())
        .with_student(echo(), distil);
    let schedule = Schedule { final_student_updates: last_updates, ..Schedule::default() };
    let (mut learner, mut events) = (Learner::new(PIXEL, parts, schedule, Seed::new(0)).unwrap(), Vec::new());
    let batches = values.iter().map(|&value| Images::new(PIXEL, vec![value; 64]));
    let pruned = |event: &&Event| matches!(event, Event::Discarded { .. } | Event::Merged { .. });
    learner.run(batches, &mut |event| events.extend(Some(event).filter(pruned).cloned())).unwrap();
    (learner, events)
}

fn pruned(values: &[u8], settings: PruneSettings) -> Vec<Event> {
    learn(values, settings, Distil::default(), 0).1
}

fn discarding() -> PruneSettings {
    PruneSettings { action: Action::Discard, ..PruneSettings::default() }
}

#[test]
fn of_the_closest_pair_the_one_nearer_to_the_rest_goes() {
    // 10 and 12 are closest. Their distances add up to 4 + 1600 and 4 + 1444.
    let events = pruned(&[10, 50, 12, 200], PruneSettings { max_experts: 3, ..discarding() });
    assert_eq!(events, [Event::Discarded { at: 192, expert: 2, score: 4.0 }]);
}

#[test]
fn lambda_two_and_the_overlap_prune_below_the_cap() {
    let values = [10, 50, 12, 200];
    let at_end = PruneSettings { at_end: true, ..discarding() };
    // With 200 among them, the lesser sum is 4 + 1444 + 35344.
    assert_eq!(pruned(&values, PruneSettings { min_diversity: 36_792.0, ..at_end.clone() }), []);
    assert_eq!(
        pruned(&values, PruneSettings { min_diversity: 36_793.0, ..at_end.clone() })[0],
        Event::Discarded { at: 256, expert: 2, score: 4.0 }
    );
    assert_eq!(pruned(&values, PruneSettings { min_distance: 4.0, ..at_end.clone() }), []);
    assert_eq!(pruned(&values, PruneSettings { min_distance: 5.0, ..at_end }).len(), 1);
}

#[test]
fn at_the_end_the_active_expert_can_go_too() -> Result<()> {
    let (learner, events) =
        learn(&[10, 50, 12], PruneSettings { max_experts: 2, at_end: true, ..discarding() }, Distil::default(), 1);
    assert_eq!(events, [Event::Discarded { at: 192, expert: 2, score: 4.0 }]);
    assert_eq!(learner.mixture().trained().map(Member::id).collect::<Vec<_>>(), [0, 1]);
    assert!(learner.mixture().sample(50, Seed::new(0))?.bytes().iter().all(|value| [11, 51].contains(value)));
    Ok(())
}

#[test]
fn merging_keeps_what_both_knew() -> Result<()> {
    let (learner, events) =
        learn(&[10, 100, 20, 200], PruneSettings { max_experts: 3, ..PruneSettings::default() }, Distil::default(), 0);
    assert_eq!(events, [Event::Merged { at: 192, into: 0, from: 2, score: 100.0 }]);
    let drawn = learner.mixture().get(0)?.expert().sample(100, Seed::new(0))?;
    assert!(drawn.bytes().contains(&12) && drawn.bytes().contains(&22));
    Ok(())
}

/// The percentages, to the nearest 5, of `of` in the student's last batch.
fn last_lesson<const N: usize>(distil: Distil, last_updates: usize, of: [u8; N]) -> [usize; N] {
    let (learner, _) = learn(&[10, 10, 10, 20], PruneSettings::default(), distil, last_updates);
    let batch = learner.student().unwrap().save().unwrap().images("batch").unwrap();
    of.map(|value| (batch.bytes().iter().filter(|&&other| other == value).count() + 100) / 200 * 5)
}

#[test]
fn kiams_student_sees_the_memory_and_samples_but_no_old_image() {
    assert_eq!(last_lesson(Distil::default(), 0, [10, 11, 20]), [0, 75, 25]);
}

#[test]
fn dedms_student_sees_tiny_memories_and_at_the_end_samples_too() {
    let dedm = Distil { source: Source::TinyMemories, after_experts: 0 };
    assert_eq!(last_lesson(dedm, 0, [10, 11, 20]), [35, 0, 65]);
    assert!(last_lesson(dedm, 1, [10, 11, 20]).iter().all(|&share| share > 0));
}

#[test]
fn the_offline_student_rests_until_there_are_enough_experts() {
    assert_eq!(last_lesson(Distil { after_experts: 2, ..Distil::default() }, 0, [11, 20]), [0, 0]);
    assert_eq!(last_lesson(Distil { after_experts: 1, ..Distil::default() }, 0, [11, 20]), [75, 25]);
}
