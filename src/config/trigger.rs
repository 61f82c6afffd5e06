//! Which trigger a configuration selects.

use serde::Serialize;
use tfcl_criteria::{Subject, Threshold};

use super::{Config, Distance, Expansion};

/// The trigger that `expansion`, `criterion` and `trigger.threshold` select together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum TriggerKind {
    /// One expert learns the whole stream.
    Never,
    /// [`ShiftTrigger`](tfcl_criteria::ShiftTrigger).
    Shift,
    /// [`CriterionTrigger`](tfcl_criteria::CriterionTrigger) with `"auto"`.
    Calibrated,
    /// The same with a number.
    FixedThreshold,
    /// [`DirichletTrigger`](tfcl_criteria::DirichletTrigger).
    Dirichlet,
}

impl Config {
    /// Returns the trigger in use.
    pub fn get_trigger_kind(&self) -> TriggerKind {
        match (self.expansion, self.criterion, self.trigger.threshold) {
            (Expansion::Never, ..) => TriggerKind::Never,
            (Expansion::Dirichlet, ..) => TriggerKind::Dirichlet,
            (_, Distance::Shift, Threshold::Auto) => TriggerKind::Shift,
            (_, _, Threshold::Auto) => TriggerKind::Calibrated,
            (_, _, Threshold::Fixed(_)) => TriggerKind::FixedThreshold,
        }
    }

    /// Returns the name of the trigger in use, with its main settings.
    pub fn describe_trigger(&self) -> String {
        let criterion = format!("{:?}", self.criterion).to_lowercase();
        match (self.get_trigger_kind(), self.trigger.threshold) {
            (TriggerKind::Never, _) => "never (one expert)".to_owned(),
            (TriggerKind::Shift, _) => "shift (no threshold)".to_owned(),
            (TriggerKind::Dirichlet, _) => "dirichlet (CN-DPM's policy)".to_owned(),
            (_, Threshold::Auto) => format!("calibrated (criterion `{criterion}`, threshold from the stream's scores)"),
            (_, Threshold::Fixed(threshold)) => {
                let paper = if self.trigger.subject == Subject::Batch { "DEDM" } else { "KIAM" };
                format!("fixed-threshold ({paper}'s policy, criterion `{criterion}`, threshold {threshold})")
            }
        }
    }

    /// Explains why a fixed threshold was never compared with anything in a stream of `image_count` images.
    pub(crate) fn explain_missing_check(&self, image_count: u64) -> String {
        let (capacity, batch, trigger) = (self.memory.capacity, self.schedule.batch, &self.trigger);
        let freeze = match trigger.first_freeze {
            0 => String::new(),
            count => format!(" and a first expert, frozen after `trigger.first_freeze` ({count}) batches"),
        };
        format!(
            "the fixed-threshold trigger made no check in {image_count} images. A check needs a full memory of \
             `memory.capacity` ({capacity}) images{freeze}, and comes at most every `trigger.interval` ({}) batches of \
             {batch}. Lower these, or set `trigger.threshold=auto`",
            trigger.interval
        )
    }
}
