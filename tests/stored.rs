//! The runs and models in `tests/stored/v1` were written in format 1, and must open in every later release.

mod common;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use common::{Desk, copy_directory, tinted, train, train_classifier};
use serde_json::Value;
use tfcl::core::{Images, Seed, Shape, State};
use tfcl::data::{ImageSet, output};
use tfcl::nn::Backend;
use tfcl::{Classifier, Model, Resources};

fn stored(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored/v1").join(name)
}

fn assert_matches(drawn: &Images, name: &str) {
    let expected = ImageSet::open(stored(name).to_str().unwrap(), &stored(""), None).unwrap().load(None).unwrap().0;
    assert_eq!((drawn.shape(), drawn.len()), (Shape::rgb(8), expected.len()));
    assert!(drawn.bytes().iter().zip(expected.bytes()).all(|(a, b)| a.abs_diff(*b) <= 1), "{name}");
}

/// It has `coarse_guidance`, `sampler_clips` and `headroom`, which the others lack.
#[test]
fn a_model_with_the_unclipped_sampler_still_opens() {
    let model = Model::load(stored("dedm-unclipped.safetensors"), &Backend::Cpu).unwrap();
    assert_matches(&model.teacher.sample(8, Seed::new(0)).unwrap(), "dedm-unclipped.npy");
    assert_matches(&model.student.sample(8, Seed::new(0)).unwrap(), "dedm-unclipped-student.npy");
}

