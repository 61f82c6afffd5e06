//! The command line, as a user calls it.

mod common;

use std::fs;

use common::{Desk, METHODS, tinted, tiny, train};
use tfcl::core::Images;
use tfcl::data::{ImageSet, output};
use tfcl::{Config, Method, Preset};

fn load(desk: &Desk, name: &str) -> Images {
    ImageSet::open(desk.path(name).to_str().unwrap(), &desk.path("data"), None).unwrap().load(None).unwrap().0
}

#[test]
fn detect_finds_the_embedded_samples_two_domains() {
    let found = Desk::new().ok("detect --stream sample");
    assert_eq!(found["experts"], 2);
    assert!(found["events"][0]["at"].as_u64().unwrap().abs_diff(4000) <= 8, "{found}");
}

#[test]
fn a_run_is_learned_sampled_judged_and_exported() {
    let desk = Desk::new();
    let summary = desk.ok(&train("kiam-vae", "--stream red.npy,green.npy --out run --set budget=12"));
    assert_eq!((&summary["experts"], &summary["images"]), (&2.into(), &2000.into()));

    desk.ok("sample run --count 30 --expert 0 --out first.npy");
    let first = load(&desk, "first.npy");
    assert!(
        first.len() == 30 && first.bytes().chunks(3).all(|pixel| pixel[0] > pixel[1]),
        "the first expert still draws red"
    );

    let evaluation = desk.ok("eval run --features builtin --count 100");
    assert!(evaluation.get("fid").is_none() && evaluation["distance"].as_str().unwrap().starts_with("Fréchet"));
    for domain in evaluation["domains"].as_array().unwrap() {
        assert!(domain["psnr"].as_f64().unwrap() > 20.0 && domain["teacher_share"].as_f64().unwrap() > 0.3, "{domain}");
    }
    assert_eq!(evaluation["forgetting"]["student_psnr"]["rows"].as_array().unwrap().len(), 2);

    desk.ok("export run --out model.safetensors");
    desk.refused("export run --out model.safetensors", "never overwritten");
    desk.ok("sample run --out a.npy --seed 5");
    desk.ok("sample model.safetensors --out b.npy --seed 5");
    assert!(desk.read("a.npy") == desk.read("b.npy"));
    let holds_real = |file: &str| {
        tinted(1, 1000).iter().skip(990).any(|image| desk.read(file).windows(192).any(|bytes| bytes == image))
    };
    assert!(holds_real("run/checkpoint.safetensors") && !holds_real("model.safetensors"));

    desk.ok("interpolate model.safetensors red.npy green.npy --count 1 --steps 5 --out walk.npy");
    let reds: Vec<u32> =
        load(&desk, "walk.npy").iter().map(|image| image.iter().step_by(3).map(|&red| u32::from(red)).sum()).collect();
    assert!(reds.len() == 5 && reds[0] > reds[2] && reds[2] > reds[4], "{reds:?}");
    assert_eq!(desk.ok("traverse run red.npy --latents 0,3 --steps 4 --out moves.png")["count"], 8);
    assert_eq!(desk.ok("reconstruct run green.npy --count 7 --out copies")["count"], 7);
    desk.refused("reconstruct run green.npy --count 7 --out copies", "copies");
    assert_eq!(desk.ok("traverse run red.npy,green.npy --steps 3 --out moves.png")["count"], 12);
    desk.refused("reconstruct run red.npy,./green.npy --out green.npy", "would be lost");
    desk.refused("interpolate run red.npy copies --out copies/000003.png", "would be lost");
    desk.refused("encode run red.npy --out run/checkpoint.safetensors", "must end in .npy");
    desk.refused("fid red.npy --save-stats red.npy", "must end in .npz");
    desk.refused("sample run --expert 9 --out none.png", "no expert 9");

    fs::write(desk.path("copies/000002.png"), "damaged").unwrap();
    assert_eq!(desk.ok("encode run copies --out codes.npy")["count"], 7);
    let codes = desk.read("codes.npy");
    let rows =
        codes[codes.len() - 7 * 16..].chunks(16).map(|row| f32::from_le_bytes(row[..4].try_into().unwrap()).is_nan());
    assert_eq!(rows.collect::<Vec<_>>(), [false, false, true, false, false, false, false]);
}

