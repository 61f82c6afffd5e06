//! What every expert must do, on tiny networks.

use tfcl_core::{Expert, Images, Pool, Result, Seed, Shape, Step, Student};
use tfcl_experts::diffusion::{Network, ProcessKind};
use tfcl_experts::nets::{DecoderSettings, EncoderSettings};
use tfcl_experts::{Diffusion, DiffusionSettings, Gan, GanSettings, Objective, Vae, VaeSettings};
use tfcl_nn::Backend;
use tfcl_nn::candle::Device;

/// Not square, and no multiple of what the networks halve.
const SHAPE: Shape = Shape { height: 10, width: 12, channels: 3 };

/// Red above blue, of varied brightness.
fn flags() -> Images {
    let value = |i: usize| if i % 3 == 2 * usize::from(i % 360 >= 180) { 200 + (i / 360) as u8 } else { 30 };
    Images::new(SHAPE, (0..40 * 360).map(value).collect()).unwrap()
}

fn vae(objective: Objective) -> VaeSettings {
    let encoder = EncoderSettings { widths: vec![8, 16], kernel: 4, hidden: 0 };
    let decoder = DecoderSettings { widths: vec![16, 16], ..DecoderSettings::default() };
    VaeSettings { batch: 8, latents: 4, objective, mmd_weight: 10.0, encoder, decoder, ..VaeSettings::default() }
}

fn gan() -> GanSettings {
    let VaeSettings { encoder: critic, decoder: generator, .. } = vae(Objective::Elbo);
    GanSettings { batch: 8, critic, generator, ..GanSettings::default() }
}

fn experts(backend: &Backend, seed: u64) -> Vec<(&'static str, Box<dyn Expert>)> {
    let seed = Seed::new(seed);
    let gan = |settings: GanSettings| Box::new(Gan::new(&settings, SHAPE, backend, seed).unwrap());
    let vae = |objective| Box::new(Vae::new(&vae(objective), SHAPE, backend, seed).unwrap());
    let diffusion = |network, process, width| {
        let settings = DiffusionSettings { batch: 8, network, process, width, ..DiffusionSettings::default() };
        Box::new(Diffusion::new(&settings, SHAPE, backend, seed).unwrap())
    };
    let with_batch_norm = DecoderSettings { widths: vec![16, 8], ..DecoderSettings::paper() };
    vec![
        ("gan", gan(self::gan())),
        ("gan with batch norm", gan(GanSettings { generator: with_batch_norm, ..self::gan() })),
        ("vae", vae(Objective::Elbo)),
        ("wae", vae(Objective::Wasserstein)),
        ("compact", diffusion(Network::Compact, ProcessKind::Velocity, 16)),
        ("improved", diffusion(Network::Improved, ProcessKind::Velocity, 8)),
        ("ddpm", diffusion(Network::Compact, ProcessKind::DdpmCosine, 32)),
    ]
}

fn error(a: &Images, b: &Images) -> f64 {
    a.bytes().iter().zip(b.bytes()).map(|(&a, &b)| f64::from(a.abs_diff(b))).sum::<f64>() / a.bytes().len() as f64
}

#[test]
fn each_learns_a_simple_picture() -> Result<()> {
    let images = flags();
    for (name, mut expert) in experts(&Backend::Cpu, 0) {
        expert.train(&Pool::of(&images), &Step::cooling(500, Seed::new(1)))?;
        let samples = expert.sample(images.len(), Seed::new(2))?;
        // Plain grey is 96 off.
        assert!(
            samples.shape() == SHAPE && error(&samples, &images) < 40.0,
            "{name} is {} off",
            error(&samples, &images)
        );
    }
    Ok(())
}

#[test]
fn each_goes_on_with_the_same_bits_after_a_save_and_after_a_freeze() -> Result<()> {
    let (images, steps) = (flags(), Step::steady(4, Seed::new(1)));
    for ((name, mut first), (_, mut second)) in experts(&Backend::Cpu, 0).into_iter().zip(experts(&Backend::Cpu, 1)) {
        first.train(&Pool::of(&images), &steps[..2])?;
        second.load(&first.save()?)?;
        assert_eq!(
            first.train(&Pool::of(&images), &steps[2..])?,
            second.train(&Pool::of(&images), &steps[2..])?,
            "{name}"
        );
        assert_eq!(first.save()?, second.save()?, "{name}");
        let before = first.sample(3, Seed::new(2))?;
        first.freeze()?;
        second.load(&first.save()?)?;
        assert!(second.sample(3, Seed::new(2))? == before, "{name}");
    }
    Ok(())
}

#[test]
fn the_portable_backend_trains_as_the_kernels_do() -> Result<()> {
    let (images, steps) = (flags(), Step::steady(3, Seed::new(1)));
    for ((name, mut fast), (_, mut portable)) in
        experts(&Backend::Cpu, 0).into_iter().zip(experts(&Backend::Portable(Device::Cpu), 0))
    {
        let [fast, portable] =
            [&mut fast, &mut portable].map(|expert| expert.train(&Pool::of(&images), &steps).unwrap());
        for (loss, value) in &fast {
            assert!((value - portable[loss]).abs() < 0.01 * value.abs().max(1.0), "{name}: {fast:?} and {portable:?}");
        }
    }
    Ok(())
}

#[test]
fn a_grey_stream_gives_grey_samples() -> Result<()> {
    let images = Images::new(SHAPE, flags().bytes().chunks(3).flat_map(|pixel| [pixel[0]; 3]).collect())?;
    for (name, mut expert) in experts(&Backend::Cpu, 0) {
        expert.train(&Pool::of(&images), &Step::steady(2, Seed::new(1)))?;
        assert!(expert.sample(2, Seed::new(2))?.bytes().chunks(3).all(|pixel| pixel == [pixel[0]; 3]), "{name}");
    }
    Ok(())
}

