//! The terms of a VAE's losses. A posterior is one row per image: the means, then the log variances.

use tfcl_nn::candle::{Result, Tensor};

fn split(posterior: &Tensor) -> Result<(Tensor, Tensor)> {
    let latents = posterior.dim(1)? / 2;
    // A bound on the variance keeps one wild step from overflowing. Trained encoders stay far inside it.
    Ok((posterior.narrow(1, 0, latents)?, posterior.narrow(1, latents, latents)?.clamp(-30.0, 20.0)?))
}

/// The reparameterisation: z = μ + σ ⊙ τ.
pub fn draw(posterior: &Tensor, noise: &Tensor) -> Result<Tensor> {
    let (mean, log_variance) = split(posterior)?;
    mean + ((log_variance * 0.5)?.exp()? * noise)?
}

/// Each posterior's KL divergence from the standard normal prior.
pub fn divergences(posterior: &Tensor) -> Result<Tensor> {
    let (mean, log_variance) = split(posterior)?;
    ((mean.sqr()? + log_variance.exp()?)? - log_variance)?.affine(0.5, -0.5)?.sum(1)
}

/// The unbiased squared maximum mean discrepancy between two sets of as many rows, under an inverse multiquadratic
/// kernel whose scale is the expected squared distance between two draws of the prior.
pub fn discrepancy(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let (count, latents) = a.dims2()?;
    let (count, scale) = (count as f64, 2.0 * latents as f64);
    let total = |x: &Tensor, y: &Tensor| {
        let squares = x.sqr()?.sum_keepdim(1)?.broadcast_add(&y.sqr()?.sum_keepdim(1)?.t()?)?;
        ((squares - (x.matmul(&y.t()?)? * 2.0)?)? + scale)?.recip()?.sum_all()? * scale
    };
    let within = (((total(a, a)? + total(b, b)?)? - 2.0 * count)? / (count * (count - 1.0)))?;
    within - (total(a, b)? * (2.0 / (count * count)))?
}

#[cfg(test)]
mod tests {
    use tfcl_nn::candle::Device;

    use super::*;

    #[test]
    fn the_terms_match_values_worked_out_on_paper() -> Result<()> {
        let rows = |rows: [[f64; 2]; 2]| Tensor::new(&rows, &Device::Cpu);
        // N(0, 1), and N(1, 4), whose divergence is (1 + 4 - 1 - ln 4) / 2.
        let posterior = rows([[0.0, 0.0], [1.0, 4.0_f64.ln()]])?;
        let kl = divergences(&posterior)?.to_vec1::<f64>()?;
        assert!(kl[0] == 0.0 && (kl[1] - (2.0 - 2.0_f64.ln())).abs() < 1e-12, "{kl:?}");
        let z = draw(&posterior, &Tensor::new(&[[0.5], [0.5]], &Device::Cpu)?)?.flatten_all()?.to_vec1::<f64>()?;
        assert!(z[0] == 0.5 && (z[1] - 2.0).abs() < 1e-12, "{z:?}");
        // The kernel is 4 / (4 + d²): 1/2 along a side of this square, and 1/3 across it.
        let mmd =
            discrepancy(&rows([[0.0, 0.0], [2.0, 0.0]])?, &rows([[0.0, 2.0], [2.0, 2.0]])?)?.to_scalar::<f64>()?;
        assert!((mmd - (0.5 + 0.5 - (0.5 + 1.0 / 3.0))).abs() < 1e-12, "{mmd}");
        Ok(())
    }
}
