//! A trained classifier, from a run or from an exported file.

use std::path::Path;

use tfcl_core::{Error, Images, Mixture, Result, State};

use crate::{Config, Memorization, Resources, Stored, stored};

/// What a classifying method has learned.
///
/// ```no_run
/// let resources = tfcl::Resources::default();
/// let classifier = tfcl::Classifier::load("runs/animals", &resources)?;
/// let photos = tfcl::data::ImageSet::open("photos", &resources.data(), Some(classifier.config.size))?;
/// println!("{:?}", classifier.predict(&photos.load(None)?.0)?);
/// # Ok::<(), tfcl::core::Error>(())
/// ```
pub struct Classifier {
    /// The settings that it was trained with.
    pub config: Config,
    /// The name of each label.
    pub classes: Vec<String>,
    /// The experts.
    pub experts: Mixture,
}

impl Classifier {
    /// Reads a run's folder, or a file that [`Classifier::export`] wrote. `resources` finds any pretrained network.
    pub fn load(path: impl AsRef<Path>, resources: &Resources) -> Result<Self> {
        Stored::open(path)?.classifier(resources)
    }

    /// The name of each image's class.
    pub fn predict(&self, images: &Images) -> Result<Vec<&str>> {
        let name = |label: u32| self.classes.get(label as usize).map(String::as_str);
        let names = self.experts.classify(images)?.into_iter().map(name);
        names.collect::<Option<_>>().ok_or_else(|| Error::input("the classifier has learned a class that has no name"))
    }

    /// Measures how much the experts' VAEs copy their training images. Returns `None` if they have none, and for an
    /// exported file.
    pub fn measure_memorization(&self) -> Result<Option<Memorization>> {
        if self.config.vae.is_some() { Memorization::measure(&self.experts, None) } else { Ok(None) }
    }

    /// Writes one safetensors file with the settings, the classes and the learned weights, but no pretrained ones.
    pub fn export(&self, path: impl AsRef<Path>, resources: &Resources) -> Result<()> {
        let (make, rest) = (self.config.experts(resources)?, State::new().with_value("classes", &self.classes)?);
        stored::export(path.as_ref(), &self.config, &self.experts, &make, rest)
    }
}
