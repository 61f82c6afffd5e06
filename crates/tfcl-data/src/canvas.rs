//! The one place where pictures of any size and channel count become RGB images of one shape.

use std::borrow::Cow;

use tfcl_core::{Error, Images, Result, Shape};

use crate::resize::Resize;

/// What shows through transparent pixels: white.
const BACKGROUND: u32 = 255;

/// A batch in the making.
pub(crate) struct Canvas {
    shape: Shape,
    pixels: Vec<[u8; 3]>,
    /// The weights for the last picture that needed any.
    resize: Option<Resize>,
}

impl Canvas {
    pub fn new(shape: Shape) -> Self {
        Self { shape, pixels: Vec::new(), resize: None }
    }

    /// Adds one grey, RGB or RGBA picture.
    pub fn push(&mut self, shape: Shape, pixels: &[u8]) -> Result<()> {
        match shape.channels {
            1 => {
                let grey = self.fit::<1>(shape, pixels);
                self.pixels.extend(grey.iter().map(|&value| [value; 3]));
            }
            3 => {
                let rgb = self.fit::<3>(shape, pixels);
                self.pixels.extend_from_slice(rgb.as_chunks().0);
            }
            4 => return self.push(Shape { channels: 3, ..shape }, &composite(pixels)),
            _ => return Err(Error::input(format!("images of {shape} are not grey, RGB or RGBA"))),
        }
        Ok(())
    }

    /// The pictures added since the last call.
    pub fn take(&mut self) -> Result<Images> {
        let next = Vec::with_capacity(self.pixels.len());
        Images::new(self.shape, std::mem::replace(&mut self.pixels, next).into_flattened())
    }

    fn fit<'a, const C: usize>(&mut self, from: Shape, pixels: &'a [u8]) -> Cow<'a, [u8]> {
        if (from.height, from.width) == (self.shape.height, self.shape.width) {
            return pixels.into();
        }
        self.resize.take_if(|resize| resize.from != from);
        self.resize.get_or_insert_with(|| Resize::new(from, self.shape)).apply::<C>(pixels).into()
    }
}

fn composite(rgba: &[u8]) -> Vec<u8> {
    let blend = |&[red, green, blue, alpha]: &[u8; 4]| {
        let alpha = u32::from(alpha);
        [red, green, blue].map(|value| ((u32::from(value) * alpha + BACKGROUND * (255 - alpha) + 127) / 255) as u8)
    };
    rgba.as_chunks().0.iter().flat_map(blend).collect()
}
