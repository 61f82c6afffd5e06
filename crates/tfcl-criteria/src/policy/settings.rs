//! The settings of a [`CriterionTrigger`](crate::CriterionTrigger).

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tfcl_core::check::within;
use tfcl_core::{Error, Result};

/// The distance at which the mixture expands. It is written as a number or as `"auto"`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Threshold {
    /// Calibrated from the stream's own scores.
    Auto,
    /// KIAM's ν or DEDM's γ.
    Fixed(f64),
}

impl Serialize for Threshold {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Auto => serializer.serialize_str("auto"),
            Self::Fixed(value) => serializer.serialize_f64(value),
        }
    }
}

impl<'de> Deserialize<'de> for Threshold {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "`trigger.threshold` must be a number or \"auto\"")]
        enum Written {
            Number(f64),
            Word(String),
        }
        match Written::deserialize(deserializer)? {
            Written::Number(value) => Ok(Self::Fixed(value)),
            Written::Word(word) if word == "auto" => Ok(Self::Auto),
            Written::Word(word) => {
                Err(D::Error::custom(format!("`trigger.threshold` must be a number or \"auto\", not {word:?}")))
            }
        }
    }
}

/// What stands for an expert's knowledge under a fixed threshold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Evidence {
    /// Images that it draws (KIAM Eq. 3).
    Samples,
    /// The real images that it keeps (KIAM Eq. 21, DEDM Eq. 8).
    TinyMemory,
}

/// What is compared with the experts under a fixed threshold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Subject {
    /// The short-term memory, with the frozen experts (KIAM).
    Memory,
    /// The incoming batch, with every expert (DEDM).
    Batch,
}

/// When and what a [`CriterionTrigger`](crate::CriterionTrigger) compares.
///
/// `"auto"` reads only `window`, and a fixed threshold reads all the rest. The default is `"auto"`, with KIAM's policy
/// for when a number replaces it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CriterionSettings {
    /// The distance at which the mixture expands.
    pub threshold: Threshold,
    /// What stands for an expert.
    pub evidence: Evidence,
    /// What is compared with it.
    pub subject: Subject,
    /// The first expert is frozen after this many batches, whatever the data. 0 is never.
    pub first_freeze: u64,
    /// The fewest batches from one check or expansion to the next check.
    pub interval: u64,
    /// How many images an expert draws when the evidence is its samples.
    pub samples: usize,
    /// The images on each side of a comparison under `"auto"`.
    pub window: usize,
}

impl Default for CriterionSettings {
    fn default() -> Self {
        Self {
            threshold: Threshold::Auto,
            evidence: Evidence::Samples,
            subject: Subject::Memory,
            first_freeze: 100,
            interval: 100,
            samples: 1000,
            window: 256,
        }
    }
}

impl CriterionSettings {
    /// KIAM Algorithm 1: the first expert is frozen at batch 100. Then, at most every 100 batches, a full memory is
    /// compared with samples of the frozen experts. For Eq. 21, set `evidence` to [`Evidence::TinyMemory`].
    pub fn kiam(nu: f64) -> Self {
        Self { threshold: Threshold::Fixed(nu), ..Self::default() }
    }

    /// DEDM Algorithm 1: while the memory is full, each incoming batch is compared with every expert's tiny memory.
    pub fn dedm(gamma: f64) -> Self {
        let (evidence, subject) = (Evidence::TinyMemory, Subject::Batch);
        Self { evidence, subject, first_freeze: 0, interval: 1, ..Self::kiam(gamma) }
    }

    /// Refuses values out of range.
    pub fn validate(&self) -> Result<()> {
        if let Threshold::Fixed(threshold) = self.threshold {
            within("trigger.threshold", threshold, 0.0..=1e12)?;
            if self.subject == Subject::Memory && self.first_freeze == 0 {
                let problem = "must be at least 1 when the subject is the memory, or no expert is ever frozen";
                return Err(Error::setting("trigger.first_freeze", problem));
            }
        }
        within("trigger.interval", self.interval, 1..=1_000_000_000)?;
        within("trigger.samples", self.samples, 2..=100_000)?;
        within("trigger.window", self.window, 16..=1024)
    }
}
