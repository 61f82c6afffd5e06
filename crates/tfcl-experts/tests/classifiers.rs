//! The classifiers, on tiny images and a tiny ViT that `vit/make.py` wrote with timm.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tfcl_core::{Expert, Images, Pool, Result, Seed, Shape, Step};
use tfcl_experts::classify::{
    Architecture, Calibrated, CalibratedSettings, Neural, NeuralSettings, PatchSettings, Ridge, Vit,
};
use tfcl_nn::candle::{self, Device};
use tfcl_nn::{Backend, Optimiser};

const SHAPE: Shape = Shape::rgb(8);

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/vit")
}

/// Noisy stripes, 40 images a class, whose direction and colour are the class's.
fn stripes(classes: &[u32], seed: u64) -> Images {
    let labels: Vec<_> = classes.iter().copied().cycle().take(40 * classes.len()).collect();
    let byte = |(i, noise): (usize, f32)| {
        let class = labels[i / 192] as usize;
        let lit = [i / 3, i / 24][class % 2].is_multiple_of(2) && i % 3 == class / 2 % 3;
        (noise * 60.0) as u8 + if lit { 180 } else { 0 }
    };
    let bytes = Seed::new(seed).uniforms(labels.len() * 192).into_iter().enumerate().map(byte).collect();
    Images::new(SHAPE, bytes).unwrap().with_labels(labels).unwrap()
}

fn learn(expert: &mut dyn Expert, classes: &[u32], updates: usize) -> Result<()> {
    let images = stripes(classes, 0);
    expert.observe(&images)?;
    expert.train(&Pool::of(&images), &Step::cooling(updates, Seed::new(1))).map(drop)
}

fn assert_knows(expert: &dyn Expert, classes: &[u32]) -> Result<()> {
    let test = stripes(classes, 9);
    assert_eq!(expert.classify(&test.unlabelled())?, test.labels()?);
    Ok(())
}

#[test]
fn the_ridge_head_takes_new_classes_and_keeps_the_old() -> Result<()> {
    let mut ridge = Ridge::on_patches(&PatchSettings { filters: 8, ..PatchSettings::default() }, SHAPE, Seed::new(0))?;
    for classes in [&[4, 1][..], &[2], &[3, 0]] {
        learn(&mut ridge, classes, 1)?;
    }
    assert!(ridge.observe(&stripes(&[0], 0).unlabelled()).unwrap_err().to_string().contains("labels"));
    assert_knows(&ridge, &[0, 1, 2, 3, 4])
}

#[test]
fn both_networks_learn() -> Result<()> {
    for architecture in [Architecture::Mlp, Architecture::Resnet18] {
        let settings =
            NeuralSettings { architecture, hidden: 32, width: 4, max_classes: 3, ..NeuralSettings::default() };
        let mut expert = Neural::new(&settings, None, SHAPE, &Backend::Cpu, Seed::new(0))?;
        learn(&mut expert, &[5, 2, 3], 150)?;
        assert_knows(&expert, &[2, 3, 5])?;
        assert!(expert.observe(&stripes(&[0], 0)).unwrap_err().to_string().contains("max_classes"));
    }
    Ok(())
}

#[test]
fn the_vits_features_are_timms() -> Result<()> {
    let expected: Vec<f32> = serde_json::from_str(include_str!("vit/features.json")).unwrap();
    let images = Images::new(SHAPE, (0..2 * 192).map(|i| (i * 37 % 251) as u8).collect())?;
    for backend in [Backend::Cpu, Backend::Portable(Device::Cpu)] {
        let features = Vit::load(&folder(), &backend)?.features(&images)?;
        assert!(
            features.len() == 32 && features.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-4),
            "{features:?}"
        );
    }
    Ok(())
}

#[test]
fn a_vit_with_a_layer_that_we_lack_is_refused() -> Result<()> {
    let copy = tempfile::tempdir().unwrap();
    std::fs::copy(folder().join("config.json"), copy.path().join("config.json")).unwrap();
    let mut tensors = candle::safetensors::load(folder().join("model.safetensors"), &Device::Cpu)?;
    tensors.insert("norm_pre.weight".to_owned(), tensors["norm.weight"].clone());
    candle::safetensors::save(&tensors, copy.path().join("model.safetensors"))?;
    assert!(Vit::load(copy.path(), &Backend::Cpu).err().unwrap().to_string().contains("it has `norm_pre.weight`"));
    Ok(())
}

fn calibrated(calibration: f64) -> Result<Calibrated> {
    let settings = CalibratedSettings {
        calibration,
        latents: 2,
        optimiser: Optimiser::adam(1e-3),
        ..CalibratedSettings::default()
    };
    Calibrated::new(&settings, Arc::new(Vit::load(&folder(), &Backend::Cpu)?), Seed::new(0))
}

#[test]
fn exactly_the_last_three_blocks_learn() -> Result<()> {
    let mut expert = calibrated(0.4)?;
    for classes in [[0, 1], [2, 3]] {
        learn(&mut expert, &classes, 60)?;
        expert.end_task()?;
    }
    // A restored expert has nothing of the ViT but the file and what was saved, and it classifies as well.
    let (saved, mut restored) = (expert.save()?, calibrated(0.4)?);
    restored.load(&saved)?;
    let test = stripes(&[0, 1, 2, 3], 9);
    let predicted = restored.classify(&test)?;
    // One head alone could get 80 right. A random ViT's features do not allow all 160.
    assert!(
        predicted == expert.classify(&test)?
            && predicted.iter().zip(test.labels()?).filter(|(a, b)| a == b).count() > 120
    );

    let (tail, file) =
        (saved.child("tail.weights"), candle::safetensors::load(folder().join("model.safetensors"), &Device::Cpu)?);
    let is_last = |name: &&str| ["blocks.2.", "blocks.3.", "blocks.4."].iter().any(|block| name.starts_with(block));
    assert_eq!(tail.keys().collect::<BTreeSet<_>>(), file.keys().map(String::as_str).filter(is_last).collect());
    for name in tail.keys() {
        assert_ne!(tail.f32(name)?.1, file[name].flatten_all()?.to_vec1::<f32>()?, "{name}");
    }
    Ok(())
}

#[test]
fn calibration_holds_the_heads_outputs() -> Result<()> {
    let drift = |weight| -> Result<f32> {
        let mut expert = calibrated(weight)?;
        learn(&mut expert, &[0, 1], 40)?;
        expert.end_task()?;
        learn(&mut expert, &[2, 3], 40)?;
        Ok(expert.train(&Pool::of(&stripes(&[2, 3], 5)), &Step::steady(1, Seed::new(0)))?["calibration"])
    };
    let (free, held) = (drift(0.0)?, drift(20.0)?);
    assert!(held < 0.2 * free, "{held} against {free}");
    Ok(())
}
