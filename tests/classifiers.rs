//! The classifying methods, through the command line.

mod common;

use std::fs;

use common::{Desk, tinted, train, train_classifier};
use tfcl::data::output;

#[test]
fn only_fine_tuning_forgets() {
    let desk = Desk::new();
    desk.write_classes();
    let methods =
        ["classifier", "classifier --preset paper", "kiam-vit", "ranpac", "classifier-reservoir", "classifier-cn-dpm"];
    for (run, method) in methods.into_iter().chain(["classifier-finetune"]).enumerate() {
        desk.ok(&train_classifier(method, &format!("--stream colours.toml --set budget=4 --out run{run}")));
        let evaluation = desk.ok(&format!("eval run{run}"));
        let [accuracy, forgetting] = ["accuracy", "forgetting"].map(|key| evaluation[key].as_f64().unwrap());
        let expected = if method == "classifier-finetune" {
            evaluation["domains"][0]["accuracy"] == 0.0 && forgetting >= 0.5
        } else {
            accuracy > 0.95 && forgetting < 0.05
        };
        assert!(
            expected && evaluation["n"] == 90 && evaluation["matrix"]["rows"].as_array().unwrap().len() == 3,
            "{method}: {evaluation}"
        );

        desk.ok(&format!("export run{run} --out {run}.safetensors"));
        let predict = |model: String| desk.ok(&format!("predict {model} red.npy,blue.npy"));
        assert_eq!(predict(format!("run{run}")), predict(format!("{run}.safetensors")), "{method}");
        assert!(desk.text(&format!("run{run}/report.html")).contains("Accuracy among all classes"));
    }
}

#[test]
fn a_later_stream_adds_classes_and_a_folder_is_labelled() {
    let desk = Desk::new();
    for (folder, domain) in [("first/red", 0), ("first/=green", 1), ("later/blue", 2), ("later/red", 0)] {
        output::write_folder(desk.path(folder), &tinted(domain, 60)).unwrap();
    }
    desk.ok(&train_classifier("classifier", "--stream first --out run"));
    desk.refused("resume run --stream red.npy", "red.npy: has no class");
    desk.ok("resume run --stream later");
    assert_eq!(desk.ok("eval run")["accuracy"], 1.0);

    let mut unseen = tinted(2, 1);
    unseen.append(&tinted(0, 1)).and_then(|()| unseen.append(&tinted(1, 1))).unwrap();
    output::write_folder(desk.path("new"), &unseen).unwrap();
    fs::write(desk.path("new/000001b.png"), "damaged").unwrap();
    desk.ok("predict run new --out labels.csv");
    let table = desk.text("labels.csv");
    let classes: Vec<_> = table.lines().map(|line| line.rsplit_once(',').unwrap().1).collect();
    assert!(classes == ["class", "blue", "red", "", "'=green"] && table.contains("000001b.png,\n"), "{table}");
    desk.refused("predict run new --out labels.csv", "never overwritten");
}

#[test]
fn short_streams_and_tasks_are_learned() {
    let desk = Desk::new();
    for (folder, domain, count) in [("first/red", 0, 5), ("first/green", 1, 5), ("later/blue", 2, 2)] {
        output::write_folder(desk.path(folder), &tinted(domain, count)).unwrap();
    }
    desk.ok("train classifier-reservoir --stream first --set size=8 --set budget=0.1 --set classifier.neural.width=4 --out network");
    assert_eq!(desk.ok("eval network")["accuracy"], 1.0);
    desk.ok(&train_classifier("kiam-vit", "--stream first --out vit"));
    assert_eq!(desk.ok("resume vit --stream later")["classes"], serde_json::json!(["green", "red", "blue"]));
    assert!(desk.text("vit/events.jsonl").contains(r#""at":12,"phase":"cooling","done":12"#));
}

#[test]
fn the_wrong_kind_of_model_or_stream_is_named() {
    let desk = Desk::new();
    desk.write_classes();
    desk.refused(&train_classifier("classifier", "--stream colours/red --out none"), "has no class");
    for folder in ["splits/train/red", "splits/Test/red"] {
        output::write_folder(desk.path(folder), &tinted(0, 2)).unwrap();
    }
    desk.refused("train classifier --stream splits", "are not classes");
    desk.refused(
        "train classifier-reservoir --stream colours --set classifier.neural.max_classes=2",
        "would have 3 classes",
    );
    desk.refused("train classifier --stream colours --set student.latents=3", "unknown key");
    desk.refused("train classifier --stream colours --set expansion=criterion", "needs experts with a VAE");
    desk.refused(&train_classifier("ranpac", "--stream colours --set size=16"), "must be 8");
    desk.refused("train ranpac --stream colours --set classifier.ranpac.model=../up", "neither a folder nor a name");
    desk.ok(&train_classifier("classifier", "--stream colours --out classes"));
    desk.refused("sample classes --out a.png", "holds a classifier");
    desk.ok(&train("kiam-vae", "--stream colours --out images"));
    desk.refused("predict images red.npy", "learns no classes");
}

#[test]
fn test_classes_absent_from_the_source_are_rejected_before_training() {
    let desk = Desk::new();
    for (domain, directory) in ["train/red", "train/green", "test/Red"].into_iter().enumerate() {
        output::write_folder(desk.path(directory), &tinted(domain, 10)).unwrap();
    }
    fs::write(desk.path("s.toml"), "[[segment]]\nsource = 'train'\ntest = 'test'").unwrap();
    desk.refused(&train_classifier("classifier", "--stream s.toml --out run"), "absent from `source`: Red");
    assert!(!desk.path("run/checkpoint.safetensors").exists());
}

#[test]
fn a_classifier_learns_from_an_archive_and_predict_names_each_member_and_page() {
    let desk = Desk::new();
    for name in ["photos.zip", "stack.tif"] {
        let containers = concat!(env!("CARGO_MANIFEST_DIR"), "/crates/tfcl-data/tests/data/fixtures/containers");
        fs::copy(format!("{containers}/{name}"), desk.path(name)).unwrap();
    }
    let summary = desk.ok(&train_classifier("classifier", "--stream photos.zip --out run"));
    assert_eq!(summary["classes"], serde_json::json!(["cat", "dog"]));
    let reply = desk.ok("predict run photos.zip,stack.tif");
    for (row, suffix) in [(0, "photos.zip/photos/cat/1.png"), (3, "stack.tif[0]"), (5, "stack.tif[2]")] {
        assert!(reply["predictions"][row]["image"].as_str().unwrap().ends_with(suffix), "{reply}");
    }
}
