//! Normalisation, modulation and activation on a GPU, fused as on the CPU.

use candle_core::{Result, Tensor};

use super::{Moments, Norm};
use crate::kernels::gpu::{Launch, pieces, sum};
use crate::kernels::norm::{EPSILON, Grouping};
use crate::ops::{OnDevice, Reverse};

/// The places of the kernels' inputs that follow the operation's own.
const GRADIENT: usize = 5;
const SUMS: usize = 6;
const TERMS: usize = 7;

/// The arguments that all norm kernels share, and the pieces that a sample's pixels are summed in.
fn arguments(Grouping { samples, channels, groups }: Grouping, inputs: &[Tensor]) -> (Launch, usize) {
    let pixels = inputs[0].elem_count() / (samples * channels);
    let launch = Launch::of(&inputs.iter().collect::<Vec<_>>()).floats(&[0.0, EPSILON]);
    (launch.numbers(&[samples, pixels, channels, groups, pieces(pixels)]), pieces(pixels))
}

/// Adds to `launch` the two sums for each sample and channel whose pieces the kernel `name` makes.
fn with_sums(launch: Launch, name: &'static str, grouping: Grouping, pieces: usize) -> Result<Launch> {
    let threads = grouping.samples * pieces * grouping.channels;
    let [partial] = launch.run(name, threads, [2 * threads])?;
    Ok(launch.input(SUMS, Some(&sum(&partial, pieces, 2 * grouping.channels)?)))
}

/// Two numbers for each sample and group.
fn per_group(launch: &Launch, name: &'static str, Grouping { samples, groups, .. }: Grouping) -> Result<Tensor> {
    launch.run(name, samples * groups, [2 * samples * groups]).map(|[pairs]| pairs)
}

impl OnDevice for Moments {
    fn forward(&self, inputs: &[Tensor]) -> Result<Tensor> {
        let (launch, pieces) = arguments(self.0, inputs);
        per_group(&with_sums(launch, "moment_pieces", self.0, pieces)?, "moments", self.0)
    }

    /// Its input is always detached.
    fn backward(&self, pass: &Reverse, _: usize) -> Result<Tensor> {
        pass.inputs[0].zeros_like()
    }
}

impl OnDevice for Norm {
    fn forward(&self, inputs: &[Tensor]) -> Result<Tensor> {
        arguments(self.grouping, inputs).0.activation(self.activation).fill("normalise", inputs[0].elem_count())
    }

    fn backward(&self, pass: &Reverse, input: usize) -> Result<Tensor> {
        let all = || {
            let (Grouping { samples, channels, .. }, (launch, pieces)) =
                (self.grouping, arguments(self.grouping, &pass.inputs));
            let launch = launch.activation(self.activation).input(GRADIENT, Some(&pass.gradient));
            let launch = with_sums(launch, "norm_pieces", self.grouping, pieces)?;
            let terms = self.own_moments.then(|| per_group(&launch, "norm_terms", self.grouping)).transpose()?;
            let weights =
                launch.run("norm_weight_gradients", channels, [channels, channels, 2 * samples * channels])?;
            let x = launch.input(TERMS, terms.as_ref()).fill("norm_input_gradient", pass.gradient.elem_count())?;
            Ok([x].into_iter().chain(weights).collect())
        };
        // The moments, which come second, never have a gradient.
        Ok(pass.shared(all)?.swap_remove(input.saturating_sub(1)))
    }
}
