//! Functions of whole vectors, and the loop that applies one to slices.

use fearless_simd::prelude::*;

/// The widest vector of floats that the CPU has.
pub type Vector<S> = <S as Simd>::f32s;

/// Replaces each vector of the `outputs` by `f(those of the inputs, their own)`. The first output sets the length.
#[inline(always)]
pub fn zip<S: Simd, const I: usize, const O: usize>(
    simd: S,
    inputs: [&[f32]; I],
    mut outputs: [&mut [f32]; O],
    f: impl Fn([Vector<S>; I], [Vector<S>; O]) -> [Vector<S>; O],
) {
    let (len, width) = (outputs[0].len(), Vector::<S>::LEN);
    assert!(inputs.iter().all(|input| input.len() >= len) && outputs.iter().all(|output| output.len() >= len));
    let (mut x, mut y) = ([Vector::<S>::splat(simd, 0.0); I], [Vector::<S>::splat(simd, 0.0); O]);
    let whole = len - len % width;
    for at in (0..whole).step_by(width) {
        // SAFETY: `at + width <= len`, and every slice was checked to be that long.
        unsafe {
            for (x, input) in x.iter_mut().zip(&inputs) {
                *x = Vector::<S>::from_slice(simd, input.get_unchecked(at..at + width));
            }
            for (y, output) in y.iter_mut().zip(&outputs) {
                *y = Vector::<S>::from_slice(simd, output.get_unchecked(at..at + width));
            }
            for (y, output) in f(x, y).iter().zip(&mut outputs) {
                y.store_slice(output.get_unchecked_mut(at..at + width));
            }
        }
    }
    if whole < len {
        let (mut x, mut y) = ([Vector::<S>::splat(simd, 0.0); I], [Vector::<S>::splat(simd, 0.0); O]);
        for (x, input) in x.iter_mut().zip(&inputs) {
            x.as_mut_slice()[..len - whole].copy_from_slice(&input[whole..len]);
        }
        for (y, output) in y.iter_mut().zip(&outputs) {
            y.as_mut_slice()[..len - whole].copy_from_slice(&output[whole..len]);
        }
        for (y, output) in f(x, y).iter().zip(&mut outputs) {
            output[whole..len].copy_from_slice(&y.as_slice()[..len - whole]);
        }
    }
}

/// e to the power `x * scale`, to a relative error of 1e-6. It saturates at 2 to the ±120, and may lose NaN.
#[inline(always)]
pub fn exp<S: Simd>(simd: S, x: Vector<S>, scale: f32) -> Vector<S> {
    /// Adding this rounds to a whole number, and leaves that number in the low bits.
    const ROUND: f32 = 12_582_912.0;
    /// A minimax fit of 2 to the power r, for r from -1/2 to 1/2, highest power first.
    #[allow(clippy::approx_constant)]
    const SERIES: [f32; 6] = [0.001_326_47, 0.009_671_51, 0.055_507_34, 0.240_222_42, 0.693_147, 1.0];
    let power = (x * (scale * std::f32::consts::LOG2_E)).max(-120.0).min(120.0);
    let shifted = power + ROUND;
    let rest = power - (shifted - ROUND);
    let mut sum = Vector::<S>::splat(simd, SERIES[0]);
    for &coefficient in &SERIES[1..] {
        sum = sum.mul_add(rest, coefficient);
    }
    Vector::<S>::from_bits(sum.to_bits() + (shifted.to_bits() << 23))
}

/// 1 / (1 + e to the power `-x * scale`).
#[inline(always)]
pub fn sigmoid<S: Simd>(simd: S, x: Vector<S>, scale: f32) -> Vector<S> {
    Vector::<S>::splat(simd, 1.0) / (exp(simd, x, -scale) + 1.0)
}

/// The standard normal distribution function, to 1e-6 (Abramowitz and Stegun 26.2.17), and its density.
#[inline(always)]
pub fn normal<S: Simd>(simd: S, x: Vector<S>) -> (Vector<S>, Vector<S>) {
    const SERIES: [f32; 5] = [1.330_274_4, -1.821_256, 1.781_477_9, -0.356_563_78, 0.319_381_53];
    let one = Vector::<S>::splat(simd, 1.0);
    let (density, t) = (exp(simd, x * x, -0.5) * 0.398_942_3, one / x.abs().mul_add(0.231_641_9, 1.0));
    let mut sum = Vector::<S>::splat(simd, SERIES[0]);
    for &coefficient in &SERIES[1..] {
        sum = sum.mul_add(t, coefficient);
    }
    let tail = density * sum * t;
    (x.simd_gt(0.0).select(one - tail, tail), density)
}
