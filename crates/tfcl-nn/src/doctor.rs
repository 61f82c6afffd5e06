//! Checking a device against the CPU, so that a wrong kernel can never train silently.

mod cases;

pub use cases::{Case, cases};
use serde::Serialize;
use tfcl_core::{Error, Result, Seed};

use crate::{Backend, Builder, Conv, Mode, Optimiser, Trainer, Value, exactly};

/// How far a result may be from the CPU's, as a share of that one's largest value: in full precision, and with TF32.
const EXACT: f64 = 1e-3;
const TF32: f64 = 1e-2;
/// Outputs nearer to 0 than this share of their mean size pass no gradient back. Rounding may have put them on the
/// other side of a ReLU.
const KINK: f32 = 0.05;

/// How one operation fared, forward and backward.
#[derive(Clone, Debug, Serialize)]
pub struct Check {
    /// The operation.
    pub name: String,
    /// Whether its error is within the tolerance.
    pub ok: bool,
    /// Its largest error, unless it failed to run.
    pub error: Option<f64>,
    /// The most that is allowed.
    pub tolerance: f64,
    /// Why it failed to run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
}

impl Check {
    fn new(name: &str, tolerance: f64, error: Result<f64>) -> Self {
        let failure = error.as_ref().err().map(Error::to_string);
        let error = error.ok();
        Self { name: name.to_owned(), ok: error.is_some_and(|error| error <= tolerance), error, tolerance, failure }
    }
}

impl std::fmt::Display for Check {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.error, &self.failure) {
            (Some(error), _) => write!(f, "{}: off by {error:.1e}, and {:.0e} is allowed", self.name, self.tolerance),
            (_, failure) => write!(f, "{}: {}", self.name, failure.as_deref().unwrap_or_default()),
        }
    }
}

/// Runs every operation, the optimisers and the noise on `backend`, against the CPU kernels. Those are checked against
/// the portable definitions. CUDA is checked with TF32 and without.
pub fn examine(backend: &Backend) -> Vec<Check> {
    let mut checks = exactly(|| round(backend, "", EXACT));
    checks.extend((backend.name() == "cuda").then(|| round(backend, ", with TF32", TF32)).into_iter().flatten());
    checks
}

/// The short form, for when training starts: refuses a GPU that fails a check in the precision that it trains in.
pub fn vouch(backend: &Backend) -> Result<()> {
    let tolerance = if backend.name() == "cuda" { TF32 } else { EXACT };
    match backend.is_gpu().then(|| round(backend, "", tolerance)).into_iter().flatten().find(|check| !check.ok) {
        Some(check) => {
            Err(Error::setting("device", format!("{} computes wrongly ({check}): use the CPU", backend.name())))
        }
        None => Ok(()),
    }
}

fn round(backend: &Backend, suffix: &str, tolerance: f64) -> Vec<Check> {
    let reference = if let Backend::Cpu = backend { Backend::Portable(candle_core::Device::Cpu) } else { Backend::Cpu };
    let check = |name: &str, error| Check::new(&format!("{name}{suffix}"), tolerance, error);
    let mut checks: Vec<_> = cases().iter().map(|case| check(&case.name, compare(case, backend, &reference))).collect();
    checks.push(check("optimisers", train(backend).and_then(|actual| Ok(difference(&actual, &train(&reference)?)))));
    checks.push(Check::new(&format!("noise{suffix}"), 0.1, noise_error(backend)));
    checks
}

/// NaN is infinitely far from everything.
fn difference(actual: &[f32], expected: &[f32]) -> f64 {
    let gaps = actual.iter().zip(expected).map(|(a, b)| if (a - b).is_nan() { f32::INFINITY } else { (a - b).abs() });
    let gap = gaps.fold(if actual.len() == expected.len() { 0.0 } else { f32::INFINITY }, f32::max);
    f64::from(gap / expected.iter().fold(f32::MIN_POSITIVE, |largest, value| largest.max(value.abs())))
}

