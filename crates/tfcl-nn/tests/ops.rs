//! Each operation three ways: the CPU kernel, the portable definition in `f64`, and finite differences of that.

use tfcl_core::{Result, Seed};
use tfcl_nn::candle::{DType, Tensor};
use tfcl_nn::{Activation, Backend, ConvSpec, Fused, NormArgs, Statistics, TOLERANCE, Value, doctor};

fn exact(value: &Value) -> Result<Tensor> {
    Ok(value.tensor()?.to_dtype(DType::F64)?)
}

fn assert_close(what: &str, actual: &Value, expected: &Value) -> Result<()> {
    assert_eq!(actual.dims(), expected.dims(), "{what}");
    let largest = |x: Tensor| x.abs()?.max_all()?.to_scalar::<f64>();
    let (error, scale) = (largest((exact(actual)? - exact(expected)?)?)?, largest(exact(expected)?)?);
    assert!(scale > 0.0 && error <= TOLERANCE * scale, "{what}: off by {error} at scale {scale}");
    Ok(())
}

fn check(what: &str, shapes: &[Vec<usize>], op: impl Fn(&[Value]) -> Result<Value>) -> Result<()> {
    let noise = |dims: &[usize], index: usize| Backend::Cpu.noise(dims, Seed::new(index as u64).derive(what));
    let fast: Vec<_> =
        shapes.iter().enumerate().map(|(i, dims)| Ok(noise(dims, i)?.variable())).collect::<Result<_>>()?;
    let slow: Vec<_> = fast.iter().map(|x| Ok(Value::portable(&exact(x)?).variable())).collect::<Result<_>>()?;
    let (fast_output, slow_output) = (op(&fast)?, op(&slow)?);
    assert_close(what, &fast_output, &slow_output)?;

    let probe = noise(fast_output.dims(), 100)?;
    let fast_gradients = fast_output.backward_from(probe.clone())?;
    let slow_gradients = slow_output.backward_from(Value::portable(&exact(&probe)?))?;
    for i in 0..shapes.len() {
        let (fast_gradient, slow_gradient) =
            (fast_gradients.of(&fast[i]).unwrap(), slow_gradients.of(&slow[i]).unwrap());
        assert_close(&format!("{what}, gradient {i}"), fast_gradient, slow_gradient)?;

        let direction = exact(&noise(&shapes[i], 200)?)?;
        let at = |step: f64| -> Result<f64> {
            let mut moved: Vec<_> = slow.iter().map(Value::detach).collect();
            moved[i] = Value::portable(&(exact(&slow[i])? + (&direction * step)?)?);
            Ok((exact(&op(&moved)?)? * exact(&probe)?)?.sum_all()?.to_scalar()?)
        };
        let difference = (at(1e-7)? - at(-1e-7)?) / 2e-7;
        let terms = (exact(fast_gradient)? * &direction)?;
        let (slope, scale) = (terms.sum_all()?.to_scalar::<f64>()?, terms.sqr()?.sum_all()?.to_scalar::<f64>()?.sqrt());
        assert!((slope - difference).abs() <= TOLERANCE * scale, "{what}, input {i}: {slope} for {difference}");
    }
    Ok(())
}

#[test]
fn every_operation_and_its_gradients_are_right() -> Result<()> {
    doctor::cases().iter().try_for_each(|case| check(&case.name, &case.shapes, &case.run))
}

#[test]
fn the_portable_convolution_is_candles_own() -> Result<()> {
    let [x, filter] = [[2, 7, 9, 3], [3, 3, 3, 5]].map(|dims| Backend::Cpu.noise(&dims, Seed::new(0)).unwrap());
    let (x, filter) = (x.tensor()?, filter.tensor()?);
    let ours = Value::portable(&x).conv(&Value::portable(&filter), ConvSpec::new(2, 1), Fused::default())?;
    let theirs =
        x.permute((0, 3, 1, 2))?.contiguous()?.conv2d(&filter.permute((3, 2, 0, 1))?.contiguous()?, 1, 2, 1, 1)?;
    assert_close("conv2d", &ours, &Value::portable(&theirs.permute((0, 2, 3, 1))?))
}

#[test]
fn a_large_mean_does_not_swamp_the_variance() -> Result<()> {
    let numbers: Vec<_> = (0..4096).map(|i| 3000.0 + (i / 4 % 2) as f32).collect();
    let (x, ones) = (Backend::Cpu.value(&[1, 32, 32, 4], &numbers)?, Backend::Cpu.full(&[4], 1.0)?);
    let (statistics, activation) = (Statistics::Groups(1), Activation::Identity);
    let (_, moments) = x.norm(NormArgs { statistics, gain: &ones, bias: &ones, modulation: None, activation })?;
    assert_eq!(moments.to_vec()?, [3000.5, 0.25]);
    Ok(())
}

#[test]
fn activations_saturate_and_keep_nan() -> Result<()> {
    let x = Backend::Cpu.value(&[3], &[-1e4, 1e4, f32::NAN])?;
    for (activation, ends) in
        [(Activation::Silu, [0.0, 1e4]), (Activation::Tanh, [-1.0, 1.0]), (Activation::Leaky(0.0), [0.0, 1e4])]
    {
        let y = x.activate(activation)?.to_vec()?;
        assert!((y[0] - ends[0]).abs() < 1e-6 && y[1] == ends[1] && y[2].is_nan(), "{activation:?} gave {y:?}");
    }
    Ok(())
}

#[test]
fn patches_fold_row_by_row() -> Result<()> {
    let image = Backend::Cpu.value(&[1, 2, 4, 1], &[0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0])?;
    assert_eq!(image.fold_patches(2)?.to_vec()?, [0.0, 1.0, 4.0, 5.0, 2.0, 3.0, 6.0, 7.0]);
    assert_eq!(image.fold_patches(2)?.unfold_patches(2)?.to_vec()?, image.to_vec()?);
    Ok(())
}

#[test]
fn wrong_shapes_are_named() -> Result<()> {
    let [x, filter] = [[1, 4, 4, 3], [3, 3, 2, 8]].map(|dims| Backend::Cpu.full(&dims, 1.0).unwrap());
    let error = x.conv(&filter, ConvSpec::new(1, 1), Fused::default()).unwrap_err().to_string();
    assert!(error.contains("[3, 3, 2, 8]") && error.contains("[1, 4, 4, 3]"), "{error}");
    assert!(x.add(&Value::portable(&x.tensor()?)).unwrap_err().to_string().contains("one backend"));
    Ok(())
}
