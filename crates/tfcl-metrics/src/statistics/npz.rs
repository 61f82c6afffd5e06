//! Statistics in pytorch-fid's file format.

use std::fs::File;
use std::io::{Cursor, Read};
use std::path::Path;

use ndarray::{Array, Array1, Array2, ArrayView, Dimension, Ix0, Ix1, arr0, aview1};
use ndarray_npy::{ViewElement, ViewNpyExt, WriteNpyExt};
use tfcl_core::{Error, Result, files};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::Statistics;
use crate::STANDARD_INCEPTION;

const INCEPTION_WIDTH: usize = 2048;
/// The largest array that is read: a covariance of about 11,000 features.
const ARRAY_LIMIT: u64 = 1 << 30;
/// How far from symmetric a covariance may be, relative to its largest variance: a few roundings in float32.
const ASYMMETRY: f64 = 1e-5;

type Outcome<T> = std::result::Result<T, Box<dyn std::error::Error>>;

impl Statistics {
    /// Writes an `.npz` file with pytorch-fid's `mu` and `sigma`, and our `n` and `provenance` (UTF-8 bytes).
    pub fn write_npz(&self, path: &Path) -> Result<()> {
        files::write_atomically(path, &self.encode().map_err(|why| Error::file(path, why))?)
    }

    /// Reads an `.npz` file of ours or of pytorch-fid. One that does not state its provenance is taken as
    /// [`STANDARD_INCEPTION`] if it is 2,048 wide, and refused otherwise.
    pub fn read_npz(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(Error::io(path))?;
        Self::decode(file).map_err(|why| Error::file(path, format!("not a usable .npz file of statistics: {why}")))
    }

    /// Whether `path` is an `.npz` file that holds `mu` or `sigma`.
    pub fn is_npz_of_statistics(path: &Path) -> bool {
        let zip = File::open(path).ok().and_then(|file| ZipArchive::new(file).ok());
        zip.is_some_and(|zip| ["mu.npy", "sigma.npy"].iter().any(|name| zip.index_for_name(name).is_some()))
    }

    fn encode(&self) -> Outcome<Vec<u8>> {
        let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
        zip.start_file("mu.npy", options)?;
        self.mean.write_npy(&mut zip)?;
        zip.start_file("sigma.npy", options)?;
        self.covariance.write_npy(&mut zip)?;
        zip.start_file("provenance.npy", options)?;
        aview1(self.provenance.as_bytes()).write_npy(&mut zip)?;
        if let Some(count) = self.count {
            zip.start_file("n.npy", options)?;
            arr0(count as i64).write_npy(&mut zip)?;
        }
        Ok(zip.finish()?.into_inner())
    }

    fn decode(file: File) -> Outcome<Self> {
        let mut zip = ZipArchive::new(file)?;
        let mut find = |name| Entry::find(&mut zip, name);
        let mean: Array1<f64> = find("mu")?.ok_or("it has no `mu`")?.floats()?;
        let covariance: Array2<f64> = find("sigma")?.ok_or("it has no `sigma`")?.floats()?;
        check_moments(&mean, &covariance)?;
        let count = find("n")?.map(|n| n.array::<i64, Ix0>()).transpose()?.map(|n| n.into_scalar());
        let provenance = match find("provenance")? {
            Some(entry) => String::from_utf8(entry.array::<u8, Ix1>()?.to_vec())?,
            None if mean.len() == INCEPTION_WIDTH => STANDARD_INCEPTION.to_owned(),
            None => Err(format!("it names no network, and its {} features are not Inception's 2048", mean.len()))?,
        };
        Ok(Self { mean, covariance, count: count.map(usize::try_from).transpose()?, provenance })
    }
}

fn check_moments(mean: &Array1<f64>, covariance: &Array2<f64>) -> Outcome<()> {
    let d = mean.len();
    if d == 0 || covariance.dim() != (d, d) {
        Err(format!("`mu` has {d} values and `sigma` has shape {:?}", covariance.shape()))?;
    }
    if !mean.iter().chain(covariance).all(|value| value.is_finite()) {
        Err("it holds values that are not finite numbers")?;
    }
    let (variances, slack) = (covariance.diag(), ASYMMETRY * covariance.diag().fold(0.0, |a, &b| b.max(a)));
    let possible = |((i, j), &value): ((usize, usize), &f64)| {
        (value - covariance[(j, i)]).abs() <= slack && value.abs() <= (variances[i] * variances[j]).sqrt() + slack
    };
    if variances.iter().any(|&variance| variance < 0.0) || !covariance.indexed_iter().all(possible) {
        Err("`sigma` is not a covariance")?;
    }
    Ok(())
}

/// One `.npy` file of the archive. It is read whole before it is parsed, so that its checksum is verified and a
/// damaged header cannot ask for memory.
struct Entry {
    name: &'static str,
    /// The bytes, aligned for any element.
    words: Vec<u64>,
    length: usize,
}

impl Entry {
    fn find(zip: &mut ZipArchive<File>, name: &'static str) -> Outcome<Option<Self>> {
        let Some(index) = zip.index_for_name(&format!("{name}.npy")) else { return Ok(None) };
        let mut bytes = Vec::new();
        let length = zip.by_index(index)?.take(ARRAY_LIMIT).read_to_end(&mut bytes)?;
        if length as u64 == ARRAY_LIMIT {
            Err(format!("`{name}` is larger than 1 GiB"))?;
        }
        Ok(Some(Self { name, words: bytemuck::pod_collect_to_vec(&bytes), length }))
    }

    fn array<T: ViewElement + Clone, D: Dimension>(&self) -> Outcome<Array<T, D>> {
        let view = ArrayView::<T, D>::view_npy(&bytemuck::cast_slice(&self.words)[..self.length]);
        Ok(view.map_err(|why| format!("`{}`: {why}", self.name))?.to_owned())
    }

    fn floats<D: Dimension>(&self) -> Outcome<Array<f64, D>> {
        self.array::<f32, D>().map(|array| array.mapv(f64::from)).or_else(|_| self.array())
    }
}
