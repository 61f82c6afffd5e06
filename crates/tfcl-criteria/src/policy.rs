//! Turning any criterion into a trigger.

mod calibrated;
mod published;
mod settings;

use tfcl_core::{Criterion, Result, Trigger};

use crate::router::Router;
use calibrated::Calibrated;
use published::Published;
pub use settings::{CriterionSettings, Evidence, Subject, Threshold};

/// Expands the mixture when a [`Criterion`] finds the stream far from what the experts know.
///
/// With a fixed threshold it runs a paper's policy: see [`CriterionSettings::kiam`] and [`CriterionSettings::dedm`].
/// Images are learned as they arrive, and no expert is ever woken.
///
/// With [`Threshold::Auto`] it compares each window of new images with the first window of the current regime, before
/// anything trains on it. The threshold is set by the regime's own earlier scores, and must be passed three times in a
/// row. Images are held back, split at the change point and returned to old experts as by
/// [`ShiftTrigger`](crate::ShiftTrigger). Only real images are compared, as the active expert may be barely trained.
pub struct CriterionTrigger(Box<dyn Trigger>);

impl CriterionTrigger {
    /// A trigger on `criterion`. Settings out of range are refused by name.
    pub fn new(criterion: Box<dyn Criterion>, settings: CriterionSettings) -> Result<Self> {
        settings.validate()?;
        Ok(Self(match settings.threshold {
            Threshold::Auto => Box::new(Router::new(Calibrated::new(criterion, settings.window))),
            Threshold::Fixed(threshold) => Box::new(Published::new(criterion, threshold, settings)),
        }))
    }
}

crate::trigger_by_field!(CriterionTrigger);
