//! The diffusion losses against an independent computation, and the samplers against a distribution whose ideal
//! denoiser is known.

use std::sync::Mutex;

use tfcl_core::{Result, Seed};
use tfcl_experts::diffusion::{Ddpm, Process, Velocity};
use tfcl_nn::{Backend, Value};

fn wave(count: usize, frequency: f32, height: f32) -> Vec<f32> {
    (0..count).map(|i| height * (frequency * i as f32).sin()).collect()
}

/// The numbers are those of `hybrid_loss.py`, beside this file, which uses `torch.distributions`.
#[test]
fn the_hybrid_terms_match_pytorch() -> Result<()> {
    let expected = [
        (Ddpm::linear(2), [[0.8277482, 0.6895672, 0.5990434, 0.65436], [2.0973292, 0.4808959, 0.0043626, 0.0096335]]),
        (Ddpm::cosine(2), [[0.8284155, 0.6907458, 0.671312, 0.653676], [1.5372651, 0.4538688, 0.003163, 471.0566012]]),
    ];
    let clipped: Vec<_> = wave(48, 0.9, 1.2).iter().map(|value| value.clamp(-1.0, 1.0)).collect();
    let (images, noise) =
        (Backend::Cpu.value(&[4, 2, 2, 3], &clipped)?, Backend::Cpu.value(&[4, 2, 2, 3], &wave(48, 1.7, 1.0))?);
    let offsets = Backend::Cpu.value(&[4, 2, 2, 6], &wave(96, 0.37, 0.8))?;
    let denoise = |x: &Value, _: &[f32]| Value::concat(&[x, x], 3)?.mix(&offsets, &[(0.2, 1.0)]);
    for (process, [simple, bound]) in expected {
        let terms = process.terms(&denoise, &images, &noise, &[0, 1, 400, 999])?;
        for (actual, expected) in
            [terms.simple.to_vec()?, terms.bound.to_vec()?].concat().into_iter().zip([simple, bound].concat())
        {
            assert!((f64::from(actual) - expected).abs() <= 1e-4 * expected + 1e-6, "{actual} for {expected}");
        }
    }
    Ok(())
}

#[test]
fn the_bound_trains_the_variance_alone() -> Result<()> {
    let [images, noise] = [0, 1].map(|seed| Backend::Cpu.noise(&[2, 2, 2, 3], Seed::new(seed)).unwrap());
    let output = Backend::Cpu.noise(&[2, 2, 2, 6], Seed::new(2))?.variable();
    let bound = Ddpm::linear(2).terms(&|_, _| Ok(output.clone()), &images, &noise, &[3, 50])?.bound;
    let gradient = bound.mean()?.backward()?.of(&output).unwrap().to_vec()?;
    assert!(gradient.iter().enumerate().all(|(i, &slope)| (slope != 0.0) == (i % 6 >= 3)), "{gradient:?}");
    Ok(())
}

const MEAN: f32 = 0.2;
const DEVIATION: f32 = 0.2;

/// E[noise | x] for normal data, given the weights of the image and of the noise in x.
fn ideal_noise(x: &Value, signal: f32, noise: f32) -> Result<Value> {
    let gain = noise / ((signal * DEVIATION).powi(2) + noise * noise);
    x.mix(&x.ones_like()?, &[(gain, -gain * signal * MEAN)])
}

fn assert_normal(what: &str, samples: &Value, tolerance: f32) -> Result<()> {
    let values = samples.to_vec()?;
    let mean = values.iter().sum::<f32>() / values.len() as f32;
    let deviation = (values.iter().map(|value| (value - mean).powi(2)).sum::<f32>() / values.len() as f32).sqrt();
    assert!(
        (mean - MEAN).abs() < 0.01 && (deviation / DEVIATION - 1.0).abs() < tolerance,
        "{what}: {mean}, {deviation}"
    );
    Ok(())
}

fn noise(index: usize) -> Result<Value> {
    Backend::Cpu.noise(&[100, 10, 10, 1], Seed::new(index as u64))
}

#[test]
fn the_fast_sampler_recovers_a_normal_distribution() -> Result<()> {
    let denoise = |x: &Value, levels: &[f32]| {
        let (sin, cos) = (levels[0] * std::f32::consts::FRAC_PI_2).sin_cos();
        ideal_noise(x, cos, sin)?.mix(x, &[(1.0 / cos, -sin / cos)])
    };
    for (steps, churn, tolerance) in [(16, 0.0, 0.08), (100, 0.0, 0.03), (100, 1.0, 0.03)] {
        for clips in [true, false] {
            let samples = Velocity { steps, churn, clips, noise_levels: [0.0, 1.0] }.sample(&denoise, &noise)?;
            assert_normal(&format!("{steps} steps, churn {churn}, clips {clips}"), &samples, tolerance)?;
        }
    }
    Ok(())
}

#[test]
fn ancestral_sampling_recovers_a_normal_distribution() -> Result<()> {
    let denoise = |x: &Value, levels: &[f32]| {
        let kept: f32 =
            (0..=(levels[0] * 1000.0).round() as usize).map(|t| 1.0 - (1e-4 + 0.0199 * t as f32 / 999.0)).product();
        Value::concat(&[&ideal_noise(x, kept.sqrt(), (1.0 - kept).sqrt())?, &x.zeros_like()?], 3)
    };
    assert_normal("1,000 steps", &Ddpm::linear(1000).sample(&denoise, &noise)?, 0.03)
}

/// Every image is black, and the denoiser's estimate is off by noise of mean zero.
#[test]
fn clipping_each_step_lifts_a_black_background() -> Result<()> {
    let mean_input = |clips| -> Result<f32> {
        let last = Mutex::new(0.0);
        let denoise = |x: &Value, levels: &[f32]| {
            let (sin, cos) = (levels[0] * std::f32::consts::FRAC_PI_2).sin_cos();
            *last.lock().unwrap() = x.mean()?.scalar()? / cos;
            let estimate = noise(levels[0].to_bits() as usize)?.mix(&x.ones_like()?, &[(0.1, -1.0)])?;
            x.mix(&estimate, &[(cos / sin, -1.0 / sin)])
        };
        let samples = Velocity { steps: 24, churn: 1.0, clips, noise_levels: [0.0, 1.0] }.sample(&denoise, &noise)?;
        assert!(samples.to_vec()?.iter().all(|value| value.abs() <= 1.0));
        Ok(last.into_inner().unwrap())
    };
    // The positive part of a normal has a mean of 0.4 deviations.
    assert!((mean_input(true)? + 0.96).abs() < 0.005 && (mean_input(false)? + 1.0).abs() < 0.005);
    Ok(())
}
