//! Lines through the student's latent space.

use ndarray::{Array1, ArrayView2, Axis};
use tfcl_core::check::within;
use tfcl_core::{Result, Seed};

const POWER_STEPS: usize = 50;

/// A direction to move an image in, and how far.
#[derive(Clone, Debug)]
pub struct Direction {
    /// A vector of length 1.
    pub unit: Array1<f32>,
    /// Where a traversal starts and ends along it.
    pub range: [f32; 2],
}

impl Direction {
    /// One of `latents` latents, from -3 to 3.
    pub fn latent(index: usize, latents: usize) -> Result<Self> {
        within("latents", index, 0..=latents.saturating_sub(1))?;
        Ok(Self { unit: Array1::from_shape_fn(latents, |i| f32::from(i == index)), range: [-3.0, 3.0] })
    }

    /// The latents, from the one that varies most over `codes` to the one that varies least.
    pub fn active_latents(codes: ArrayView2<f32>) -> Vec<usize> {
        let spread = codes.var_axis(Axis(0), 0.0);
        let mut order: Vec<_> = (0..spread.len()).collect();
        order.sort_by(|&a, &b| spread[b].total_cmp(&spread[a]));
        order
    }

    /// The first `count` principal components of `codes`, each over two standard deviations either side of their mean.
    /// A student that is not disentangled spreads any one trait over many latents, and these gather it again.
    pub fn principal(codes: ArrayView2<f32>, count: usize) -> Vec<Self> {
        let Some(mean) = codes.mean_axis(Axis(0)) else { return Vec::new() };
        let mut rest = &codes - &mean;
        let component = |index: usize| {
            let mut unit = Array1::from(Seed::new(index as u64).normals(codes.ncols()));
            for _ in 0..POWER_STEPS {
                unit = rest.dot(&unit).dot(&rest);
                unit /= unit.dot(&unit).sqrt().max(f32::MIN_POSITIVE);
            }
            let (places, centre) = (rest.dot(&unit), mean.dot(&unit));
            rest.rows_mut().into_iter().zip(&places).for_each(|(mut row, place)| row.scaled_add(-place, &unit));
            Self { unit, range: [-2.0, 2.0].map(|deviations| centre + deviations * places.std(0.0)) }
        };
        (0..count.min(codes.ncols())).map(component).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_principal_directions_of_a_tilted_cross_are_its_arms() {
        // Arms of 10 along (3, 4) and of 5 along (-4, 3), around the origin.
        let codes = ndarray::array![[6.0, 8.0], [-6.0, -8.0], [-4.0, 3.0], [4.0, -3.0]];
        let found = Direction::principal(codes.view(), 8);
        assert_eq!(found.len(), 2);
        for (Direction { unit, range }, (arm, length)) in found.iter().zip([([0.6, 0.8], 10.0), ([-0.8, 0.6], 5.0)]) {
            assert!((unit.dot(&ndarray::arr1(&arm)).abs() - 1.0).abs() < 1e-5, "{unit}");
            assert!((range[1] - length * 2.0_f32.sqrt()).abs() < 1e-3, "{range:?}");
        }
    }
}
