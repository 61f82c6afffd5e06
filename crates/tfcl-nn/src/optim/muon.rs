//! Muon (Jordan et al. 2024): momentum whose singular values are all brought near 1.

use tfcl_core::Result;

use crate::{Fused, Value, exactly, formula};

const MOMENTUM: f32 = 0.95;
/// The odd polynomial that each Newton-Schulz step applies to the singular values.
const POLYNOMIAL: [f32; 3] = [3.4445, -4.775, 2.0315];
const TINY: f32 = 1e-30;
const STEPS: usize = 5;
/// The typical size of an Adam update at a learning rate of 1. Matching it lets both use rates of one scale.
const ADAM_SIZE: f64 = 0.2;

/// Updates a filter, taken as a matrix whose columns are its last axis.
pub fn update(weights: &mut Value, momentum: &mut Value, gradient: &Value, rate: f64) -> Result<()> {
    *momentum = momentum.mix(gradient, &[(MOMENTUM, 1.0)])?;
    // The Gram matrix has the squares of the singular values, and TF32 would lose the small ones.
    let direction = exactly(|| orthogonalise(&momentum.mix(gradient, &[(MOMENTUM, 1.0)])?))?;
    let longer = weights.width().max(weights.size() / weights.width());
    *weights = weights.mix(&direction, &[(1.0, (-rate * ADAM_SIZE * (longer as f64).sqrt()) as f32)])?;
    Ok(())
}

/// Each step multiplies `x` by a polynomial of its Gram matrix. A filter has many more rows than columns, so the steps
/// are taken on that small matrix, and `x` is multiplied once, by their product.
fn orthogonalise(x: &Value) -> Result<Value> {
    let (width, [a, b, c]) = (x.width(), POLYNOMIAL);
    let times = |left: &Value, right: &Value| left.linear(right, Fused::default());
    let diagonal: Vec<_> = (0..width * width).map(|i| f32::from(i % (width + 1) == 0)).collect();
    let identity = x.backend().value(&[width, width], &diagonal)?;

    let gram = x.gram()?;
    // A GPU's trace stays where it is: reading it would wait for all the work before it.
    let times_trace = |x: &Value, power: f32| match gram.host() {
        Some(numbers) => x.mix(x, &[(numbers.iter().step_by(width + 1).sum::<f32>().max(TINY).powf(power), 0.0)]),
        None => formula([x, &gram, &identity], move |[x, gram, identity]| {
            x.broadcast_mul(&((gram * identity)?.sum_all()? + f64::from(TINY))?.powf(power.into())?)
        }),
    };
    let (mut gram, mut product) = (times_trace(&gram, -1.0)?, None);
    for step in 1..=STEPS {
        let factor = times(&gram, &gram.mix(&identity, &[(c, b)])?)?.mix(&identity, &[(1.0, a)])?;
        if step < STEPS {
            gram = times(&times(&factor, &gram)?, &factor)?;
        }
        product = Some(product.map_or_else(|| times_trace(&factor, -0.5), |product| times(&product, &factor))?);
    }
    times(x, product.as_ref().unwrap_or(&identity))
}

#[cfg(test)]
mod tests {
    use tfcl_core::Seed;

    use super::*;
    use crate::Backend;

    #[test]
    fn it_matches_the_plain_iteration_on_the_whole_matrix() -> Result<()> {
        let x = Backend::Cpu.noise(&[144, 24], Seed::new(0))?;
        let mut plain = x.tensor()?.to_dtype(candle_core::DType::F64)?;
        plain = plain.broadcast_div(&plain.sqr()?.sum_all()?.sqrt()?)?;
        for _ in 0..STEPS {
            let (gram, [a, b, c]) = (plain.t()?.matmul(&plain)?, POLYNOMIAL.map(f64::from));
            plain = ((&plain * a)? + plain.matmul(&((&gram * b)? + (gram.matmul(&gram)? * c)?)?)?)?;
        }
        for (fast, plain) in orthogonalise(&x)?.to_vec()?.iter().zip(Value::portable(&plain).to_vec()?) {
            assert!((fast - plain).abs() < 1e-4, "{fast} for {plain}");
        }
        Ok(())
    }
}
