//! The loop and its checkpoints, with parts simple enough to check by eye: an image is one byte, and its domain is
//! that byte's tens.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tfcl_core::checkpoint::{self, Checkpoint};
use tfcl_core::*;

const PIXEL: Shape = Shape { height: 1, width: 1, channels: 1 };

/// Keeps a FIFO of what it drew in training, and so forgets as a network does.
struct Recent(Fifo, u64);

impl Expert for Recent {
    fn train(&mut self, pool: &Pool, steps: &[Step]) -> Result<Losses> {
        let mut last = 0;
        for step in steps {
            let batch = pool.draw(8, step.seed)?;
            self.0.offer(&batch, step.seed)?;
            (self.1, last) = (self.1 + 1, batch.bytes()[0]);
        }
        Ok(Losses::from([("updates".to_owned(), steps.len() as f32), ("last".to_owned(), 1.0 / f32::from(255 - last))]))
    }

    fn sample(&self, count: usize, seed: Seed) -> Result<Images> {
        Pool::of(self.0.images()).draw(count, seed)
    }

    fn parameters(&self) -> usize {
        self.1 as usize
    }

    fn save(&self) -> Result<State> {
        self.0.save()?.with_value("updates", &self.1)
    }

    fn load(&mut self, state: &State) -> Result<()> {
        self.1 = state.value("updates")?;
        self.0.load(state)
    }
}

fn domain(images: &Images, index: usize) -> u8 {
    images.bytes()[index] / 10
}

struct ByTens;

impl Trigger for ByTens {
    fn observe(&mut self, _: &Images, _: &View) -> Result<()> {
        Ok(())
    }

    fn decide(&mut self, view: &View) -> Result<Verdict> {
        if view.held.is_empty() {
            return Ok(Verdict::Wait);
        }
        let (next, score) = (domain(view.held, 0), Score { value: 1.0, threshold: 0.5 });
        let knows = |member: &&Member| (0..member.tiny_memory().len()).any(|i| domain(member.tiny_memory(), i) == next);
        Ok(match view.mixture.members().iter().find(knows).map(Member::id) {
            Some(id) if id != view.mixture.active().id() => Verdict::Return(id, score),
            None if view.mixture.active().seen() > 0 => Verdict::Expand(score),
            _ => Verdict::Learn((0..view.held.len()).take_while(|&i| domain(view.held, i) == next).count()),
        })
    }
}

/// Past three experts, merges the oldest two.
struct MergeOldest;

impl Pruner for MergeOldest {
    fn choose(&self, view: &View) -> Result<Option<Pruning>> {
        let ids: Vec<_> = view.mixture.frozen().map(Member::id).collect();
        Ok((ids.len() > 2).then(|| Pruning::Merge { into: ids[0], from: ids[1], score: 0.0, updates: 50 }))
    }
}

fn learner(schedule: Schedule) -> Learner {
    let parts = Parts::new(|_| Ok(Recent(Fifo::new(PIXEL, 200), 0)), ByTens, Fifo::new(PIXEL, 100));
    Learner::new(PIXEL, parts.with_pruner(MergeOldest), Schedule { batch: 16, ..schedule }, Seed::new(3)).unwrap()
}

fn stream(segments: &[(u8, usize)]) -> Images {
    let bytes = segments.iter().flat_map(|&(domain, count)| (0..count).map(move |i| domain * 10 + (i % 10) as u8));
    Images::new(PIXEL, bytes.collect()).unwrap()
}

fn events(learner: &mut Learner, images: &Images, size: usize) -> Vec<Event> {
    let mut events = Vec::new();
    learner.run(images.batches(size).map(Ok), &mut |event| events.push(event.clone())).unwrap();
    events
}

fn share(images: &Images, of: u8) -> f64 {
    (0..images.len()).filter(|&i| domain(images, i) == of).count() as f64 / images.len() as f64
}

fn updates(events: &[Event]) -> Vec<f32> {
    let of = |event: &Event| {
        if let Event::Trained { losses, .. } = event { Some(*losses.get("updates").unwrap_or(&0.0)) } else { None }
    };
    events.iter().filter_map(of).collect()
}

#[test]
fn updates_per_batch_stay_constant_and_a_last_batch_of_one_trains() {
    let seen = events(&mut learner(Schedule { updates: 3.0, ..Schedule::default() }), &stream(&[(1, 161)]), 16);
    assert_eq!(updates(&seen), [vec![3.0; 10], vec![1.0]].concat());
    let seen = events(&mut learner(Schedule { updates: 0.5, ..Schedule::default() }), &stream(&[(1, 64)]), 16);
    assert_eq!(updates(&seen), [1.0, 0.0, 1.0, 0.0]);
}

