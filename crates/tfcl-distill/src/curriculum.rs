//! What the student learns from.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use tfcl_core::{Curriculum, Pool, Result, View};

/// Samples drawn for each of the student's updates, over all experts that have none stored.
const SAMPLES_PER_UPDATE: usize = 64;

/// What stands for the frozen experts while the stream lasts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    /// Their samples, so that no old image is needed (KIAM Eq. 6).
    Samples,
    /// Their tiny memories (DEDM Eq. 12), which their samples join once the stream has ended (Eq. 13).
    TinyMemories,
}

/// Mixes the short-term memory, which stands for the active expert, with what the frozen experts know.
///
/// Both papers add up one loss per expert. Drawing each image of one batch from a random expert has the same expected
/// gradient, up to a factor, at a cost that does not grow with the number of experts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Distil {
    /// What stands for the frozen experts.
    pub source: Source,
    /// KIAM's offline student: it rests until there are more experts than this, or the stream has ended.
    pub after_experts: usize,
}

impl Default for Distil {
    fn default() -> Self {
        Self { source: Source::Samples, after_experts: 0 }
    }
}

impl Curriculum for Distil {
    fn lesson<'a>(&self, view: &View<'a>, updates: usize) -> Result<Pool<'a>> {
        let (mixture, memory, mut pool) = (view.mixture, view.memory.images(), Pool::default());
        let experts = mixture.trained().count();
        if experts == 0 || (!view.ended && experts <= self.after_experts) {
            return Ok(pool);
        }
        match self.source {
            Source::Samples => {
                // An expert that has trained before has samples of that time, which may show other domains.
                let (active, replay) = (mixture.weight(mixture.active()), mixture.active().replay());
                let share = if replay.is_empty() { active } else { active / 2.0 };
                pool = pool.with(Cow::Borrowed(memory), share).with(Cow::Borrowed(replay), share);
            }
            Source::TinyMemories => {
                // Their union weighs as much as one expert of average weight.
                let sets = || mixture.trained().map(|member| member.tiny_memory()).chain([memory]);
                let weight = mixture.trained().map(|member| mixture.weight(member)).sum::<f64>() / experts as f64;
                let per_image = weight / sets().map(|images| images.len()).sum::<usize>() as f64;
                pool =
                    sets().fold(pool, |pool, images| pool.with(Cow::Borrowed(images), per_image * images.len() as f64));
            }
        }
        if self.source == Source::Samples || view.ended {
            let count = (updates * SAMPLES_PER_UPDATE).div_ceil(experts);
            for member in mixture.frozen().filter(|member| member.seen() > 0) {
                pool = pool.with(member.replay_or_sample(count, view.seed)?, mixture.weight(member));
            }
        }
        Ok(pool)
    }
}
