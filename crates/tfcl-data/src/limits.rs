//! The sizes past which input is refused before it is decoded.

/// The most pixels in one image: 2²⁷, about 134 million.
pub const PIXELS: usize = 1 << 27;

/// The most bytes in one image file, or in one image of a `.npy` file: 256 MiB.
pub const FILE_BYTES: u64 = 1 << 28;

/// The most bytes of samples in one decoded TIFF page: 512 MiB.
pub const DECODED_BYTES: usize = 1 << 29;

/// The most pixels that a JPEG may claim per byte of its file. Huffman coding takes at least a bit per 64 pixels.
pub const JPEG_PIXELS_PER_BYTE: u64 = 512;

/// The pixels that a JPEG may claim whatever its length, since arithmetic coding has no such minimum: 2²².
pub const JPEG_UNCHECKED_PIXELS: u64 = 1 << 22;

/// The most bytes in one file of a named data set, once unpacked: 512 MiB. The largest official one has 225 MB.
pub const SET_BYTES: u64 = 1 << 29;

/// The most images in one stream: 2²⁶, about 67 million. Their order is held in memory.
pub const IMAGES: usize = 1 << 26;

/// Refuses a stream of too many images.
pub(crate) fn check_images(count: usize) -> Result<(), String> {
    if count <= IMAGES {
        return Ok(());
    }
    Err(format!("{count} images is past the limit of {IMAGES} a stream"))
}

/// Refuses an image without pixels, or with too many.
pub(crate) fn check_pixels(height: usize, width: usize) -> Result<(), String> {
    if (1..=PIXELS).contains(&height.saturating_mul(width)) {
        return Ok(());
    }
    Err(format!("{height} x {width} pixels is outside the limit of 1 to {PIXELS} pixels an image"))
}

/// Rejects a JPEG whose `byte_count` is too small for the size that it claims, before memory is allocated for it.
pub(crate) fn check_jpeg_density(height: usize, width: usize, byte_count: u64) -> Result<(), String> {
    if height as u64 * width as u64 <= JPEG_UNCHECKED_PIXELS.max(byte_count * JPEG_PIXELS_PER_BYTE) {
        return Ok(());
    }
    Err(format!(
        "{height} x {width} pixels in {byte_count} bytes is past the limit of {JPEG_PIXELS_PER_BYTE} pixels a byte"
    ))
}
