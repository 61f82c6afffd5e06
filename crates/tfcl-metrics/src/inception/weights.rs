//! Reading named `float32` arrays from a safetensors file or from either of PyTorch's formats.
//!
//! The format before PyTorch 1.6 is five pickles, then each storage's length and bytes. The later format is a zip
//! archive of one pickle and one member per storage.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::{Cursor, Read};
use std::path::Path;

use safetensors::{Dtype, SafeTensors};
use tfcl_core::{Error, Result};
use tfcl_pickle::{Pickle, Value};

/// Each array's shape and values.
pub type Arrays = HashMap<String, (Vec<usize>, Vec<f32>)>;

/// The limit on the file, on its decompressed members, and on the arrays built from them. The network has 96 MB.
const MAX_BYTES: usize = 256 << 20;
const MAX_TENSORS: usize = 4096;
const MAX_DIMENSIONS: usize = 8;
const MAX_NAME_BYTES: usize = 1024;
/// The pickle of PyTorch's magic number, which starts the legacy format.
const LEGACY_MAGIC: &[u8] = b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.";

type ParseResult<T> = std::result::Result<T, Box<dyn std::error::Error>>;

pub fn read_arrays(path: &Path) -> Result<Arrays> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(Error::io(path))?;
    let arrays = match bytes.strip_prefix(LEGACY_MAGIC) {
        _ if bytes.len() > MAX_BYTES => Err(format!("it exceeds the limit of {MAX_BYTES} bytes").into()),
        Some(body) => parse_legacy_format(body),
        None if bytes.starts_with(b"PK\x03\x04") => parse_zip_format(&bytes),
        None => parse_safetensors(&bytes),
    };
    arrays.map_err(|why| Error::file(path, format!("is not a whole PyTorch or safetensors file of weights: {why}")))
}

fn parse_safetensors(bytes: &[u8]) -> ParseResult<Arrays> {
    let mut arrays = Arrays::new();
    for (name, tensor) in SafeTensors::deserialize(bytes)?.iter().filter(|(_, tensor)| tensor.dtype() == Dtype::F32) {
        let values = tensor.data().as_chunks().0.iter().copied().map(f32::from_le_bytes);
        arrays.insert(name.to_owned(), (tensor.shape().to_vec(), values.collect()));
    }
    Ok(arrays)
}

fn parse_legacy_format(mut bytes: &[u8]) -> ParseResult<Arrays> {
    // The format version and a description of the system come first.
    for _ in 0..2 {
        Pickle::parse(&mut bytes)?;
    }
    let views = parse_state_dict(&mut bytes)?;
    let storage_keys = Pickle::parse(&mut bytes)?;
    let mut storages = HashMap::new();
    for key in storage_keys.get_root().iter_elements().ok_or("it has no list of storages")?.take(MAX_TENSORS) {
        let view = key.to_str().and_then(|key| views.iter().find(|view| view.storage_key == key));
        let view = view.ok_or("a storage belongs to no tensor")?;
        let storage = bytes.split_first_chunk().and_then(|(element_count, rest)| {
            let length = usize::try_from(u64::from_le_bytes(*element_count)).ok()?.checked_mul(view.element_bytes)?;
            rest.split_at_checked(length)
        });
        let (storage, rest) = storage.ok_or_else(|| format!("the storage of `{}` is truncated", view.name))?;
        storages.insert(view.storage_key.clone(), Cow::Borrowed(storage));
        bytes = rest;
    }
    build_arrays(views, &storages)
}

fn parse_zip_format(bytes: &[u8]) -> ParseResult<Arrays> {
    let (mut archive, mut remaining_bytes) = (zip::ZipArchive::new(Cursor::new(bytes))?, MAX_BYTES);
    let (mut views, mut storages) = (None, HashMap::new());
    for index in 0..archive.len() {
        let (mut member, mut content) = (archive.by_index(index)?, Vec::new());
        let length = (&mut member).take(remaining_bytes as u64 + 1).read_to_end(&mut content)?;
        remaining_bytes = remaining_bytes
            .checked_sub(length)
            .ok_or_else(|| format!("its members exceed the limit of {MAX_BYTES} bytes"))?;
        match member.name()?.split('/').collect::<Vec<_>>()[..] {
            [_, "data.pkl"] => views = Some(parse_state_dict(&mut &content[..])?),
            [_, "data", key] => _ = storages.insert(key.to_owned(), Cow::Owned(content)),
            _ => {}
        }
    }
    build_arrays(views.ok_or("the archive has no data.pkl")?, &storages)
}

fn parse_state_dict(bytes: &mut &[u8]) -> ParseResult<Vec<TensorView>> {
    let pickle = Pickle::parse(bytes)?;
    let items = pickle.get_root().to_items().ok_or("the pickled object is not a state dict")?;
    if items.len() > MAX_TENSORS {
        Err(format!("its {} tensors exceed the limit of {MAX_TENSORS}", items.len()))?;
    }
    Ok(items.into_iter().filter_map(|(name, tensor)| TensorView::parse(name, tensor)).collect())
}

