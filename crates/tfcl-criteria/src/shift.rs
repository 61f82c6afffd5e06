//! The default trigger.

mod blend;
mod contrast;
mod detector;
mod pending;
mod trail;
pub(crate) mod whitening;

use tfcl_metrics::BuiltinFeatures;

use crate::router::Router;
use detector::ShiftDetector;

/// Features an image.
const WIDTH: usize = BuiltinFeatures::WIDTH;

/// Finds shifts without a threshold to tune, holds new images back until they are judged, and returns to old experts.
///
/// Each image becomes its [`BuiltinFeatures`], whitened by the mean and covariance of what the active expert has
/// learned. Every 16 images, the mean of each of several windows, from 192 images up, is compared with the noise that
/// such a mean has. That noise is measured on the stream, from how much neighbouring blocks of images differ, so runs
/// of near-duplicates raise the bar instead of an alarm. The score is the squared shift over its margin, and an alarm
/// is a score above 1.
///
/// At an alarm the change point is located among the held images. Those before it go to the outgoing expert. Those
/// after it go to the expert of an earlier regime that explains them, or else to a new one. Through a blurred boundary,
/// one new expert follows the whole transition.
pub struct ShiftTrigger(Router<ShiftDetector>);

impl ShiftTrigger {
    /// A trigger that has seen nothing.
    pub fn new() -> Self {
        Self(Router::new(ShiftDetector::default()))
    }
}

impl Default for ShiftTrigger {
    fn default() -> Self {
        Self::new()
    }
}

crate::trigger_by_field!(ShiftTrigger);
