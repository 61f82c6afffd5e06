//! Each baseline forgets, or keeps, what its policy says it should.

mod common;

use common::{Desk, tinted, train};
use tfcl::data::output;

#[test]
fn only_fine_tuning_loses_the_first_domain() {
    let desk = Desk::new();
    let fixed = "--set trigger.first_freeze=12 --set trigger.interval=6 --set trigger.samples=64";
    let wider = "--set diffusion.width=16 --set diffusion.batch=16 --set diffusion.sampler_steps=12";
    let replay = "--set schedule.rehearse=256 --set schedule.replay=256";
    // A smaller or slower GAN never leaves the first domain. Without `replay`, this one draws no red at all.
    let larger_gan = "--set gan.critic.widths=[16] --set gan.generator.widths=[16] --set gan.batch=16 \
        --set schedule.updates=6 --set gan.generator_optimiser.rate=0.004 --set gan.critic_optimiser.rate=0.008";
    for (method, settings, expands) in [
        ("finetune", wider, false),
        ("reservoir-vae", "", false),
        ("reservoir-ddpm", wider, false),
        ("shuffled", wider, false),
        ("lgm", replay, false),
        ("lts", &format!("{replay} {larger_gan}"), false),
        ("cn-dpm", "--set schedule.min_updates=10", true),
        ("cgkd-gan", fixed, true),
        ("cgkd-vae", fixed, true),
        ("cgkd-wae", fixed, true),
    ] {
        desk.ok(&train(method, &format!("--stream red.npy,green.npy --set budget=20 {settings} --out {method}")));
        let evaluation = desk.ok(&format!("eval {method} --features builtin --count 200"));
        let red = evaluation["domains"][0]["teacher_share"].as_f64().unwrap();
        let expected = match method {
            "finetune" => 0.0..0.05,
            // Over three seeds, this GAN draws from 0.71 to 0.79 red.
            "lts" => 0.1..0.9,
            _ => 0.1..0.8,
        };
        assert!(expected.contains(&red), "{method} draws {red} red");
        assert_eq!(evaluation["experts"] != 1, expands, "{method}");
    }
}

#[test]
fn eval_counts_shifts_and_tells_new_images_from_copies() {
    let desk = Desk::new();
    std::fs::write(
        desk.path("split.toml"),
        "[[segment]]\nsource = 'red.npy'\nhold_out = 50\n[[segment]]\nsource = 'green.npy'",
    )
    .unwrap();
    desk.ok(&train("kiam-vae", "--stream split.toml --out run"));
    let evaluation = desk.ok("eval run --features builtin --count 150 --only teacher --novelty");
    assert_eq!(evaluation["shifts"], serde_json::json!({"boundaries": 1, "missed": 0, "false": 0}));
    assert!(evaluation["overall"]["teacher"]["value"].is_f64() && evaluation["mean_reconstruction"].is_null());
    // The green test images are training images, and so copies. No sample is one.
    let [samples, test] = ["samples", "test"].map(|side| evaluation["novelty"][side][0].as_f64().unwrap());
    assert!(test < 0.5 && samples > 10.0, "{samples} and {test}");

    let [only, all] =
        ["--only reconstruction", ""].map(|only| desk.ok(&format!("eval run --features builtin --count 60 {only}")));
    assert!(only["mean_reconstruction"] == all["mean_reconstruction"] && only["overall"]["teacher"].is_null());
}

#[test]
fn the_shipped_sweeps_and_streams_open() {
    let (desk, root) = (Desk::new(), std::path::Path::new(env!("CARGO_MANIFEST_DIR")));
    let files = |folder| {
        std::fs::read_dir(root.join(folder)).unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_file())
    };
    for sweep in files("sweeps") {
        tfcl::sweep::Sweep::open(&sweep).unwrap();
    }
    // Each stream is read whole, from small directories in place of the data sets that its user supplies.
    for stream in files("streams") {
        let text = std::fs::read_to_string(&stream).unwrap();
        let description: toml::Table = text.parse().unwrap();
        let mut expected_count = 0;
        for segment in description["segment"].as_array().unwrap() {
            let get_count = |key| segment.get(key).map(|value| value.as_integer().unwrap() as usize);
            let (class_count, held_out_count) = (get_count("split").unwrap_or(1), get_count("hold_out").unwrap_or(0));
            let class_size = 3 + held_out_count.div_ceil(class_count);
            for directory in ["source", "test"].into_iter().filter_map(|key| segment.get(key)?.as_str()) {
                for class in 0..class_count {
                    let path = desk.path(directory).join(class.to_string());
                    if !path.exists() {
                        output::write_folder(path, &tinted(class, class_size)).unwrap();
                    }
                }
            }
            expected_count += class_count * class_size - held_out_count;
        }
        std::fs::write(desk.path("stream.toml"), text).unwrap();
        assert_eq!(desk.ok("detect --stream stream.toml --set size=8")["images"], expected_count, "{stream:?}");
    }
}
