//! As much of MATLAB's level 5 format as SVHN needs: little-endian arrays of bytes or doubles, compressed or not.
//!
//! The `matfile` crate inflates a whole element without bound before it looks at it. This reader streams.

use std::io::{self, BufRead, Read};

use flate2::bufread::ZlibDecoder;

use super::{read_bytes, read_word};
use crate::limits::SET_BYTES;

const UINT8: u32 = 2;
const DOUBLE: u32 = 9;
const MATRIX: u32 = 14;
const COMPRESSED: u32 = 15;

/// The most bytes in a variable's flags, dimensions or name.
const FIELD_BYTES: u64 = 256;

/// An array of whole numbers from 0 to 255, first index fastest.
pub(super) struct Variable {
    pub dims: Vec<usize>,
    pub values: Vec<u8>,
}

/// Finds the variables with these names.
pub(super) fn variables<const N: usize>(mut content: impl BufRead, names: [&str; N]) -> io::Result<[Variable; N]> {
    if !read_bytes(&mut content, 128)?.ends_with(b"\0\x01IM") {
        return Err(io::Error::other("it has no little-endian MATLAB 5 header"));
    }
    let mut found = names.map(|_| None);
    while let Some(missing) = found.iter().position(Option::is_none) {
        if content.fill_buf()?.is_empty() {
            return Err(io::Error::other(format!("it has no variable `{}`", names[missing])));
        }
        let (kind, length) = (read_u32(&mut content)?, read_u32(&mut content)?);
        let mut element = content.by_ref().take(length.into());
        let variable = match kind {
            MATRIX => matrix(&mut element, &names)?,
            COMPRESSED => compressed(&mut element, &names)?,
            _ => return Err(io::Error::other(format!("it has an element of unknown type {kind}"))),
        };
        io::copy(&mut element, &mut io::sink())?;
        if let Some((position, variable)) = variable {
            found[position] = Some(variable);
        }
    }
    Ok(found.map(|variable| variable.expect("the loop ends once all are found")))
}

fn compressed(element: impl BufRead, names: &[&str]) -> io::Result<Option<(usize, Variable)>> {
    let mut inflated = ZlibDecoder::new(element);
    let (kind, _) = (read_u32(&mut inflated)?, read_u32(&mut inflated)?);
    let variable = if kind == MATRIX { matrix(&mut inflated, names)? } else { None };
    if variable.is_some() {
        // Reaching the end verifies the checksum.
        super::expect_end(&mut inflated)?;
    }
    Ok(variable)
}

/// The variable and its position in `names`, if it is one of them.
fn matrix(content: &mut impl Read, names: &[&str]) -> io::Result<Option<(usize, Variable)>> {
    let mut small = || field(content, FIELD_BYTES).map(|(_, bytes)| bytes);
    let (_flags, dims, name) = (small()?, small()?, small()?);
    let Some(position) = names.iter().position(|wanted| wanted.as_bytes() == name) else {
        return Ok(None);
    };
    let refuse = |problem| io::Error::other(format!("`{}` {problem}", names[position]));
    let values = match field(content, SET_BYTES)? {
        (UINT8, bytes) => Some(bytes),
        (DOUBLE, bytes) => {
            let doubles = bytes.as_chunks().0.iter().map(|&bytes| f64::from_le_bytes(bytes));
            doubles.map(|value| (f64::from(value as u8) == value).then_some(value as u8)).collect()
        }
        _ => None,
    };
    let values = values.ok_or_else(|| refuse("does not hold bytes, or doubles with the values of bytes"))?;
    let dims: Vec<_> = dims.as_chunks().0.iter().map(|&dim| u32::from_le_bytes(dim) as usize).collect();
    if dims.iter().try_fold(1usize, |count, &dim| count.checked_mul(dim)) != Some(values.len()) {
        return Err(refuse("does not hold as many values as its dimensions say"));
    }
    Ok(Some((position, Variable { dims, values })))
}

/// The type and content of one field. Up to four bytes are packed into the tag, and more are padded to eights.
fn field(content: &mut impl Read, limit: u64) -> io::Result<(u32, Vec<u8>)> {
    let (tag, word) = (read_u32(content)?, read_word(content)?);
    if tag >> 16 != 0 {
        return Ok((tag & 0xffff, word.into_iter().take(tag as usize >> 16).collect()));
    }
    let length = u64::from(u32::from_le_bytes(word));
    if length > limit {
        return Err(io::Error::other(format!("a field claims {length} bytes, past the limit of {limit}")));
    }
    let bytes = read_bytes(content, length)?;
    io::copy(&mut content.take(length.next_multiple_of(8) - length), &mut io::sink())?;
    Ok((tag, bytes))
}

fn read_u32(content: &mut impl Read) -> io::Result<u32> {
    read_word(content).map(u32::from_le_bytes)
}
