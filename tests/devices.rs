//! Choosing and checking a device, and moving a run between two.

mod common;

use common::{Desk, METHODS, train};

#[test]
fn a_device_that_is_not_built_in_says_how_to_get_it() {
    let desk = Desk::new();
    for (device, built) in [("cuda", cfg!(feature = "cuda")), ("metal", cfg!(feature = "metal"))] {
        if !built {
            desk.refused(&format!("doctor --device {device}"), &format!("`--features {device}`"));
        }
    }
}

#[test]
fn doctor_passes_the_cpu_kernels_and_the_portable_definitions() {
    for device in ["cpu", "portable"] {
        let verdict = Desk::new().ok(&format!("doctor --device {device}"));
        assert!(verdict["ok"] == true && verdict["checks"].as_array().unwrap().len() > 40, "{verdict}");
    }
}

#[test]
fn every_method_trains_on_the_portable_path_as_on_the_kernels_and_resumes_on_them() {
    let desk = Desk::new();
    for method in METHODS {
        let losses = ["cpu", "portable"].map(|device| {
            desk.ok(&train(method, &format!("--stream red.npy --device {device} --out {method}-{device}")));
            let log = desk.text(&format!("{method}-{device}/events.jsonl"));
            let event: serde_json::Value =
                serde_json::from_str(log.lines().filter(|line| line.contains("trained")).nth(3).unwrap()).unwrap();
            event["losses"].as_object().unwrap().values().next().unwrap().as_f64().unwrap()
        });
        assert!((losses[0] - losses[1]).abs() < 0.01 * losses[0].abs(), "{method}: {losses:?}");
        assert_eq!(desk.ok(&format!("resume {method}-portable --stream green.npy --device cpu"))["experts"], 2);
    }
}
