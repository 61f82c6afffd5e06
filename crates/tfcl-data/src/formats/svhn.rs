//! SVHN's cropped digits: a MATLAB 5 file with `X` (32 x 32 x 3 x N) and `y` (N x 1).

use std::io::{self, BufRead};
use std::path::Path;

use tfcl_core::{Images, Result, Shape};

use super::{damaged, mat};
use crate::Labelled;

const SIDE: usize = 32;
const PLANE: usize = SIDE * SIDE;

/// Reads one file. SVHN labels the digit 0 as 10; here it is 0.
pub fn read(content: impl BufRead, path: &Path) -> Result<Labelled> {
    mat::variables(content, ["X", "y"]).and_then(digits).map_err(damaged(path, "SVHN"))
}

fn digits([mut x, y]: [mat::Variable; 2]) -> io::Result<Labelled> {
    if !matches!(x.dims[..], [SIDE, SIDE, 3] | [SIDE, SIDE, 3, _]) {
        return Err(io::Error::other(format!("`X` is {:?}, not 32 x 32 x 3 x N", x.dims)));
    }
    for image in x.values.as_chunks_mut::<{ 3 * PLANE }>().0 {
        let columns = *image;
        for (i, pixel) in image.as_chunks_mut().0.iter_mut().enumerate() {
            let at = i % SIDE * SIDE + i / SIDE;
            *pixel = [columns[at], columns[PLANE + at], columns[2 * PLANE + at]];
        }
    }
    let labels = y.values.into_iter().map(|label| if label == 10 { 0 } else { label.into() }).collect();
    let images = Images::new(Shape::rgb(SIDE), x.values);
    images.and_then(|images| Labelled::new(images, labels, 10)).map_err(io::Error::other)
}
