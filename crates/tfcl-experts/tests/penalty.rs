//! The gradient penalty against finite differences, for every number of the critic.

use tfcl_core::{Result, Seed, Shape, State};
use tfcl_experts::gradient_penalty;
use tfcl_experts::nets::{Encoder, EncoderSettings};
use tfcl_nn::candle::{DType, Device, Tensor};
use tfcl_nn::{Backend, Builder, Mode, Value, Weights};

const SHAPE: Shape = Shape { height: 8, width: 4, channels: 2 };

fn critic(kernel: usize, hidden: usize) -> Result<(Encoder, Weights, Value)> {
    let mut builder = Builder::new(&Backend::Cpu, Seed::new(1));
    let critic = Encoder::new(&mut builder, &EncoderSettings { widths: vec![3, 4], kernel, hidden }, SHAPE, 1)?;
    Ok((critic, builder.finish(), Backend::Cpu.noise(&[3, 8, 4, 2], Seed::new(2))?))
}

fn exact(value: &Value) -> Result<Value> {
    Ok(Value::portable(&value.tensor()?.to_dtype(DType::F64)?))
}

fn numbers(value: &Value) -> Result<Vec<f64>> {
    Ok(value.tensor()?.flatten_all()?.to_vec1()?)
}

#[test]
fn its_gradient_matches_finite_differences_for_every_parameter() -> Result<()> {
    for (kernel, hidden) in [(3, 5), (4, 0)] {
        let (critic, weights, images) = critic(kernel, hidden)?;
        let bound = weights.bind(Mode::Learn);
        let gradients = gradient_penalty(&critic, &bound, &images)?.backward()?;

        // The definition, in f64: the slope comes from an ordinary backward pass, and is not differentiated again.
        let penalty = |array: usize, index: usize, step: f64| -> Result<f64> {
            let moved = weights.map(|i, value| {
                let mut values = numbers(&exact(value)?)?;
                values[if i == array { index } else { 0 }] += if i == array { step } else { 0.0 };
                Ok(Value::portable(&Tensor::from_vec(values, value.dims(), &Device::Cpu)?))
            })?;
            let x = exact(&images)?.variable();
            let scores = critic.forward(&moved.bind(Mode::Infer), &x)?;
            let slopes = numbers(scores.clone().backward_from(scores.ones_like()?)?.of(&x).unwrap())?;
            let lengths = slopes.chunks(SHAPE.values()).map(|slope| slope.iter().map(|s| s * s).sum::<f64>().sqrt());
            Ok(lengths.map(|length| (length - 1.0).powi(2)).sum::<f64>() / 3.0)
        };
        for (array, value) in bound.values().iter().enumerate() {
            // A bias moves no slope of a piecewise linear function.
            let analytic = gradients.of(value).map_or_else(|| Ok(vec![0.0; value.size()]), Value::to_vec)?;
            assert_eq!(analytic.iter().any(|&slope| slope != 0.0), value.dims().len() > 1);
            for (index, &slope) in analytic.iter().enumerate() {
                let difference = (penalty(array, index, 1e-6)? - penalty(array, index, -1e-6)?) / 2e-6;
                assert!(
                    (f64::from(slope) - difference).abs() < 1e-6,
                    "array {array}, number {index}: {slope} for {difference}"
                );
            }
        }
    }
    Ok(())
}

#[test]
fn a_constant_critic_gives_finite_gradients() -> Result<()> {
    let (critic, weights, images) = critic(3, 5)?;
    let bound = weights.map(|_, value| value.zeros_like())?.bind(Mode::Learn);
    let penalty = gradient_penalty(&critic, &bound, &images)?;
    assert!((penalty.scalar()? - 1.0).abs() < 1e-5);
    let gradients = penalty.backward()?;
    let reached: Vec<_> = bound.values().iter().filter_map(|value| gradients.of(value)).collect();
    assert_eq!(reached.len(), 4);
    assert!(reached.iter().flat_map(|gradient| gradient.to_vec().unwrap()).all(f32::is_finite));
    Ok(())
}

#[test]
fn a_linear_critic_of_unit_norm_has_no_penalty() -> Result<()> {
    let (critic, weights, images) = critic(3, 0)?;
    // Each layer passes its centre tap's first channel on, well above zero, and the head weighs two such pixels.
    let one_at = |len: usize, index: usize| (0..len).map(|i| f32::from(i == index)).collect::<Vec<_>>();
    let state = State::new()
        .with_f32("conv0.weight", &[3, 3, 2, 3], &one_at(54, 4 * 6))
        .with_f32("conv0.bias", &[3], &[100.0; 3])
        .with_f32("conv1.weight", &[3, 3, 3, 4], &one_at(108, 4 * 12))
        .with_f32("conv1.bias", &[4], &[0.0; 4])
        .with_f32("head.weight", &[8, 1], &[0.6, 0.0, 0.0, 0.0, 0.8, 0.0, 0.0, 0.0])
        .with_f32("head.bias", &[1], &[0.0]);
    assert!(gradient_penalty(&critic, &weights.loaded(&state)?.bind(Mode::Learn), &images)?.scalar()? < 1e-10);
    Ok(())
}
