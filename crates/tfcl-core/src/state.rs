//! Named arrays and small values: how every part saves itself.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::checkpoint::FORMAT_VERSION;
use crate::{Error, Images, Result, Shape, files};

/// The safetensors metadata key under which a file describes itself.
const HEADER_KEY: &str = "tfcl";
/// The longest safetensors header that is read. Ours take about 100 bytes an array.
const HEADER_LIMIT: u64 = 16 << 20;

#[derive(Clone, Debug, PartialEq)]
struct Entry {
    dtype: Dtype,
    dims: Vec<usize>,
    bytes: Arc<[u8]>,
}

#[derive(Serialize, Deserialize)]
struct Header {
    format: u32,
    kind: String,
    crc32: u32,
}

/// A tree of named entries, with `.` between the levels of a name. It is stored as a safetensors file.
///
/// Two states are equal when every bit is.
#[derive(Clone, Default, PartialEq)]
pub struct State(BTreeMap<String, Entry>);

impl State {
    /// An empty state.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether it has no entry.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether it has an entry called `key`.
    pub fn contains(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    /// Whether every value of every `f32` array is finite.
    pub(crate) fn is_finite(&self) -> bool {
        let mut arrays = self.0.values().filter(|entry| entry.dtype == Dtype::F32);
        arrays.all(|entry| entry.bytes.as_chunks().0.iter().all(|&bytes| f32::from_ne_bytes(bytes).is_finite()))
    }

    /// The names of all entries, sorted.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// Adds an array of `f32` whose `dims` multiply to its length.
    #[must_use]
    pub fn with_f32(self, key: &str, dims: &[usize], values: &[f32]) -> Self {
        self.with(key, Dtype::F32, dims, bytemuck::cast_slice(values))
    }

    /// Adds an array of `f64` whose `dims` multiply to its length.
    #[must_use]
    pub fn with_f64(self, key: &str, dims: &[usize], values: &[f64]) -> Self {
        self.with(key, Dtype::F64, dims, bytemuck::cast_slice(values))
    }

    /// Adds a one-dimensional array of `u64`.
    #[must_use]
    pub fn with_u64(self, key: &str, values: &[u64]) -> Self {
        self.with(key, Dtype::U64, &[values.len()], bytemuck::cast_slice(values))
    }

    /// Adds images.
    #[must_use]
    pub fn with_images(self, key: &str, images: &Images) -> Self {
        let Shape { height, width, channels } = images.shape();
        let state = self.with(key, Dtype::U8, &[images.len(), height, width, channels], images.bytes());
        match images.labels().unwrap_or_default() {
            [] => state,
            labels => state.with(&format!("{key}-labels"), Dtype::U32, &[labels.len()], bytemuck::cast_slice(labels)),
        }
    }

    /// Adds a small value, as JSON. Finite floats come back exactly; others cannot be stored this way.
    pub fn with_value(self, key: &str, value: &impl Serialize) -> Result<Self> {
        let json = serde_json::to_vec(value).map_err(|e| Error::state(key, format!("cannot be written: {e}")))?;
        Ok(self.with(key, Dtype::U8, &[json.len()], &json))
    }

    /// Adds all of `child` under `key`.
    #[must_use]
    pub fn with_child(mut self, key: &str, child: Self) -> Self {
        self.0.extend(child.0.into_iter().map(|(name, entry)| (format!("{key}.{name}"), entry)));
        self
    }

    /// The dimensions and values of an `f32` array.
    pub fn f32(&self, key: &str) -> Result<(&[usize], Vec<f32>)> {
        self.entry(key, Dtype::F32).map(|entry| (&entry.dims[..], bytemuck::pod_collect_to_vec(&entry.bytes)))
    }

    /// The dimensions and values of an `f64` array.
    pub fn f64(&self, key: &str) -> Result<(&[usize], Vec<f64>)> {
        self.entry(key, Dtype::F64).map(|entry| (&entry.dims[..], bytemuck::pod_collect_to_vec(&entry.bytes)))
    }

    /// The values of a `u64` array.
    pub fn u64(&self, key: &str) -> Result<Vec<u64>> {
        self.entry(key, Dtype::U64).map(|entry| bytemuck::pod_collect_to_vec(&entry.bytes))
    }

    /// Images added by [`State::with_images`].
    pub fn images(&self, key: &str) -> Result<Images> {
        let entry = self.entry(key, Dtype::U8)?;
        let &[_, height, width, channels] = &entry.dims[..] else {
            return Err(Error::state(key, format!("has shape {:?}, not that of images", entry.dims)));
        };
        let images = Images::new(Shape { height, width, channels }, entry.bytes.to_vec())?;
        match self.entry(&format!("{key}-labels"), Dtype::U32) {
            Ok(labels) => images.with_labels(bytemuck::pod_collect_to_vec(&labels.bytes)),
            Err(_) => Ok(images),
        }
    }

    /// A value added by [`State::with_value`].
    pub fn value<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        let json = &self.entry(key, Dtype::U8)?.bytes;
        serde_json::from_slice(json).map_err(|e| Error::state(key, format!("cannot be read: {e}")))
    }

