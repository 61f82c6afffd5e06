//! The values of a `.npy` file, whatever they mean.

use std::io::Write;

use ndarray_npy::npy::header::Header;

use crate::samples::SampleType;
use crate::storage::{ReadResult, Region};

/// NumPy writes 128 bytes for an array of plain numbers.
const MAX_HEADER_BYTES: u64 = 1024;

/// How many bytes are rearranged at a time.
const BLOCK_BYTES: usize = 32 << 20;

/// An open array whose length matches its header.
pub(crate) struct Array {
    pub dims: Vec<usize>,
    pub is_fortran: bool,
    pub sample_type: SampleType,
    pub value_count: u64,
    is_byte_swapped: bool,
    data: Region,
}

impl Array {
    pub fn open(file: &Region) -> ReadResult<Self> {
        let (header, sample_type, header_bytes) = parse_header(&file.read_range(0, MAX_HEADER_BYTES)?)?;
        let value_count = header.shape.iter().fold(1, |count, &dim| (dim as u64).saturating_mul(count));
        let expected = value_count.saturating_mul(sample_type.byte_count as u64).saturating_add(header_bytes);
        let (actual, dims) = (file.len(), header.shape);
        if actual != expected {
            let problem = if actual < expected { "is truncated" } else { "holds more than one array" };
            return Err(format!("{problem}: shape {dims:?} takes {expected} bytes, not {actual}").into());
        }
        let is_big_endian = header.type_descriptor.as_string().is_some_and(|descriptor| descriptor.starts_with('>'));
        let (is_byte_swapped, data) = (is_big_endian != cfg!(target_endian = "big"), file.slice(header_bytes, actual));
        Ok(Self { dims, is_fortran: header.layout.is_fortran(), sample_type, value_count, is_byte_swapped, data })
    }

    /// Reads the stored bytes of `count` values, from index `first`.
    pub fn read_bytes(&self, first: u64, count: usize) -> ReadResult<Vec<u8>> {
        let width = self.sample_type.byte_count as u64;
        Ok(self.data.read_range(first * width, count as u64 * width)?)
    }

    /// Converts stored `bytes` to native byte order.
    pub fn convert_byte_order(&self, mut bytes: Vec<u8>) -> Vec<u8> {
        if self.is_byte_swapped {
            bytes.chunks_exact_mut(self.sample_type.byte_count).for_each(<[u8]>::reverse);
        }
        bytes
    }

    /// Reads `count` values, from index `first`.
    pub fn read_values(&self, first: u64, count: usize) -> ReadResult<Vec<f64>> {
        Ok(self.sample_type.iter_values(&self.convert_byte_order(self.read_bytes(first, count)?)).collect())
    }

    /// Reads the stored bytes of the images at `indices`, where each of `image_count` is scattered in `piece_count`.
    pub fn read_images(
        &self,
        indices: std::ops::Range<usize>,
        image_count: usize,
        piece_count: usize,
    ) -> ReadResult<Vec<u8>> {
        let piece_values = (self.value_count / image_count as u64) as usize / piece_count;
        let read_piece = |piece: usize| {
            let first = (piece as u64 * image_count as u64 + indices.start as u64) * piece_values as u64;
            self.read_bytes(first, indices.len() * piece_values)
        };
        if piece_count == 1 {
            return read_piece(0);
        }
        let piece_bytes = piece_values * self.sample_type.byte_count;
        let mut joined = vec![0; indices.len() * piece_count * piece_bytes];
        for piece in 0..piece_count {
            let images = joined.chunks_exact_mut(piece_count * piece_bytes);
            for (image, bytes) in images.zip(read_piece(piece)?.chunks_exact(piece_bytes)) {
                image[piece * piece_bytes..][..piece_bytes].copy_from_slice(bytes);
            }
        }
        Ok(joined)
    }

    /// Switches to a temporary copy in which each of `image_count` images, now in `piece_count` pieces, is contiguous.
    pub fn join_pieces(&mut self, image_count: usize, piece_count: usize) -> ReadResult<()> {
        let block_images = (BLOCK_BYTES / (self.data.len() / image_count as u64) as usize).max(1);
        let mut copy = tempfile::tempfile()?;
        for first in (0..image_count).step_by(block_images) {
            let indices = first..image_count.min(first + block_images);
            copy.write_all(&self.read_images(indices, image_count, piece_count)?)?;
        }
        self.data = Region::from_file(copy)?;
        Ok(())
    }
}

/// Returns the header, the type that it names, and its length.
fn parse_header(head: &[u8]) -> Result<(Header, SampleType, u64), String> {
    const NOT_PLAIN: &str = "does not hold one array of plain numbers; save images with `np.save(path, np.stack(images))`, and labels as whole numbers";
    // The parser allocates the length that the header claims, and takes exponential time on nested brackets.
    let text = match head.strip_prefix(b"\x93NUMPY") {
        Some([1, _, a, b, rest @ ..]) => rest.get(..u16::from_le_bytes([*a, *b]).into()),
        Some([_, _, a, b, c, d, rest @ ..]) => rest.get(..u32::from_le_bytes([*a, *b, *c, *d]) as usize),
        _ => return Err("is not a .npy file as `np.save` writes them".into()),
    };
    let text = text.ok_or("has a header that is truncated, or too long for an array of plain numbers")?;
    if text.iter().filter(|byte| b"([{".contains(byte)).count() > 2 {
        return Err(NOT_PLAIN.into());
    }
    let mut rest = head;
    let header = Header::from_reader(&mut rest).map_err(|why| format!("has a damaged header: {why}"))?;
    let name = header.type_descriptor.as_string().map(|descriptor| descriptor.trim_start_matches(['<', '>', '|', '=']));
    let sample_type = name.and_then(SampleType::parse);
    let sample_type = sample_type.ok_or_else(|| format!("has dtype {} and so {NOT_PLAIN}", header.type_descriptor))?;
    Ok((header, sample_type, (head.len() - rest.len()) as u64))
}

/// Reads the header at the start of `reader`, and returns the array's type and shape.
pub(super) fn read_type_and_shape(reader: impl std::io::Read) -> ReadResult<(SampleType, Vec<usize>)> {
    let mut head = Vec::new();
    std::io::copy(&mut reader.take(MAX_HEADER_BYTES), &mut head)?;
    let (header, sample_type, _) = parse_header(&head)?;
    Ok((sample_type, header.shape))
}
