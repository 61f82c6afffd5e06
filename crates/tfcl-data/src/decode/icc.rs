//! Conversion from an embedded ICC profile to sRGB.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use moxcms::{ColorProfile, DataColorSpace, Layout, Transform8BitExecutor, TransformOptions};
use xxhash_rust::xxh3::xxh3_128;

/// How many transforms are cached. Building one takes longer than decoding a small image.
const MAX_CACHED_TRANSFORMS: usize = 16;
/// A profile that moves no probed value by more than this many levels is one of the many encodings of sRGB.
const SRGB_TOLERANCE: u8 = 2;

/// The channels of the pixels to convert.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Input {
    Gray = 1,
    Rgb = 3,
    Cmyk = 4,
}

type Transform = Arc<Transform8BitExecutor>;
type TransformCache = HashMap<(u128, Input), Option<Transform>>;

static TRANSFORMS: LazyLock<Mutex<TransformCache>> = LazyLock::new(Mutex::default);

/// Returns `pixels` as RGB in sRGB, or `None` if `profile` is sRGB already, invalid, or for other channels.
pub(super) fn convert_to_srgb(profile: &[u8], input: Input, pixels: &[u8]) -> Option<Vec<u8>> {
    let transform = {
        let mut transforms = TRANSFORMS.lock().unwrap_or_else(PoisonError::into_inner);
        if transforms.len() > MAX_CACHED_TRANSFORMS {
            transforms.clear();
        }
        transforms.entry((xxh3_128(profile), input)).or_insert_with(|| build_transform(profile, input)).clone()?
    };
    apply_transform(&transform, input, pixels)
}

fn build_transform(profile: &[u8], input: Input) -> Option<Transform> {
    let (color_space, layout) = match input {
        Input::Gray => (DataColorSpace::Gray, Layout::Gray),
        Input::Rgb => (DataColorSpace::Rgb, Layout::Rgb),
        Input::Cmyk => (DataColorSpace::Cmyk, Layout::Rgba),
    };
    let profile = ColorProfile::new_from_slice(profile).ok().filter(|profile| profile.color_space == color_space)?;
    let options = TransformOptions { prefer_fixed_point: false, ..TransformOptions::default() };
    let transform = profile.create_transform_8bit(layout, &ColorProfile::new_srgb(), Layout::Rgb, options).ok()?;
    let expected: Vec<u8> = match input {
        Input::Gray => (0..=255).flat_map(|level| [level; 3]).collect(),
        Input::Rgb => {
            (0..512u16).flat_map(|index| [0, 3, 6].map(|shift| 15 + 32 * (index >> shift & 7) as u8)).collect()
        }
        Input::Cmyk => return Some(transform),
    };
    let probe: Vec<u8> = expected.iter().copied().step_by(3 / input as usize).collect();
    let actual = apply_transform(&transform, input, &probe)?;
    actual
        .iter()
        .zip(expected)
        .any(|(actual, expected)| actual.abs_diff(expected) > SRGB_TOLERANCE)
        .then_some(transform)
}

fn apply_transform(transform: &Transform, input: Input, pixels: &[u8]) -> Option<Vec<u8>> {
    let mut converted = vec![0; pixels.len() / input as usize * 3];
    transform.transform(pixels, &mut converted).ok().map(|()| converted)
}
