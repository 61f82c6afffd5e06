//! The policy of CN-DPM (Lee et al. 2020), a baseline.

use tfcl_core::{Expert, ExpertId, Images, Member, Result, Score, State, Trigger, Verdict, View};

use crate::Threshold;

/// Routes each image on its own, as a Dirichlet process mixture would.
///
/// An image goes to the frozen expert with the largest ln n + ln p(image), where n is the images that it has seen,
/// unless ln α + ln p(image) under an untrained expert is larger. Then it waits in the memory, and a full memory trains
/// a new expert as it cools down: the "sleep" phase. The responsibilities of two experts differ by so many nats that
/// the largest takes all.
///
/// The threshold is ln α. With [`Threshold::Auto`] it is the largest that would still route all of the newest expert's
/// tiny memory, which spares the baseline a constant tuned for each stream.
pub struct DirichletTrigger {
    untrained: Box<dyn Expert>,
    threshold: Threshold,
    /// The newest frozen expert, and the ln α that it set.
    calibrated: Option<(ExpertId, f64)>,
}

impl DirichletTrigger {
    /// The experts, `untrained` among them, must have [`Expert::log_likelihoods`].
    pub fn new(untrained: Box<dyn Expert>, threshold: Threshold) -> Self {
        Self { untrained, threshold, calibrated: None }
    }

    /// For each image its best frozen expert, and the ln α at which the untrained one would tie with it.
    fn best(&self, images: &Images, view: &View) -> Result<Vec<(ExpertId, f64)>> {
        let floor = self.untrained.log_likelihoods(images)?;
        let mut best = vec![(view.mixture.active().id(), f64::NEG_INFINITY); images.len()];
        for member in view.mixture.frozen() {
            for ((best, own), floor) in best.iter_mut().zip(member.expert().log_likelihoods(images)?).zip(&floor) {
                let margin = (member.seen() as f64).ln() + f64::from(own - floor);
                if margin > best.1 {
                    *best = (member.id(), margin);
                }
            }
        }
        Ok(best)
    }

    fn log_alpha(&mut self, newest: &Member, view: &View) -> Result<f64> {
        match (self.threshold, self.calibrated) {
            (Threshold::Fixed(log_alpha), _) => Ok(log_alpha),
            (Threshold::Auto, Some((id, log_alpha))) if id == newest.id() => Ok(log_alpha),
            (Threshold::Auto, _) => {
                let least =
                    self.best(newest.tiny_memory(), view)?.iter().fold(f64::MAX, |least, best| least.min(best.1));
                Ok(self.calibrated.insert((newest.id(), least.max(f64::MIN))).1)
            }
        }
    }
}

impl Trigger for DirichletTrigger {
    fn observe(&mut self, _: &Images, _: &View) -> Result<()> {
        Ok(())
    }

    fn decide(&mut self, view: &View) -> Result<Verdict> {
        let (waiting, capacity) = (view.mixture.active().seen() as f64, view.memory.capacity() as f64);
        Ok(match view.held.is_empty() {
            true => Verdict::Wait,
            false if waiting >= capacity => Verdict::Expand(Score { value: waiting, threshold: capacity }),
            false => Verdict::Route,
        })
    }

    fn route(&mut self, view: &View) -> Result<Vec<ExpertId>> {
        let active = view.mixture.active().id();
        let Some(newest) = view.mixture.frozen().last() else { return Ok(vec![active; view.held.len()]) };
        let log_alpha = self.log_alpha(newest, view)?;
        let best = self.best(view.held, view)?;
        Ok(best.into_iter().map(|(expert, margin)| if margin >= log_alpha { expert } else { active }).collect())
    }

    fn save(&self) -> Result<State> {
        State::new().with_value("calibrated", &self.calibrated)
    }

    fn load(&mut self, state: &State) -> Result<()> {
        self.calibrated = state.value("calibrated")?;
        Ok(())
    }
}
