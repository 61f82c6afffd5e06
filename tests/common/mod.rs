//! Tiny streams and networks, and running the command.
#![allow(dead_code)]

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use clap::ValueEnum;
use serde_json::Value;
use tfcl::Method;
use tfcl::core::{Images, Seed, Shape};
use tfcl::data::output;

pub const METHODS: [&str; 4] = ["kiam-gan", "kiam-vae", "kiam-ddpm", "dedm"];

/// Noisy images of 8 pixels, bright in the channel `domain`.
pub fn tinted(domain: usize, count: usize) -> Images {
    let noise = Seed::new(count as u64).at(domain as u64).uniforms(count * 192);
    let bytes = noise.iter().enumerate().map(|(i, u)| (u * 60.0) as u8 + if i % 3 == domain { 180 } else { 20 });
    Images::new(Shape::rgb(8), bytes.collect()).unwrap()
}

/// Images of four by four blocks in random colours.
pub fn make_photos(count: usize) -> Images {
    let colours = Seed::new(7).uniforms(count * 48);
    let get_value = |i: usize| colours[i / 192 * 48 + i % 192 / 48 * 12 + i % 24 / 6 * 3 + i % 3];
    Images::new(Shape::rgb(8), (0..count * 192).map(|i| (255.0 * get_value(i)) as u8).collect()).unwrap()
}

/// Settings with which a tiny `kiam-vae` learns a dozen of [`make_photos`] by heart.
pub const MEMORIZING_VAE: &str = "--set vae.encoder.widths=[32] --set vae.decoder.widths=[32] --set vae.latents=8 \
    --set vae.kl_weight=0.05 --set schedule.min_updates=1500";

pub fn copy_directory(from: &Path, to: &Path) {
    std::fs::create_dir_all(to).unwrap();
    for path in std::fs::read_dir(from).unwrap().map(|entry| entry.unwrap().path()) {
        let to = to.join(path.file_name().unwrap());
        if path.is_dir() { copy_directory(&path, &to) } else { std::fs::copy(path, to).map(drop).unwrap() }
    }
}

/// A folder that holds `red.npy`, `green.npy` and `blue.npy`, and in which commands run.
pub struct Desk(tempfile::TempDir);

impl Desk {
    pub fn new() -> Self {
        let desk = Self(tempfile::tempdir().unwrap());
        for (domain, name) in ["red.npy", "green.npy", "blue.npy"].into_iter().enumerate() {
            output::write_npy(desk.path(name), &tinted(domain, 1000)).unwrap();
        }
        desk
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: impl AsRef<Path>) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    /// `line` is split at spaces.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tfcl"));
        command.current_dir(&self.0).args(line.split_whitespace()).args(["--json", "--data", "data"]);
        command
    }

    pub fn ok(&self, line: &str) -> Value {
        let Output { status, stdout, stderr } = self.command(line).output().unwrap();
        assert!(status.success(), "tfcl {line}: {}", String::from_utf8_lossy(&stderr));
        serde_json::from_slice(&stdout).unwrap()
    }

    /// Asserts that the command fails cleanly, with `cause` in its message.
    pub fn refused(&self, line: &str, cause: &str) {
        let Output { status, stdout, .. } = self.command(line).output().unwrap();
        assert_eq!(status.code(), Some(1), "tfcl {line}");
        let error = serde_json::from_slice::<Value>(&stdout).unwrap()["error"].as_str().unwrap().to_owned();
        assert!(error.contains(cause), "tfcl {line}: {error}");
    }
}

/// The settings that shrink `method` to a second's work on 8 pixels.
pub fn tiny(method: &str) -> Vec<String> {
    let autoencoder =
        |key: &str| format!("{key}.encoder.widths=[8] {key}.decoder.widths=[8] {key}.latents=4 {key}.batch=8");
    let expert = match Method::from_str(method, false).unwrap().parent() {
        Method::KiamGan => "gan.critic.widths=[8] gan.generator.widths=[8] gan.latents=4 gan.batch=8".to_owned(),
        Method::KiamVae => autoencoder("vae"),
        _ => "diffusion.width=8 diffusion.batch=4 diffusion.sampler_steps=3".to_owned(),
    };
    let shared = "size=8 memory.capacity=128 run.probe=16 schedule.replay=32 schedule.updates=2 schedule.cooldown=8 \
        schedule.min_updates=0 schedule.student_updates=1 schedule.final_student_updates=40 pruning.merge_updates=10";
    [shared, &expert, &autoencoder("student")].join(" ").split_whitespace().map(str::to_owned).collect()
}

/// The command that trains a tiny `method`. `rest` names the stream and the folder.
pub fn train(method: &str, rest: &str) -> String {
    format!("train {method} --set {} {rest}", tiny(method).join(" --set "))
}

/// The command that trains a tiny classifier. `method` may name a preset, and `rest` names the stream and the folder.
pub fn train_classifier(method: &str, rest: &str) -> String {
    let vit = concat!(env!("CARGO_MANIFEST_DIR"), "/crates/tfcl-experts/tests/vit");
    let network = "classifier.neural.architecture=mlp classifier.neural.hidden=16 schedule.cooldown=10";
    let selector = "vae.encoder.widths=[8] vae.decoder.widths=[8] vae.latents=4 vae.batch=8 memory.capacity=128";
    let settings = match method {
        "classifier" => "classifier.patches.filters=8 schedule.batch=64".to_owned(),
        "ranpac" => format!("classifier.ranpac.model={vit} classifier.ranpac.width=100"),
        "kiam-vit" => format!("classifier.vit.model={vit} classifier.vit.latents=2"),
        "classifier --preset paper" => {
            format!("{network} {selector} trigger.first_freeze=8 trigger.interval=4 trigger.samples=64")
        }
        "classifier-cn-dpm" => format!("{network} {selector} schedule.min_updates=60"),
        _ => network.to_owned(),
    };
    format!("train {method} --set size=8 --set {} {rest}", settings.replace(' ', " --set "))
}

impl Desk {
    /// Writes `colours.toml`: a stream of the class folders red, green and blue in turn, with images held out.
    pub fn write_classes(&self) {
        for (domain, name) in ["red", "green", "blue"].into_iter().enumerate() {
            output::write_folder(self.path("colours").join(name), &tinted(domain, 700)).unwrap();
        }
        let description =
            "[[segment]]\nsource = 'colours'\nclasses = ['red', 'green', 'blue']\nsplit = 3\nhold_out = 90\n";
        std::fs::write(self.path("colours.toml"), description).unwrap();
    }
}
