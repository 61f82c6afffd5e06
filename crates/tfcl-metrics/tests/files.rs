//! Statistics and cached features on disk.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use ndarray::{Array1, Array2, array};
use ndarray_npy::WriteNpyExt;
use tfcl_core::{Images, Result, Seed, Shape};
use tfcl_metrics::*;

fn statistics(provenance: &str) -> Statistics {
    Statistics::of(Array2::from_shape_vec((30, 4), Seed::new(0).normals(120)).unwrap().view(), provenance).unwrap()
}

/// Writes `mu` and `sigma` alone, as pytorch-fid does.
fn write_bare(path: &Path, mu: &Array1<f32>, sigma: &Array2<f32>) {
    let mut zip = zip::ZipWriter::new(fs::File::create(path).unwrap());
    let (mut first, mut second) = (Vec::new(), Vec::new());
    mu.write_npy(&mut first).and_then(|()| sigma.write_npy(&mut second)).unwrap();
    for (name, bytes) in [("mu.npy", first), ("sigma.npy", second)] {
        zip.start_file(name, zip::write::SimpleFileOptions::default().compression_level(Some(1))).unwrap();
        zip.write_all(&bytes).unwrap();
    }
    zip.finish().unwrap();
}

#[test]
fn statistics_come_back_exactly_and_damage_is_refused_by_name() {
    let folder = tempfile::tempdir().unwrap();
    let (path, written) = (folder.path().join("real.npz"), statistics("my network"));
    written.write_npz(&path).unwrap();
    assert_eq!(Statistics::read_npz(&path).unwrap(), written);

    let bytes = fs::read(&path).unwrap();
    let flipped = (0..bytes.len()).step_by(3).map(|at| [&bytes[..at], &[bytes[at] ^ 0x10], &bytes[at + 1..]].concat());
    let mut refused = 0;
    for damaged in flipped.chain([bytes[..bytes.len() / 2].to_vec(), Vec::new()]) {
        fs::write(&path, damaged).unwrap();
        match Statistics::read_npz(&path) {
            // Some bytes of an archive, such as its dates, say nothing about the arrays.
            Ok(read) => assert_eq!((read.mean(), read.covariance()), (written.mean(), written.covariance())),
            Err(error) => refused += usize::from(error.to_string().contains("real.npz")),
        }
    }
    assert!(refused > bytes.len() / 6, "{refused}");
}

#[test]
fn a_file_from_numpy_is_read() {
    // `np.savez_compressed(f, mu=x.mean(0).astype("f4"), sigma=np.cov(x, rowvar=False), provenance=...)` of this x.
    let x = Array2::from_shape_vec((30, 3), (0..90).map(|i| ((3 * i * i + 7 * i) % 1009) as f32 / 256.0).collect());
    let read = Statistics::read_npz(Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/numpy.npz"))).unwrap();
    assert!(read.frechet(&Statistics::of(x.unwrap().view(), "toy").unwrap()).unwrap() < 1e-10);
    assert_eq!(read.count(), None);
}

#[test]
fn a_file_without_provenance_is_inception_only_at_its_width() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("bare.npz");
    write_bare(&path, &Array1::zeros(2048), &Array2::eye(2048));
    assert_eq!(Statistics::read_npz(&path).unwrap().label(), "FID");
    let cases = [
        (Array2::eye(2), "names no network"),
        (Array2::eye(3), "shape [3, 3]"),
        (array![[1.0, 5.0], [5.0, 1.0]], "not a covariance"),
        (array![[1.0, 0.0], [0.0, f32::NAN]], "not finite"),
    ];
    for (sigma, cause) in cases {
        write_bare(&path, &Array1::zeros(2), &sigma);
        assert!(Statistics::read_npz(&path).unwrap_err().to_string().contains(cause), "{cause}");
    }
}

#[test]
fn statistics_of_other_features_are_refused_and_never_called_fid() {
    let (ours, theirs) = (statistics(BuiltinFeatures.name()), statistics(STANDARD_INCEPTION));
    let error = ours.frechet(&theirs).unwrap_err().to_string();
    assert!(error.contains(BuiltinFeatures.name()) && error.contains(STANDARD_INCEPTION), "{error}");
    assert!(!ours.label().contains("FID"));
}

#[test]
fn statistics_are_told_from_other_npz_files_by_their_arrays() {
    let directory = tempfile::tempdir().unwrap();
    let (statistics_path, images_path) = (directory.path().join("a.npz"), directory.path().join("b.npz"));
    write_bare(&statistics_path, &Array1::zeros(2), &Array2::eye(2));
    let mut zip = zip::ZipWriter::new(fs::File::create(&images_path).unwrap());
    zip.start_file("arr_0.npy", zip::write::SimpleFileOptions::default()).unwrap();
    zip.finish().unwrap();
    assert_eq!([statistics_path, images_path].map(|path| Statistics::is_npz_of_statistics(&path)), [true, false]);
}

struct Counting<'a>(&'a str, &'a AtomicUsize);

impl FeatureExtractor for Counting<'_> {
    fn name(&self) -> &str {
        self.0
    }

    fn features(&self, images: &Images) -> Result<Array2<f32>> {
        self.1.fetch_add(1, Ordering::Relaxed);
        BuiltinFeatures.features(images)
    }
}

#[test]
fn features_are_computed_once_for_each_content_shape_and_extractor() {
    let (folder, calls) = (tempfile::tempdir().unwrap(), AtomicUsize::new(0));
    let calls_after = |name, side, level| {
        let images = Images::new(Shape::rgb(side), vec![level; 768]).unwrap();
        let features = CachedFeatures::new(Counting(name, &calls), folder.path()).features(&images).unwrap();
        assert_eq!(features, BuiltinFeatures.features(&images).unwrap());
        calls.load(Ordering::Relaxed)
    };
    let requests = [("a", 8, 1), ("a", 8, 1), ("b", 8, 1), ("a", 16, 1), ("a", 8, 2)];
    assert_eq!(requests.map(|(name, side, level)| calls_after(name, side, level)), [1, 1, 2, 3, 4]);
    fs::read_dir(folder.path()).unwrap().for_each(|file| fs::write(file.unwrap().path(), "damaged").unwrap());
    assert_eq!([calls_after("a", 8, 1), calls_after("a", 8, 1)], [5, 5]);
}

#[test]
fn the_cache_evicts_its_least_recently_used_files_and_no_others() {
    // A file of one image's features has about 900 bytes.
    const CAPACITY_BYTES: u64 = 5000;
    let (directory, calls) = (tempfile::tempdir().unwrap(), AtomicUsize::new(0));
    fs::write(directory.path().join("notes.safetensors"), "").unwrap();
    let cache = CachedFeatures::new(Counting("a", &calls), directory.path()).with_capacity_bytes(CAPACITY_BYTES);
    let is_cached = |level| {
        // Longer than a tick of the clock that stamps files.
        std::thread::sleep(std::time::Duration::from_millis(20));
        let earlier_calls = calls.load(Ordering::Relaxed);
        cache.features(&Images::new(Shape::rgb(8), vec![level; 192]).unwrap()).unwrap();
        calls.load(Ordering::Relaxed) == earlier_calls
    };
    assert!(!is_cached(0));
    for level in 1..12 {
        assert!(!is_cached(level) && is_cached(0));
        let sizes = fs::read_dir(&directory).unwrap().map(|entry| entry.unwrap().metadata().unwrap().len());
        assert!(sizes.sum::<u64>() <= CAPACITY_BYTES);
    }
    assert!(!is_cached(1) && directory.path().join("notes.safetensors").exists());
}