/// Each is a tiny method trained on `red.npy,green.npy`, beside 8 of its samples.
#[test]
fn generative_runs_and_models_still_open() {
    let desk = Desk::new();
    for method in ["kiam-gan", "kiam-vae", "dedm", "dedm-guided"] {
        for name in [method.to_owned(), format!("{method}.safetensors")] {
            let drawn = Model::load(stored(&name), &Backend::Cpu).unwrap().teacher.sample(8, Seed::new(0)).unwrap();
            assert_matches(&drawn, &format!("{method}.npy"));
        }
        copy_directory(&stored(method), &desk.path(method));
        // Its first expert learned red, and must be recognised from what was stored.
        assert_eq!(desk.ok(&format!("resume {method} --stream red.npy"))["experts"], 2, "{method}");
        assert!(desk.text(&format!("{method}/events.jsonl")).contains(r#""event":"returned""#), "{method}");
    }
}

/// Each learned the classes red and green.
#[test]
fn classifiers_still_open() {
    let (desk, vit) = (Desk::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("crates/tfcl-experts/tests/vit"));
    copy_directory(&vit, &desk.path("vit"));
    output::write_folder(desk.path("later/blue"), &tinted(2, 20)).unwrap();
    let resources = Resources { vit: Some(vit), ..Resources::default() };
    for method in ["classifier", "ranpac", "kiam-vit", "classifier-cn-dpm"] {
        copy_directory(&stored(method), &desk.path(method));
        assert_eq!(desk.ok(&format!("resume {method} --stream later --vit vit"))["classes"][2], "blue");
        for path in [stored(method), stored(&format!("{method}.safetensors")), desk.path(method)] {
            let classifier = Classifier::load(&path, &resources).unwrap();
            for (domain, class) in ["red", "green"].into_iter().enumerate() {
                assert_eq!(classifier.predict(&tinted(domain, 4)).unwrap(), [class; 4], "{}", path.display());
            }
        }
    }
}

fn read_format(path: &Path, kind: &str) -> u32 {
    State::read_with_format(path, kind).unwrap().1
}

#[test]
fn a_migrated_run_draws_the_same_samples() {
    let desk = Desk::new();
    for method in ["kiam-gan", "kiam-vae", "dedm", "dedm-guided", "finished"] {
        copy_directory(&stored(method), &desk.path(method));
        let checkpoint = desk.path(method).join("checkpoint.safetensors");
        assert_eq!(read_format(&checkpoint, "checkpoint"), 1);
        assert_eq!(desk.ok(&format!("resume {method}"))["images"], 2000);
        assert_eq!(read_format(&checkpoint, "checkpoint"), 2);
        let drawn = Model::load(desk.path(method), &Backend::Cpu).unwrap().teacher.sample(8, Seed::new(0)).unwrap();
        assert_matches(&drawn, &format!("{method}.npy"));
    }
}

/// `finished` is a tiny `kiam-vae` that learned the same `red.npy,green.npy` as [`Desk`] writes.
#[test]
fn the_unchanged_last_stream_of_format_1_counts_as_learned() {
    let desk = Desk::new();
    copy_directory(&stored("finished"), &desk.path("run"));
    assert_eq!(desk.ok("resume run --stream red.npy,green.npy")["images"], 2000);
    assert_eq!(desk.ok("resume run --stream green.npy,blue.npy")["images"], 3000);
    // This continues from a copy of the frozen expert of format 1.
    let output = desk.command("resume run --stream blue.npy,blue.npy").output().unwrap();
    assert!(output.status.success() && !String::from_utf8_lossy(&output.stderr).contains("warning"), "{output:?}");
}

#[test]
fn an_overwritten_stream_of_format_1_is_learned() {
    let desk = Desk::new();
    copy_directory(&stored("finished"), &desk.path("run"));
    // The fingerprint of an array covers only its first and last image.
    let mut images = tinted(1, 1000);
    images.append(&tinted(2, 1000)).unwrap();
    fs::remove_file(desk.path("green.npy")).unwrap();
    output::write_npy(desk.path("green.npy"), &images.select([0].into_iter().chain(1000..1998).chain([999]))).unwrap();
    assert_eq!(desk.ok("resume run --stream red.npy,green.npy")["images"], 4000);
}

/// It is a tiny `reservoir-vae` that was killed within the stream of `DESCRIPTION`.
#[test]
fn an_interrupted_run_resumes_and_keeps_its_held_out_images() {
    const DESCRIPTION: &str = "[[segment]]\nsource = 'red.npy'\nhold_out = 50\n";
    let desk = Desk::new();
    fs::write(desk.path("split.toml"), DESCRIPTION).unwrap();
    copy_directory(&stored("interrupted"), &desk.path("run"));
    assert_eq!(desk.ok("resume run")["images"], 950);
    assert_eq!(desk.ok("resume run --stream split.toml")["images"], 950);
    let evaluation = desk.ok("eval run --features builtin --count 50");
    assert!(evaluation["overall"]["held_out"] == true && evaluation["trained_test_images"] == 0, "{evaluation}");
}

#[test]
fn a_changed_source_whose_held_out_images_are_unknown_is_neither_evaluated_nor_extended() {
    let desk = Desk::new();
    fs::write(desk.path("split.toml"), "[[segment]]\nsource = 'red.npy'\nhold_out = 50\n").unwrap();
    desk.ok(&train("kiam-vae", "--stream split.toml --out run"));
    // A migrated leg has no digest, and this fingerprint is that of other files.
    let path = desk.path("run/checkpoint.safetensors");
    let state = State::read(&path, "checkpoint").unwrap();
    let mut journal: Value = state.value("extra.journal").unwrap();
    journal["legs"][0]["digest"] = Value::Null;
    journal["legs"][0]["format_1_fingerprint"] = 0.into();
    state.with_value("extra.journal", &journal).unwrap().write(&path, "checkpoint").unwrap();
    for line in ["eval run --features builtin", "resume run --stream split.toml"] {
        desk.refused(line, "does not record which images `hold_out` selected");
    }
}

fn collect_field_names(value: &Value, path: &str, names: &mut BTreeSet<String>) {
    match value {
        Value::Object(fields) => {
            fields.iter().for_each(|(name, field)| collect_field_names(field, &format!("{path}/{name}"), names));
        }
        Value::Array(elements) => elements.iter().for_each(|element| collect_field_names(element, path, names)),
        _ => _ = names.insert(path.to_owned()),
    }
}

/// A change of these names needs a migration. `UPDATE_SCHEMA=1` rewrites the list, for an unreleased format.
#[test]
fn checkpoints_have_the_schema_of_format_2() {
    let (desk, mut names) = (Desk::new(), BTreeSet::new());
    desk.write_classes();
    let generative = ["kiam-gan", "kiam-vae", "dedm"].map(|method| train(method, "--stream red.npy,green.npy"));
    let classifiers = ["classifier", "ranpac", "kiam-vit", "classifier-cn-dpm"];
    let classifiers = classifiers.map(|method| train_classifier(method, "--stream colours.toml"));
    for (index, line) in generative.iter().chain(&classifiers).enumerate() {
        desk.ok(&format!("{line} --out run{index}"));
        let state = State::read(&desk.path(format!("run{index}/checkpoint.safetensors")), "checkpoint").unwrap();
        for key in state.keys() {
            // The weights' names depend on the networks' settings, and the stored models cover them.
            let is_weight = [".weights.", ".first.", ".second.", ".average."].iter().any(|part| key.contains(part));
            if !is_weight {
                let value = state.value(key).unwrap_or(Value::Null);
                collect_field_names(&value, &key.replace(|c: char| c.is_ascii_digit(), ""), &mut names);
            }
        }
    }
    let (path, actual) = (stored("../schema-2.txt"), names.into_iter().map(|name| name + "\n").collect::<String>());
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        fs::write(&path, &actual).unwrap();
    }
    let expected = fs::read_to_string(path).unwrap();
    let [actual, expected] = [&actual, &expected].map(|text| BTreeSet::from_iter(text.lines()));
    assert_eq!(Vec::from_iter(actual.symmetric_difference(&expected)), [&""; 0]);
}