fn build_arrays(views: Vec<TensorView>, storages: &HashMap<String, Cow<[u8]>>) -> ParseResult<Arrays> {
    let (mut arrays, mut remaining_values) = (Arrays::new(), MAX_BYTES / size_of::<f32>());
    for view in views.into_iter().filter(|view| view.is_float32) {
        // Views may overlap or have a stride of 0, so the size of the storages does not bound their size.
        let value_count = view.shape.iter().fold(1, |count: usize, &length| count.saturating_mul(length));
        remaining_values = remaining_values
            .checked_sub(value_count)
            .ok_or_else(|| format!("its tensors exceed the limit of {MAX_BYTES} bytes"))?;
        let values = storages.get(&view.storage_key).and_then(|storage| view.gather_values(storage, value_count));
        let values = values.ok_or_else(|| format!("`{}` lies outside its storage", view.name))?;
        arrays.insert(view.name, (view.shape, values));
    }
    Ok(arrays)
}

/// A strided view of a storage.
struct TensorView {
    name: String,
    storage_key: String,
    element_bytes: usize,
    is_float32: bool,
    offset: usize,
    shape: Vec<usize>,
    strides: Vec<usize>,
}

impl TensorView {
    /// Returns `None` if `tensor` is not a tensor or a parameter.
    fn parse(name: Value, tensor: Value) -> Option<Self> {
        let tensor = tensor.get_arguments("_rebuild_parameter").map_or(Some(tensor), |call| call.get_element(0))?;
        let arguments = tensor.get_arguments("_rebuild_tensor_v2").or(tensor.get_arguments("_rebuild_tensor"))?;
        let storage = arguments.get_element(0)?.get_persistent_id()?;
        let storage_class = storage.get_element(1)?.get_global_name()?;
        let element_bytes = match storage_class.strip_suffix("Storage")? {
            "Double" | "Long" => 8,
            "Float" | "Int" => 4,
            "Half" | "BFloat16" | "Short" => 2,
            "Byte" | "Char" | "Bool" => 1,
            _ => return None,
        };
        let read_name = |value: Value| value.to_str().filter(|name| name.len() <= MAX_NAME_BYTES).map(str::to_owned);
        let read_axes = |index| {
            let axes = arguments.get_element(index)?;
            (axes.iter_elements()?.len() <= MAX_DIMENSIONS).then(|| axes.to_integers())?
        };
        Some(Self {
            name: read_name(name)?,
            storage_key: read_name(storage.get_element(2)?)?,
            element_bytes,
            is_float32: storage_class == "FloatStorage",
            offset: arguments.get_element(1)?.to_integer()?,
            shape: read_axes(2)?,
            strides: read_axes(3)?,
        })
    }

    /// Returns the first `value_count` values in C order, or `None` if one lies outside `storage`.
    fn gather_values(&self, storage: &[u8], value_count: usize) -> Option<Vec<f32>> {
        let read_value = |mut flat_index: usize| {
            let mut storage_index = self.offset;
            for (length, stride) in self.shape.iter().zip(&self.strides).rev() {
                storage_index = storage_index.checked_add(stride.checked_mul(flat_index % length)?)?;
                flat_index /= length;
            }
            storage.as_chunks().0.get(storage_index).copied().map(f32::from_le_bytes)
        };
        (0..value_count).map(read_value).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn get_fixture_path(name: &str) -> std::path::PathBuf {
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/weights").join(name)
    }

    fn read_error(bytes: &[u8]) -> String {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        read_arrays(file.path()).unwrap_err().to_string()
    }

    /// Each file is `torch.save` of the state dict of `Sequential(Linear(3, 2), BatchNorm1d(2))`, whose matrix is
    /// `arange(6.0).view(3, 2).T`. `older.pth` has `_use_new_zipfile_serialization=False`, and `make_python2.py`
    /// writes `python2.pth`.
    #[test]
    fn pytorch_files_from_python_2_and_3_are_read_and_truncated_ones_are_rejected() -> Result<()> {
        for name in ["older.pth", "zip.pth", "python2.pth"] {
            let arrays = read_arrays(&get_fixture_path(name))?;
            assert_eq!(arrays["0.weight"], (vec![2, 3], vec![0.0, 2.0, 4.0, 1.0, 3.0, 5.0]), "{name}");
            assert_eq!(arrays["1.running_var"], (vec![2], vec![1.0, 1.0]), "{name}");

            let bytes = std::fs::read(get_fixture_path(name)).unwrap();
            for length in (0..bytes.len() - 1).step_by(37) {
                assert!(read_error(&bytes[..length]).contains("not a whole"), "{name} truncated to {length}");
            }
        }
        Ok(())
    }

    #[test]
    fn a_parse_error_names_its_cause() {
        assert!(read_error(&[LEGACY_MAGIC, b"\x80\x02\xff"].concat()).contains("opcode 0xff"));
    }

    #[test]
    fn a_tensor_larger_than_the_limit_is_rejected_before_it_is_allocated() {
        let mut bytes = std::fs::read(get_fixture_path("older.pth")).unwrap();
        let shape_offset = bytes.windows(5).position(|opcodes| opcodes == b"K\x02K\x03\x86").unwrap();
        bytes.splice(shape_offset..shape_offset + 4, *b"M\xff\xffM\xff\xff");
        assert!(read_error(&bytes).contains("tensors exceed the limit"));
    }
}
