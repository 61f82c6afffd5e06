//! Content hashes of stored images, and the version stamps under which those hashes can be cached.

use std::fs::Metadata;
use std::io::{self, Read};
use std::time::{Duration, SystemTime};

use xxhash_rust::xxh3::Xxh3Default;

/// The coarsest timestamp resolution in use (FAT). Two writes within it may leave equal timestamps.
const TIMESTAMP_RESOLUTION: Duration = Duration::from_secs(2);

/// Returns the xxh3-128 hash of all bytes of `reader`, in constant memory.
pub(crate) fn hash_reader(mut reader: impl Read) -> io::Result<u128> {
    let mut hasher = Xxh3Default::new();
    io::copy(&mut reader, &mut hasher)?;
    Ok(hasher.digest128())
}

/// Returns a hash of `metadata` and of `location`, the numbers that address one image inside the file.
///
/// Returns `None` if the file changed within [`TIMESTAMP_RESOLUTION`], or the platform has no inode change time.
pub(crate) fn compute_version_stamp(metadata: &Metadata, location: &[u64]) -> Option<u128> {
    let fields @ [.., modified, changed] = read_stamp_fields(metadata)?;
    let cutoff = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).ok()?.checked_sub(TIMESTAMP_RESOLUTION)?;
    (modified.max(changed) < cutoff.as_nanos() as i128).then(|| {
        let mut hasher = Xxh3Default::new();
        fields.iter().for_each(|field| hasher.update(&field.to_le_bytes()));
        location.iter().for_each(|number| hasher.update(&number.to_le_bytes()));
        hasher.digest128()
    })
}

/// Returns the device, inode, size, mtime and ctime. The times are in nanoseconds since the Unix epoch.
#[cfg(unix)]
fn read_stamp_fields(metadata: &Metadata) -> Option<[i128; 5]> {
    use std::os::unix::fs::MetadataExt;
    let join_time = |seconds: i64, nanoseconds: i64| i128::from(seconds) * 1_000_000_000 + i128::from(nanoseconds);
    Some([
        metadata.dev().into(),
        metadata.ino().into(),
        metadata.size().into(),
        join_time(metadata.mtime(), metadata.mtime_nsec()),
        join_time(metadata.ctime(), metadata.ctime_nsec()),
    ])
}

#[cfg(not(unix))]
fn read_stamp_fields(_: &Metadata) -> Option<[i128; 5]> {
    None
}
