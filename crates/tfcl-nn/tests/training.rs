//! The optimiser, the weight average and the running statistics.

use tfcl_core::{Result, Seed};
use tfcl_nn::candle::Device;
use tfcl_nn::{Activation, Backend, Builder, Conv, Init, Mode, Norm, Optimiser, Role, Trainer, formula};

/// Three steps down Σ w⁴ from (1, -2).
fn descend(backend: &Backend, settings: Optimiser) -> Result<(Vec<Vec<f32>>, Vec<f32>)> {
    let mut builder = Builder::new(backend, Seed::new(0));
    let w = builder.param("w", &[2], Init::Repeat(&[1.0, -2.0]), Role::Plain)?;
    let (mut trainer, mut path) = (Trainer::new(builder.finish(), settings)?, Vec::new());
    for _ in 0..3 {
        let bound = trainer.weights().bind(Mode::Learn);
        let loss = formula([&bound[w]], |[w]| w.sqr()?.sqr()?.sum_all())?;
        trainer.descend(bound, loss, 1.0)?;
        path.push(trainer.weights().bind(Mode::Infer)[w].to_vec()?);
    }
    Ok((path, trainer.averaged().bind(Mode::Infer)[w].to_vec()?))
}

#[test]
fn adam_matches_pytorch() -> Result<()> {
    for backend in [Backend::Cpu, Backend::Portable(Device::Cpu)] {
        // From `torch.optim.Adam([w], 0.1)`.
        for (actual, expected) in descend(&backend, Optimiser::adam(0.1))?.0[2].iter().zip([0.707513, -1.702579]) {
            assert!((actual - expected).abs() < 2e-6, "{actual} for {expected}");
        }
    }
    Ok(())
}

#[test]
fn averaging_over_all_updates_is_their_mean() -> Result<()> {
    let (path, average) = descend(&Backend::Cpu, Optimiser { averaging: 1.0, ..Optimiser::adam(0.1) })?;
    assert!((average[1] - path.iter().map(|w| w[1]).sum::<f32>() / 3.0).abs() < 1e-6);
    Ok(())
}

#[test]
fn batch_norm_learns_the_statistics_that_inference_uses() -> Result<()> {
    let mut builder = Builder::new(&Backend::Cpu, Seed::new(0));
    let norm = Norm::batch(&mut builder, "norm", 1, Activation::Identity)?;
    let mut trainer = Trainer::new(builder.finish(), Optimiser::adam(1e-9))?;
    for _ in 0..150 {
        let bound = trainer.weights().bind(Mode::Learn);
        let loss = norm.forward(&bound, &Backend::Cpu.value(&[2, 1], &[3.0, 7.0])?, None)?.mean()?;
        trainer.descend(bound, loss, 1.0)?;
    }
    let y = norm.forward(&trainer.averaged().bind(Mode::Infer), &Backend::Cpu.value(&[1, 1], &[11.0])?, None)?;
    assert!((y.scalar()? - 3.0).abs() < 1e-4);
    Ok(())
}

#[test]
fn an_array_that_no_gradient_reaches_is_named() -> Result<()> {
    let mut builder = Builder::new(&Backend::Cpu, Seed::new(0));
    let [used, _] = ["used", "idle"].map(|name| builder.param(name, &[1], Init::Uniform(1.0), Role::Plain).unwrap());
    let mut trainer = Trainer::new(builder.finish(), Optimiser::adam(0.1))?;
    let bound = trainer.weights().bind(Mode::Learn);
    let loss = bound[used].mean()?;
    assert_eq!(trainer.descend(bound, loss, 1.0).unwrap_err().to_string(), "the loss does not depend on `idle`");
    Ok(())
}

#[test]
fn any_number_of_threads_gives_the_same_bits() {
    let train = || -> Result<_> {
        let mut builder = Builder::new(&Backend::Cpu, Seed::new(0));
        let convs = [Conv::same(&mut builder, "a", [3, 32], 3)?, Conv::same(&mut builder, "b", [32, 32], 3)?];
        let rest = [Conv::down(&mut builder, "c", [32, 48], 4)?, Conv::up(&mut builder, "d", [48, 3], 3)?];
        let norm = Norm::batch(&mut builder, "norm", 3, Activation::Silu)?;
        let mut trainer = Trainer::new(builder.finish(), Optimiser { muon_rate: 0.01, ..Optimiser::adam(0.01) })?;
        for step in 0..3 {
            let (x, bound) =
                (Backend::Cpu.noise(&[21, 30, 26, 3], Seed::new(step))?, trainer.weights().bind(Mode::Learn));
            let y = convs.iter().chain(&rest).try_fold(x.clone(), |h, conv| conv.forward(&bound, &h))?;
            let loss = norm.forward(&bound, &y, None)?.squared_distances(&x)?.mean()?;
            trainer.descend(bound, loss, 1.0)?;
        }
        trainer.save()
    };
    let [one, two, five] = [1, 2, 5]
        .map(|threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(train).unwrap());
    assert!(one == two && one == five);
}