#[test]
fn how_the_stream_is_cut_changes_nothing() {
    let images = stream(&[(1, 70), (2, 45), (1, 33)]);
    let [whole, single, odd] = [1000, 1, 7].map(|size| events(&mut learner(Schedule::default()), &images, size));
    assert!(whole == single && whole == odd);
}

#[test]
fn a_short_domain_makes_up_its_updates_as_it_cools() {
    let mut learner = learner(Schedule { cooldown: 4, min_updates: 10, ..Schedule::default() });
    events(&mut learner, &stream(&[(1, 32), (2, 320)]), 16);
    let made: Vec<_> = learner.mixture().members().iter().map(|member| member.expert().parameters()).collect();
    assert_eq!(made, [10, 24]);
}

#[test]
fn experts_are_sampled_by_the_images_they_saw_or_alike() -> Result<()> {
    for (weighting, expected) in [(Weighting::Seen, 0.75), (Weighting::Uniform, 0.5)] {
        let mut learner = learner(Schedule { weighting, ..Schedule::default() });
        events(&mut learner, &stream(&[(1, 200), (2, 100), (1, 100)]), 16);
        assert_eq!(learner.mixture().members().iter().map(Member::seen).collect::<Vec<_>>(), [300, 100]);
        assert!((share(&learner.mixture().sample(4000, Seed::new(0))?, 1) - expected).abs() < 0.03);
    }
    Ok(())
}

#[test]
fn a_merged_expert_keeps_both_domains_even_when_one_returns() -> Result<()> {
    let mut learner = learner(Schedule { updates: 4.0, replay: 500, ..Schedule::default() });
    events(&mut learner, &stream(&[(1, 160), (2, 480), (3, 160), (4, 160)]), 16);
    let merged = learner.mixture().get(0)?;
    assert_eq!(merged.seen(), 640);
    assert!((share(&merged.expert().sample(1000, Seed::new(0))?, 1) - 0.25).abs() < 0.1);
    assert!(share(merged.replay(), 1) == 0.25 && share(merged.tiny_memory(), 1) == 0.25);

    events(&mut learner, &stream(&[(1, 3200)]), 16);
    assert_eq!(learner.mixture().active().id(), 0);
    assert!(share(&learner.mixture().active().expert().sample(1000, Seed::new(0))?, 2) > 0.25);
    Ok(())
}

#[test]
fn a_loss_that_is_not_finite_stops_training() {
    let error =
        learner(Schedule::default()).push(&Images::new(PIXEL, vec![255; 16]).unwrap(), &mut |_| {}).unwrap_err();
    assert!(error.to_string().contains("diverged: the last loss of expert 0 is inf after 16 images"), "{error}");
}

#[test]
fn a_resume_at_any_point_gives_the_same_bits() -> Result<()> {
    let schedule = Schedule { cooldown: 3, replay: 40, ..Schedule::default() };
    let images = stream(&[(1, 50), (2, 40), (3, 45), (4, 30), (1, 40)]);
    let [whole, broken] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let mut unbroken = learner(schedule.clone());
    events(&mut unbroken, &images, 1000);
    checkpoint::save(whole.path(), &unbroken, State::new())?;

    let mut current = learner(schedule.clone());
    for batch in images.batches(11) {
        current.push(&batch, &mut |_| {})?;
        checkpoint::save(broken.path(), &current, State::new())?;
        current = learner(schedule.clone());
        Checkpoint::open(broken.path())?.restore(&mut current)?;
    }
    current.finish(&mut |_| {})?;
    checkpoint::save(broken.path(), &current, State::new())?;
    let bits = |folder: &tempfile::TempDir| fs::read(folder.path().join(checkpoint::FILE)).unwrap();
    assert!(bits(&whole) == bits(&broken));
    assert_eq!(fs::read_dir(broken.path().join("experts")).unwrap().count(), 2, "only the frozen experts' files stay");
    Ok(())
}

#[test]
fn a_frozen_expert_is_written_once() -> Result<()> {
    let (folder, mut learner) = (tempfile::tempdir().unwrap(), learner(Schedule::default()));
    events(&mut learner, &stream(&[(1, 32), (2, 32)]), 16);
    checkpoint::save(folder.path(), &learner, State::new())?;
    let file = fs::read_dir(folder.path().join("experts")).unwrap().next().unwrap().unwrap().path();
    fs::write(&file, "untouched").unwrap();
    events(&mut learner, &stream(&[(2, 32)]), 16);
    checkpoint::save(folder.path(), &learner, State::new())?;
    assert_eq!(fs::read(file).unwrap(), b"untouched");
    Ok(())
}

