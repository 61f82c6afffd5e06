//! What belongs to this machine, and not to a run's settings.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tfcl_core::{Error, Result};
use tfcl_data::Options;
use tfcl_data::download::{self, Hub, Sha256};
use tfcl_experts::classify::Vit;
use tfcl_metrics::Inception;
use tfcl_nn::Backend;

const INCEPTION_RELEASE: &str = "https://github.com/mseitzer/pytorch-fid/releases/download/fid_weights";
const INCEPTION_FILE: &str = "pt_inception-2015-12-05-6726825d.pth";
/// The start of that file's SHA-256, as its name gives it.
const INCEPTION_HASH: &str = "6726825d";

/// Where to compute, and where data and weights are.
#[derive(Clone, Debug, Default)]
pub struct Resources {
    /// Where networks run.
    pub backend: Backend,
    /// The folder of data sets and downloads, if not the default.
    pub data: Option<PathBuf>,
    /// The FID network's weights, if not the published file.
    pub inception: Option<PathBuf>,
    /// The pretrained ViT's folder, if not the one that the settings name.
    pub vit: Option<PathBuf>,
}

impl Resources {
    /// The folder of data sets and downloads.
    pub fn data(&self) -> PathBuf {
        self.data.clone().unwrap_or_else(|| Options::default().data)
    }

    /// The FID network. Unless a file is given, the published one is downloaded once.
    pub fn inception(&self) -> Result<Arc<Inception>> {
        let path = self.inception.clone().unwrap_or_else(|| self.data().join(INCEPTION_FILE));
        if self.inception.is_none() && !path.exists() {
            download::fetch::<Sha256>(&format!("{INCEPTION_RELEASE}/{INCEPTION_FILE}"), INCEPTION_HASH, &path)?;
        }
        Inception::load(&path, &self.backend).map(Arc::new)
    }

    /// A pretrained ViT: the one in the folder `model`, or else the one of that name on Hugging Face, which is taken
    /// from the cache of `huggingface_hub` or downloaded once.
    pub fn vit(&self, model: &str) -> Result<Arc<Vit>> {
        if let Some(folder) = self.vit.as_deref().or(Some(Path::new(model)).filter(|path| path.is_dir())) {
            return Vit::load(folder, &self.backend).map(Arc::new);
        }
        let is_word = |word: &str| {
            word.starts_with(char::is_alphanumeric)
                && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        if !model.split_once('/').is_some_and(|(owner, name)| is_word(owner) && is_word(name)) {
            let problem =
                format!("is neither a folder nor a name such as {}. If it has moved, give --vit", Vit::DEFAULT);
            return Err(Error::file(model, problem));
        }
        let directory = Hub::from_env()
            .locate_model(model, &Vit::FILES, &self.data().join("models").join(model))
            .map_err(|error| Error::file(model, format!("is not a folder, so it was taken for a name: {error}")))?;
        Vit::load(&directory, &self.backend).map(Arc::new)
    }

    /// Where the features of real images are kept.
    pub fn feature_cache(&self) -> PathBuf {
        self.data().join("features")
    }
}