fn compare(case: &Case, backend: &Backend, reference: &Backend) -> Result<f64> {
    let normals = |index: usize, count: usize| Seed::new(index as u64).derive(&case.name).normals(count);
    let forward = |backend: &Backend| -> Result<_> {
        let input = |(index, dims): (usize, &Vec<usize>)| {
            Ok(backend.value(dims, &normals(index, dims.iter().product()))?.variable())
        };
        let inputs = case.shapes.iter().enumerate().map(input).collect::<Result<Vec<_>>>()?;
        Ok(((case.run)(&inputs)?, inputs))
    };
    let (actual, expected) = (forward(backend)?, forward(reference)?);
    let outputs = expected.0.to_vec()?;
    let near = KINK * outputs.iter().map(|output| output.abs()).sum::<f32>() / outputs.len() as f32;
    let probe = normals(case.shapes.len(), outputs.len()).into_iter().zip(&outputs);
    let probe: Vec<_> = probe.map(|(normal, output)| if output.abs() < near { 0.0 } else { normal }).collect();
    let results = |(output, inputs): (Value, Vec<Value>)| -> Result<Vec<_>> {
        let gradients = output.clone().backward_from(output.backend().value(output.dims(), &probe)?)?;
        let of = |input| gradients.of(input).ok_or_else(|| Error::input("a gradient is missing"))?.to_vec();
        inputs.iter().map(of).chain([output.to_vec()]).collect()
    };
    Ok(results(actual)?
        .iter()
        .zip(results(expected)?)
        .map(|(actual, expected)| difference(actual, &expected))
        .fold(0.0, f64::max))
}

/// How three updates by Muon and Adam move a layer's averaged weights. Adam would turn the rounding of a gradient
/// near 0 into a whole step, so the gradients are given.
fn train(backend: &Backend) -> Result<Vec<f32>> {
    let mut builder = Builder::new(backend, Seed::new(0));
    Conv::zeroed(&mut builder, "layer", [16, 24], 3)?;
    let mut trainer =
        Trainer::new(builder.finish(), Optimiser { muon_rate: 0.01, averaging: 0.5, ..Optimiser::adam(0.01) })?;
    for step in 0..3 {
        let weights = trainer.weights().bind(Mode::Learn);
        let flat = weights.values().iter().map(|array| array.reshape(&[array.size()])).collect::<Result<Vec<_>>>()?;
        let all = Value::concat(&[&flat[0], &flat[1]], 0)?;
        let gradient = backend.value(all.dims(), &Seed::new(step).normals(all.size()))?;
        trainer.step(weights, &all.backward_from(gradient)?, 1.0)?;
    }
    Ok(trainer.averaged().values.iter().map(Value::to_vec).collect::<Result<Vec<_>>>()?.concat())
}

/// How far its moments and correlations are from those of independent standard normals, which chance puts near 0.02.
fn noise_error(backend: &Backend) -> Result<f64> {
    let draw = |seed| backend.noise(&[1 << 16], Seed::new(seed))?.to_vec();
    let (x, again, other) = (draw(0)?, draw(0)?, draw(1)?);
    let mean = |term: &dyn Fn(usize) -> f32| (1..x.len()).map(|i| f64::from(term(i))).sum::<f64>() / x.len() as f64;
    let errors = [
        mean(&|i| x[i]),
        mean(&|i| x[i].powi(2) - 1.0),
        mean(&|i| x[i].powi(4) / 3.0 - 1.0),
        mean(&|i| x[i] * x[i - 1]),
        mean(&|i| x[i] * other[i]),
        difference(&again, &x),
    ];
    Ok(errors.iter().map(|error| error.abs()).sum())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In this crate's own tests, that backend runs the GPU kernels, compiled for the CPU.
    #[cfg(unix)]
    #[test]
    fn the_gpu_kernels_match_the_cpu_kernels() {
        let failed: Vec<_> =
            examine(&Backend::Portable(candle_core::Device::Cpu)).into_iter().filter(|check| !check.ok).collect();
        assert!(failed.is_empty(), "{failed:#?}");
    }

    #[test]
    fn a_wrong_gradient_is_found() -> Result<()> {
        // The right output, of which only one backend passes all of the gradient back.
        let run = |v: &[Value]| match v[0].backend() {
            Backend::Cpu => v[0].mix(&v[0].detach(), &[(0.98, 0.02)]),
            Backend::Portable(_) => Ok(v[0].clone()),
        };
        let case = Case { name: "wrong".to_owned(), shapes: vec![vec![50]], run: Box::new(run) };
        let error = compare(&case, &Backend::Cpu, &Backend::Portable(candle_core::Device::Cpu))?;
        assert!((error - 0.02).abs() < 1e-4 && !Check::new("wrong", TF32, Ok(error)).ok);
        assert!(!Check::new("not a number", TF32, Ok(difference(&[f32::NAN], &[1.0]))).ok);
        Ok(())
    }
}
