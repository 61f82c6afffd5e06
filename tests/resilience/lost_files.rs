//! Figures whose inputs are lost are absent, and the others are right.

use std::fs;

use serde_json::Value;
use tfcl::data::output;

use crate::common::{Desk, tinted, train};

const EVAL: &str = "eval run --features builtin --count 40";

fn list_present(scores: &Value) -> Vec<bool> {
    scores.as_array().unwrap().iter().map(Value::is_number).collect()
}

#[test]
fn learning_continues_without_the_probes() {
    let desk = Desk::new();
    desk.ok(&train("kiam-vae", "--stream red.npy --out run"));
    fs::remove_dir_all(desk.path("run/probes")).unwrap();
    assert_eq!(desk.ok("resume run --stream green.npy")["images"], 2000);
    let forgetting = &desk.ok(EVAL)["forgetting"];
    for matrix in ["student_psnr", "teacher_distance"] {
        assert_eq!(list_present(&forgetting[matrix]["rows"][0]), [true]);
        assert_eq!(list_present(&forgetting[matrix]["rows"][1]), [false, true]);
    }
    assert!(desk.text("run/report.html").contains(">-</td>"));
}

#[test]
fn a_lost_or_damaged_event_log_gives_no_wrong_figure() {
    let desk = Desk::new();
    desk.ok(&train("kiam-vae", "--stream red.npy,green.npy --out run"));
    assert_eq!(desk.ok(EVAL)["shifts"]["missed"], 0);
    let (path, log) = (desk.path("run/events.jsonl"), desk.read("run/events.jsonl"));
    for damaged in [Some(vec![0xff; log.len()]), Some(log[..log.len() / 3].to_vec()), None] {
        damaged.map_or_else(|| fs::remove_file(&path), |bytes| fs::write(&path, bytes)).unwrap();
        for command in ["report run", "resume run"] {
            desk.ok(command);
            let page = desk.text("run/report.html");
            assert!(page.contains("Finished: 2000 images") && page.contains("2 experts"), "{command}");
            assert!(page.contains("missing or damaged") && !page.contains("did not change"), "{command}");
            assert!(desk.ok(EVAL)["shifts"].is_null(), "{command}");
        }
    }
    assert_eq!(desk.ok("resume run --stream blue.npy")["images"], 3000);
    let page = desk.text("run/report.html");
    assert!(page.contains("Finished: 3000 images") && page.contains("missing or damaged"));
}

#[test]
fn the_other_domains_are_scored_beside_a_wholly_damaged_one() {
    let desk = Desk::new();
    output::write_folder(desk.path("damaged"), &tinted(2, 3)).unwrap();
    for entry in fs::read_dir(desk.path("damaged")).unwrap() {
        fs::write(entry.unwrap().path(), "not an image").unwrap();
    }
    desk.ok(&train("kiam-vae", "--stream red.npy,damaged,green.npy --out run"));
    let evaluation = desk.ok(EVAL);
    let scores: Value = evaluation["domains"].as_array().unwrap().iter().map(|domain| domain["psnr"].clone()).collect();
    assert_eq!(list_present(&scores), [true, false, true]);
    assert!(evaluation["overall"]["psnr"].is_number() && evaluation["mean_reconstruction"].is_number());
    let rows = evaluation["forgetting"]["student_psnr"]["rows"].as_array().unwrap();
    assert_eq!(list_present(rows.last().unwrap()), [true, false, true]);
}

#[test]
fn the_forgetting_matrix_does_not_depend_on_the_final_distillation() {
    let desk = Desk::new();
    let [without, with] = [0, 300].map(|updates| {
        let rest =
            format!("--stream red.npy,green.npy --set schedule.final_student_updates={updates} --out run{updates}");
        desk.ok(&train("dedm", &rest));
        desk.ok(&EVAL.replace("run", &format!("run{updates}")))["forgetting"].take()
    });
    assert_eq!(with["student_psnr"], without["student_psnr"]);
    assert!(with["distilled_student_psnr"][0].as_f64().unwrap() > with["student_psnr"]["rows"][1][0].as_f64().unwrap());
    assert_eq!(without["distilled_student_psnr"], Value::Array(Vec::new()));
}
