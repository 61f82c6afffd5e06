//! Content hashes, keyed by file metadata.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;
use tfcl_core::{Result, State};

use super::ContentHash;
use crate::source::Source;

const KIND: &str = "hash cache";

/// Maps an image's version stamp (a hash of its file's inode, size and timestamps) to its content hash.
#[derive(Debug, Default)]
pub struct HashCache {
    stored: HashMap<u64, ContentHash>,
    /// The entries that were looked up or computed since loading.
    used: Mutex<HashMap<u64, ContentHash>>,
}

impl HashCache {
    /// Reads the cache at `path`. A missing or damaged file gives an empty cache.
    pub fn load(path: &Path) -> Self {
        let entries = State::read(path, KIND).and_then(|state| state.u64("entries")).unwrap_or_default();
        Self { stored: entries.as_chunks().0.iter().map(|&[stamp, hash]| (stamp, hash)).collect(), ..Self::default() }
    }

    /// Writes the cache if it has new entries. Unused entries are evicted while there are more than `capacity` in all.
    pub fn save(&self, path: &Path, capacity: usize) -> Result<()> {
        let used = self.used.lock().unwrap_or_else(PoisonError::into_inner);
        if used.keys().all(|stamp| self.stored.contains_key(stamp)) {
            return Ok(());
        }
        let unused = self.stored.iter().filter(|(stamp, _)| !used.contains_key(stamp));
        let entries = used.iter().chain(unused.take(capacity.saturating_sub(used.len())));
        let entries: Vec<_> = entries.flat_map(|(&stamp, &hash)| [stamp, hash]).collect();
        State::new().with_u64("entries", &entries).write(path, KIND)
    }

    /// Returns the content hash of each image of `source`.
    pub(crate) fn hash_source(&self, source: &dyn Source) -> Result<Vec<ContentHash>> {
        let lock_used = || self.used.lock().unwrap_or_else(PoisonError::into_inner);
        let hash_image = |index| {
            let compute_hash = || source.compute_content_hash(index).map(|hash| hash as ContentHash);
            let Some(stamp) = source.read_version_stamp(index)?.map(|stamp| stamp as u64) else {
                return compute_hash();
            };
            let cached = self.stored.get(&stamp).copied().or_else(|| lock_used().get(&stamp).copied());
            let hash = cached.map_or_else(compute_hash, Ok)?;
            lock_used().insert(stamp, hash);
            Ok(hash)
        };
        (0..source.len()).into_par_iter().map(hash_image).collect()
    }
}