#[test]
fn a_cut_altered_foreign_or_newer_checkpoint_is_refused_by_name() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(checkpoint::FILE);
    checkpoint::save(folder.path(), &learner(Schedule::default()), State::new())?;
    let whole = fs::read(&path).unwrap();
    let refusal = |bytes: &[u8]| {
        fs::write(&path, bytes).unwrap();
        let error = Checkpoint::open(folder.path()).unwrap_err().to_string();
        assert!(error.starts_with(path.to_str().unwrap()), "{error}");
        error
    };
    (0..whole.len()).step_by(13).for_each(|length| assert!(refusal(&whole[..length]).contains("truncated")));
    let mut altered = whole.clone();
    *altered.last_mut().unwrap() ^= 1;
    assert!(refusal(&altered).contains("checksum"));
    assert!(refusal(b"\x02\0\0\0\0\0\0\0{}").contains("another program wrote it"));
    let mut newer = whole.clone();
    let version = whole.windows(9).position(|text| text == br#"format\":"#).unwrap() + 9;
    newer[version] = b'9';
    assert!(refusal(&newer).contains("format version 9"));
    State::new().write(&path, "model")?;
    assert!(refusal(&fs::read(&path).unwrap()).contains("it is a tfcl model file"));
    Ok(())
}

#[test]
fn a_resume_after_any_unit_of_work_gives_the_same_bits_and_events() -> Result<()> {
    // Without stored replay sets, a merge has to draw them first.
    for replay in [40, 0] {
        let schedule = Schedule { cooldown: 3, min_updates: 70, replay, ..Schedule::default() };
        let images = stream(&[(1, 50), (2, 40), (3, 45), (4, 30), (1, 40)]);
        let [whole, resumed] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let mut uninterrupted = learner(schedule.clone());
        let expected_events = events(&mut uninterrupted, &images, 1000);
        checkpoint::save(whole.path(), &uninterrupted, State::new())?;

        let (mut current, mut actual_events) = (learner(schedule.clone()), Vec::new());
        current.queue_images(&images)?;
        [Request::EndStream, Request::Distil].into_iter().for_each(|request| current.queue_request(request));
        while current.has_queued_work() {
            let earlier_count = actual_events.len();
            current.advance(&mut |event| actual_events.push(event.clone()))?;
            assert!(actual_events[earlier_count..].iter().filter(|event| !event.changes_mixture()).count() <= 1);
            checkpoint::save(resumed.path(), &current, State::new())?;
            current = learner(schedule.clone());
            Checkpoint::open(resumed.path())?.restore(&mut current)?;
            assert_eq!(current.pushed(), 205);
        }
        assert!(expected_events.iter().any(|event| matches!(event, Event::Merged { .. })));
        assert_eq!(actual_events, expected_events);
        let [expected, actual] =
            [whole, resumed].map(|directory| fs::read(directory.path().join(checkpoint::FILE)).unwrap());
        assert!(actual == expected);
    }
    Ok(())
}

/// Sets the stop flag during its first update.
struct Interrupting(Recent, Arc<AtomicBool>);

impl Expert for Interrupting {
    fn train(&mut self, pool: &Pool, steps: &[Step]) -> Result<Losses> {
        self.0.train(pool, &steps[..1])?;
        self.1.store(true, Ordering::Relaxed);
        cancellation::check_cancelled()?;
        self.0.train(pool, &steps[1..])
    }

    fn sample(&self, count: usize, seed: Seed) -> Result<Images> {
        self.0.sample(count, seed)
    }

    fn parameters(&self) -> usize {
        self.0.parameters()
    }

    fn save(&self) -> Result<State> {
        self.0.save()
    }

    fn load(&mut self, state: &State) -> Result<()> {
        self.0.load(state)
    }
}

#[test]
fn a_cancelled_call_of_train_is_undone_and_no_image_is_lost() -> Result<()> {
    let stop_flag = Arc::new(AtomicBool::new(false));
    let expert_flag = stop_flag.clone();
    let make_expert = move |_| Ok(Interrupting(Recent(Fifo::new(PIXEL, 200), 0), expert_flag.clone()));
    let schedule = Schedule { batch: 16, updates: 4.0, ..Schedule::default() };
    let mut learner =
        Learner::new(PIXEL, Parts::new(make_expert, Never, Fifo::new(PIXEL, 100)), schedule, Seed::new(0))?;
    let result = cancellation::run_cancellable(&stop_flag, || learner.push(&stream(&[(1, 48)]), &mut |_| {}));
    assert!(matches!(result, Err(Error::Cancelled)));
    assert_eq!((learner.mixture().parameters(), learner.pushed()), (0, 48));
    learner.finish(&mut |_| {})?;
    assert_eq!((learner.mixture().parameters(), learner.learned()), (12, 48));
    Ok(())
}