    /// Everything under `key`; empty if there is nothing. The arrays are shared, not copied.
    #[must_use]
    pub fn child(&self, key: &str) -> Self {
        let prefix = format!("{key}.");
        let under = self.0.range(prefix.clone()..);
        Self(under.map_while(|(name, entry)| Some((name.strip_prefix(&prefix)?.to_owned(), entry.clone()))).collect())
    }

    /// A CRC-32 of every name, shape and value.
    pub fn checksum(&self) -> u32 {
        let mut hasher = crc32fast::Hasher::new();
        for (name, entry) in &self.0 {
            hasher.update(name.as_bytes());
            entry.dims.iter().for_each(|&dim| hasher.update(&(dim as u64).to_le_bytes()));
            hasher.update(&entry.bytes);
        }
        hasher.finalize()
    }

    /// Writes a safetensors file, atomically, whose metadata holds `kind`, the format version and a checksum.
    pub fn write(&self, path: &Path, kind: &str) -> Result<()> {
        let header = Header { format: FORMAT_VERSION, kind: kind.to_owned(), crc32: self.checksum() };
        let header = serde_json::to_string(&header).map_err(|e| Error::file(path, e))?;
        let views = self.0.iter().map(|(name, entry)| {
            let view = TensorView::new(entry.dtype, entry.dims.clone(), &entry.bytes);
            Ok((name, view.map_err(|e| Error::state(name, e))?))
        });
        let metadata = HashMap::from([(HEADER_KEY.to_owned(), header)]);
        let bytes = safetensors::serialize(views.collect::<Result<Vec<_>>>()?, Some(metadata));
        files::write_atomically(path, &bytes.map_err(|e| Error::file(path, e))?)
    }

    /// Reads what [`State::write`] wrote. A truncated, altered, foreign or newer file is refused by name.
    pub fn read(path: &Path, kind: &str) -> Result<Self> {
        Self::read_with_format(path, kind).map(|(state, _)| state)
    }

    /// [`State::read`], with the file's format version. The state is as it was written, and is not migrated.
    pub fn read_with_format(path: &Path, kind: &str) -> Result<(Self, u32)> {
        let refuse = |why: &dyn std::fmt::Display| Error::file(path, format!("not a whole tfcl {kind} file: {why}"));
        // The header comes first, so that a large foreign file is refused without being read.
        let (mut file, mut bytes) = read_start(path).map_err(Error::io(path))?;
        let header = Self::header(&bytes).map_err(|why| refuse(&why))?;
        if header.kind != kind {
            return Err(refuse(&format!("it is a tfcl {} file", header.kind)));
        }
        if !(1..=FORMAT_VERSION).contains(&header.format) {
            let problem = format!("has format version {}, and this tfcl reads 1 to {FORMAT_VERSION}", header.format);
            return Err(Error::file(path, problem));
        }
        file.read_to_end(&mut bytes).map_err(Error::io(path))?;
        let tensors = SafeTensors::deserialize(&bytes).map_err(|e| refuse(&format!("truncated or damaged ({e})")))?;
        let state = tensors.iter().fold(Self::new(), |s, (name, t)| s.with(name, t.dtype(), t.shape(), t.data()));
        if state.checksum() != header.crc32 {
            return Err(refuse(&"its checksum does not match its contents"));
        }
        Ok((state, header.format))
    }

    /// Returns the `kind` that [`State::write`] gave the file at `path`, or `None` if it did not write that file.
    pub fn read_kind(path: &Path) -> Option<String> {
        Self::header(&read_start(path).ok()?.1).ok().map(|header| header.kind)
    }

    fn header(bytes: &[u8]) -> Result<Header, &'static str> {
        #[derive(Deserialize)]
        struct Outline {
            #[serde(rename = "__metadata__", default)]
            metadata: HashMap<String, String>,
        }
        let outline = bytes.split_first_chunk().and_then(|(length, rest)| {
            serde_json::from_slice::<Outline>(rest.get(..usize::try_from(u64::from_le_bytes(*length)).ok()?)?).ok()
        });
        let metadata = outline.ok_or("it is truncated, or not in the safetensors format")?.metadata;
        let header = metadata.get(HEADER_KEY).ok_or("another program wrote it")?;
        serde_json::from_str(header).map_err(|_| "its description is damaged")
    }

    fn with(mut self, key: &str, dtype: Dtype, dims: &[usize], bytes: &[u8]) -> Self {
        self.0.insert(key.to_owned(), Entry { dtype, dims: dims.to_vec(), bytes: bytes.into() });
        self
    }

    fn entry(&self, key: &str, dtype: Dtype) -> Result<&Entry> {
        match self.0.get(key) {
            Some(entry) if entry.dtype == dtype => Ok(entry),
            Some(entry) => Err(Error::state(key, format!("holds {:?}, not {dtype:?}", entry.dtype))),
            None => Err(Error::state(key, "is missing")),
        }
    }
}

/// Opens `path`, and reads as many bytes as a header may have.
fn read_start(path: &Path) -> std::io::Result<(File, Vec<u8>)> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    (&mut file).take(HEADER_LIMIT).read_to_end(&mut bytes)?;
    Ok((file, bytes))
}

impl std::fmt::Debug for State {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_map().entries(self.0.iter().map(|(name, entry)| (name, crc32fast::hash(&entry.bytes)))).finish()
    }
}
