//! Features cached on disk.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use ndarray::Array2;
use tfcl_core::{Images, Result, State};

use crate::FeatureExtractor;

const KIND: &str = "features";
const EXTENSION: &str = ".safetensors";
/// The number of hexadecimal digits in a file's name.
const HASH_DIGITS: usize = 32;
/// About 260,000 images' Inception features.
const DEFAULT_CAPACITY_BYTES: u64 = 2 << 30;

/// An extractor that computes the features of each set of images only once.
///
/// Each call's result is one file, named by a hash of the extractor's name, the images' shape and their bytes. A
/// damaged file is recomputed and replaced. A directory that cannot be written costs time, not the result. The least
/// recently used files are evicted to keep the directory within its capacity, by default 2 GiB.
#[derive(Clone, Debug)]
pub struct CachedFeatures<E> {
    extractor: E,
    directory: PathBuf,
    capacity_bytes: u64,
    /// How many bytes can be written before the directory must be scanned for eviction.
    free_bytes: Arc<AtomicU64>,
}

impl<E: FeatureExtractor> CachedFeatures<E> {
    /// Caches `extractor` in `directory`, which is created when first needed.
    pub fn new(extractor: E, directory: impl Into<PathBuf>) -> Self {
        let (directory, free_bytes) = (directory.into(), Arc::default());
        Self { extractor, directory, capacity_bytes: DEFAULT_CAPACITY_BYTES, free_bytes }
    }

    /// Sets the maximum total size of the cached files.
    #[must_use]
    pub fn with_capacity_bytes(self, capacity_bytes: u64) -> Self {
        Self { capacity_bytes, free_bytes: Arc::default(), ..self }
    }

    fn compute_path(&self, images: &Images) -> PathBuf {
        let mut hasher = blake3::Hasher::new();
        hasher.update(format!("{:?} {}\n", self.name(), images.shape()).as_bytes()).update(images.bytes());
        self.directory.join(format!("{}{EXTENSION}", &hasher.finalize().to_hex()[..HASH_DIGITS]))
    }

    /// Accounts for the new file at `path`, and evicts files if the directory may be over capacity.
    fn enforce_capacity(&self, path: &Path) -> io::Result<()> {
        let length = fs::metadata(path)?.len();
        if self.free_bytes.try_update(Ordering::Relaxed, Ordering::Relaxed, |free| free.checked_sub(length)).is_err() {
            // Evicting an extra sixteenth spaces out the scans, and bounds what a concurrent process can add.
            let slack_bytes = self.capacity_bytes / 16;
            evict_files(&self.directory, self.capacity_bytes - slack_bytes)?;
            self.free_bytes.store(slack_bytes, Ordering::Relaxed);
        }
        Ok(())
    }
}

/// Deletes the least recently used cache files of `directory` until at most `target_bytes` remain.
fn evict_files(directory: &Path, target_bytes: u64) -> io::Result<()> {
    let is_hash = |stem: &str| stem.len() == HASH_DIGITS && stem.bytes().all(|byte| byte.is_ascii_hexdigit());
    let describe_file = |entry: fs::DirEntry| {
        entry.file_name().to_str()?.strip_suffix(EXTENSION).filter(|stem| is_hash(stem))?;
        let metadata = entry.metadata().ok()?;
        Some((metadata.modified().ok()?, metadata.len(), entry.path()))
    };
    let mut files: Vec<_> = fs::read_dir(directory)?.flatten().filter_map(describe_file).collect();
    files.sort_unstable();
    let mut total_bytes = 0;
    for (_, length, path) in files.into_iter().rev() {
        total_bytes += length;
        if total_bytes > target_bytes {
            // Another process may have evicted it already.
            fs::remove_file(path).ok();
        }
    }
    Ok(())
}

impl<E: FeatureExtractor> FeatureExtractor for CachedFeatures<E> {
    fn name(&self) -> &str {
        self.extractor.name()
    }

    fn features(&self, images: &Images) -> Result<Array2<f32>> {
        let path = self.compute_path(images);
        if let Ok(state) = State::read(&path, KIND)
            && let Ok((&[_, width], values)) = state.f32(KIND)
            && let Ok(features) = Array2::from_shape_vec((images.len(), width), values)
        {
            // The modification time records the last use.
            File::options().write(true).open(&path).and_then(|file| file.set_modified(SystemTime::now())).ok();
            return Ok(features);
        }
        let features = self.extractor.features(images)?;
        let values: Vec<f32> = features.iter().copied().collect();
        if State::new().with_f32(KIND, features.shape(), &values).write(&path, KIND).is_ok() {
            self.enforce_capacity(&path).ok();
        }
        Ok(features)
    }
}