#[test]
fn a_shared_encoder_leaves_a_frozen_expert_for_the_next() -> Result<()> {
    let settings = VaeSettings { shared_encoder: true, warm_start: false, ..vae(Objective::Elbo) };
    let [mut old, mut new] = [0, 1].map(|seed| Vae::new(&settings, SHAPE, &Backend::Cpu, Seed::new(seed)).unwrap());
    old.train(&Pool::of(&flags()), &Step::steady(2, Seed::new(1)))?;
    new.take_over(&old.save()?)?;
    assert_eq!(new.save()?.child("encoder"), old.save()?.child("encoder"));
    assert_ne!(new.save()?.child("decoder.weights"), old.save()?.child("decoder.weights"));
    old.freeze()?;
    assert!(old.save()?.child("encoder").is_empty() && old.parameters() < new.parameters());
    Ok(())
}

#[test]
fn disentangling_holds_the_divergence_at_its_capacity() -> Result<()> {
    let settings = VaeSettings { capacity: [0.5, 6.0], capacity_updates: 100, ..vae(Objective::Disentangle) };
    let (mut student, images) = (Vae::new(&settings, SHAPE, &Backend::Cpu, Seed::new(0))?, flags());
    student.train(&Pool::of(&images), &Step::cooling(500, Seed::new(1)))?;
    let copies = student.reconstruct(&images)?;
    assert!(error(&copies, &images) < 15.0);
    // 4 |KL - 6|, where a collapsed posterior would give 24.
    assert!(student.train(&Pool::of(&images), &Step::steady(1, Seed::new(2)))?["regulariser"] < 3.0);
    let blank = Images::new(SHAPE, vec![0; 360])?;
    assert!(student.elbo(&images)?[0] > student.elbo(&blank)?[0]);
    Ok(())
}

#[test]
fn the_networks_have_the_parameters_of_their_pytorch_twins() -> Result<()> {
    let (shape, backend, seed) = (Shape::rgb(32), &Backend::Cpu, Seed::new(0));
    assert_eq!(Gan::new(&GanSettings::paper(), shape, backend, seed)?.parameters(), 9_313_156);
    assert_eq!(Vae::new(&VaeSettings::paper(), shape, backend, seed)?.parameters(), 9_722_131);
    assert_eq!(
        Diffusion::new(&DiffusionSettings { width: 64, ..DiffusionSettings::paper() }, shape, backend, seed)?
            .parameters(),
        9_926_790
    );
    assert_eq!(
        Diffusion::new(
            &DiffusionSettings { width: 48, guidance: 0.0, ..DiffusionSettings::default() },
            shape,
            backend,
            seed
        )?
        .parameters(),
        872_268
    );
    Ok(())
}

#[test]
fn local_latents_need_not_divide_among_the_cells() -> Result<()> {
    // The grid has 3 x 3 cells.
    let settings = VaeSettings { latents: 76, local_latents: true, kl_weight: 0.02, ..vae(Objective::Elbo) };
    let (mut student, images) = (Vae::new(&settings, SHAPE, &Backend::Cpu, Seed::new(0))?, flags());
    student.train(&Pool::of(&images), &Step::cooling(300, Seed::new(1)))?;
    assert_eq!(student.save()?.f32("decoder.weights.stem.weight")?.0, [3, 3, 9, 16]);
    assert_eq!(student.encode(&images)?.dim(), (40, 76));
    assert!(error(&student.reconstruct(&images)?, &images) < 15.0);
    Ok(())
}

#[test]
fn headroom_lets_a_decoder_reach_black() -> Result<()> {
    let images =
        Images::new(SHAPE, flags().bytes().iter().map(|&value| if value == 30 { 0 } else { value }).collect())?;
    let black_share = |headroom| -> Result<f64> {
        let mut settings = vae(Objective::Elbo);
        settings.decoder.headroom = headroom;
        let mut student = Vae::new(&settings, SHAPE, &Backend::Cpu, Seed::new(0))?;
        student.train(&Pool::of(&images), &Step::cooling(300, Seed::new(1)))?;
        let black = |images: &Images| images.bytes().iter().filter(|&&value| value == 0).count() as f64;
        Ok(black(&student.reconstruct(&images)?) / black(&images))
    };
    let (with, without) = (black_share(0.15)?, black_share(0.0)?);
    assert!(with > 0.8 && without < 0.4, "{with} and {without}");
    Ok(())
}

#[test]
fn coarse_guidance_scales_the_guidance_of_the_noisy_levels_alone() -> Result<()> {
    let settings = DiffusionSettings { width: 8, batch: 4, ..DiffusionSettings::default() };
    let mut trained = Diffusion::new(&settings, SHAPE, &Backend::Cpu, Seed::new(0))?;
    trained.train(&Pool::of(&flags()), &Step::steady(20, Seed::new(1)))?;
    let noisy = Backend::Cpu.noise(&[2, 16, 16, 3], Seed::new(2))?;
    let predict = |guidance, coarse_guidance| -> Result<Vec<f32>> {
        let settings = DiffusionSettings { guidance, coarse_guidance, ..settings.clone() };
        let mut expert = Diffusion::new(&settings, SHAPE, &Backend::Cpu, Seed::new(0))?;
        expert.load(&trained.save()?)?;
        expert.denoiser()(&noisy, &[0.4, 0.6])?.to_vec()
    };
    let (mixed, strong, weak) = (predict(1.0, 0.25)?, predict(1.0, 1.0)?, predict(0.25, 1.0)?);
    assert!(mixed == [&strong[..768], &weak[768..]].concat() && strong[768..] != weak[768..]);
    Ok(())
}