#[test]
fn each_paper_preset_expands_and_prunes() {
    let desk = Desk::new();
    for method in METHODS {
        // The published policy, criterion and losses, on networks and intervals that fit a test.
        let policy = match method {
            "dedm" => "--set trigger.threshold=30",
            _ => {
                "--set criterion=frechet --set trigger.threshold=1 --set trigger.first_freeze=4 --set trigger.interval=4 --set trigger.samples=16"
            }
        };
        let rest = format!(
            "--preset paper --stream red.npy,green.npy,blue.npy --out {method} --set pruning.max_experts=2 --set pruning.samples=16 {policy}"
        );
        assert_eq!(desk.ok(&train(method, &rest))["experts"], 2, "{method}");
        let log = desk.text(&format!("{method}/events.jsonl"));
        assert!(log.contains(r#""event":"expanded""#) && log.contains(r#""event":"discarded""#), "{method}");
    }
}

#[test]
fn wrong_settings_are_named() {
    let desk = Desk::new();
    fs::write(desk.path("typo.toml"), "[schedule]\nupdate = 3\n").unwrap();
    fs::write(desk.path("broken.toml"), "size = 32\nbudget = \n").unwrap();
    for (arguments, cause) in [
        ("--set schedule.update=3", "`schedule.update`: unknown key; the keys beside `update` are batch, updates"),
        ("--config typo.toml", "`schedule.update`: unknown key"),
        ("--config broken.toml", "line 2"),
        ("--set gan.batch=8", "`gan.batch`: unknown key"),
        ("--set size=big", "`size`: invalid type"),
        ("--set size=4000", "`size`: must be from 8 to 256, not 4000"),
        ("--set budget=nan", "`budget`: must be from"),
        ("--set diffusion.optimiser.rate=-1", "`diffusion.optimiser.rate`"),
        ("--set criterion=psychic", "`criterion`: unknown variant `psychic`"),
        ("--set method=kiam-gan --set gan.batch=8", "the settings of \"kiam-gan\", not of \"dedm\""),
        ("--set budget", "expected KEY=VALUE"),
    ] {
        desk.refused(&format!("train dedm --stream red.npy --out run {arguments}"), cause);
    }
    desk.refused("train dedm --stream nowhere --out run", "nowhere");
    assert!(!desk.path("run").exists());
}

#[test]
fn printed_settings_read_back_the_same() {
    for &method in <Method as clap::ValueEnum>::value_variants() {
        for preset in [Preset::Default, Preset::Quick, Preset::Paper] {
            let config = Config::new(method, preset);
            let overrides = tfcl::config::Overrides::of(&config.to_toml().unwrap().parse().unwrap());
            for base in [Preset::Default, Preset::Quick, Preset::Paper] {
                let loaded = Config::new(method, base).overridden(&overrides).unwrap();
                assert_eq!(
                    loaded.to_table().unwrap(),
                    config.to_table().unwrap(),
                    "{method}, {preset:?} over {base:?}"
                );
            }
        }
    }
}

#[test]
fn a_damaged_file_is_skipped_and_its_name_stays_text_in_the_report() {
    let desk = Desk::new();
    output::write_folder(desk.path("photos/<i>cats"), &tinted(0, 70)).unwrap();
    fs::write(desk.path("photos/<i>cats/<script>alert(1).png"), "damaged").unwrap();
    let summary = desk.ok(&train("dedm", "--stream photos/<i>cats --set run.show_private_images=true --out run"));
    assert_eq!((&summary["images"], &summary["skipped"]), (&70.into(), &1.into()));
    let page = desk.text("run/report.html");
    assert!(page.contains("&lt;script&gt;alert(1).png") && !page.contains("<script") && !page.contains("<i>"));
    assert_eq!(page.matches("data:image/png;base64,").count(), 2);

    fs::create_dir(desk.path("ruins")).unwrap();
    fs::write(desk.path("ruins/a.png"), "damaged").unwrap();
    desk.refused(&train("dedm", "--stream ruins --out none"), "mostly undecodable");
}

#[test]
fn a_run_inside_its_own_source_does_not_learn_its_pictures() {
    let desk = Desk::new();
    output::write_folder(desk.path("photos"), &tinted(0, 70)).unwrap();
    desk.ok(&train("kiam-vae", "--stream photos --out photos/run"));
    assert_eq!(desk.ok("resume photos/run --stream photos")["images"], 70);
}

#[test]
fn a_sweep_tabulates_and_skips_what_is_finished() {
    let desk = Desk::new();
    let fixed = tiny("kiam-vae").join("\n");
    let grid = "methods = ['kiam-vae']\nstreams = ['red.npy']\nseeds = [0, 1]\ngrid.budget = [1, 2]\neval = { features = 'builtin', count = 20 }";
    fs::write(desk.path("grid.toml"), format!("{grid}\n[set]\n{fixed}")).unwrap();
    assert_eq!(desk.ok("sweep grid.toml")["pending"], 0);
    let table = desk.text("grid.runs/results.md");
    assert!(table.lines().count() == 4 && table.contains("| kiam-vae | red.npy | 2 | 2 | 1.0 ± 0.0 |"), "{table}");
    assert!(desk.text("grid.runs/results.csv").starts_with("method,stream,budget,runs,experts mean,experts sd,"));

    fs::remove_file(desk.path("red.npy")).unwrap();
    desk.ok("sweep grid.toml");
    assert_eq!(desk.text("grid.runs/results.md"), table);
}

#[test]
fn a_sweep_sets_keys_for_a_method_and_its_baselines() {
    let desk = Desk::new();
    let head = "methods = ['kiam-vae', 'lgm', 'reservoir-vae']\nstreams = ['red.npy']\neval = { features = 'builtin', count = 20 }";
    let sections = format!(
        "[set]\nbudget = 0.5\n[for.kiam-vae]\nbudget = 0.25\n{}\n[for.lgm]\nbudget = 0.125",
        tiny("kiam-vae").join("\n")
    );
    fs::write(desk.path("grid.toml"), format!("{head}\n{sections}")).unwrap();
    let sweep = tfcl::sweep::Sweep::open(&desk.path("grid.toml")).unwrap();
    let folders: Vec<_> = sweep.pending().iter().map(|cell| sweep.out().join(&cell.name)).collect();
    desk.ok("sweep grid.toml");
    let configs: Vec<_> =
        folders.iter().map(|run| tfcl::Model::load(run, &tfcl::nn::Backend::Cpu).unwrap().config).collect();
    let settings: Vec<_> = configs.iter().map(|config| (config.budget, config.memory.capacity)).collect();
    // The reservoir's size is its policy, and so it is not inherited.
    assert_eq!(settings, [(0.25, 128), (0.125, 128), (0.25, 2000)]);

    // Another evaluation of the same runs keeps their times.
    let minutes = || {
        desk.text("grid.runs/results.md")
            .lines()
            .map(|row| row.rsplit('|').nth(1).unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    let before = minutes();
    fs::write(
        desk.path("grid.toml"),
        format!("{}\n{sections}", head.replace("count = 20", "count = 20, novelty = true")),
    )
    .unwrap();
    desk.ok("sweep grid.toml");
    assert!(
        desk.text("grid.runs/results.md").contains("novelty of samples")
            && minutes() == before
            && before[0] == " minutes "
    );

    for (text, cause) in [
        (format!("{head}\nfor.dedm.budget = 2"), "`for.dedm` applies to none"),
        (format!("{head}\nset.gan.batch = 2"), "has no `gan` section"),
        (head.replace("20", "2"), "`count`"),
    ] {
        fs::write(desk.path("bad.toml"), text).unwrap();
        desk.refused("sweep bad.toml", cause);
    }
}

#[test]
fn a_sampler_key_is_refused_where_it_would_do_nothing() {
    let desk = Desk::new();
    desk.ok(&train("dedm", "--stream red.npy --set diffusion.process=ddpm-linear --out linear"));
    desk.ok("sample linear --count 2 --set diffusion.sampler_steps=4 --out a.npy");
    desk.refused("sample linear --count 2 --set diffusion.sampler_clips=true --out a.npy", "`velocity` process");
    desk.ok(&train("dedm", "--stream red.npy --set diffusion.guidance=0 --out plain"));
    desk.ok("sample plain --count 2 --set diffusion.guidance=0 --set diffusion.sampler_clips=true --out a.npy");
    desk.refused("sample plain --count 2 --set diffusion.coarse_guidance=1 --out a.npy", "no guide");
}
