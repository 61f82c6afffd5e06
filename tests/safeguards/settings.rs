//! Every accepted setting has an effect, or is named.

use std::fs;

use serde_json::Value;
use tfcl::config::{Overrides, Purpose};
use tfcl::core::{Event, Seed};
use tfcl::{Config, Method, Preset, Resources};

use crate::common::{Desk, tinted, tiny, train, train_classifier};

/// Returns the keys that `line` names as unused in its JSON, after checking that standard error names them too.
fn list_unused_keys(desk: &Desk, line: &str) -> Vec<String> {
    let output = desk.command(line).output().unwrap();
    let (result, stderr) =
        (serde_json::from_slice::<Value>(&output.stdout).unwrap(), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "{line}: {stderr}");
    let check_entry = |entry: &Value| {
        let [key, reason] = ["key", "reason"].map(|field| entry[field].as_str().unwrap());
        assert!(stderr.contains(&format!("`{key}` has no effect: {reason}")), "{line}: {stderr}");
        key.to_owned()
    };
    result["unused_settings"].as_array().unwrap().iter().map(check_entry).collect()
}

#[test]
fn train_detect_and_resume_name_the_keys_that_have_no_effect() {
    let desk = Desk::new();
    let settings = "--set student.gamma=2 --set student.warm_start=false --set trigger.window=64 --set budget=0.5";
    let keys = list_unused_keys(&desk, &train("dedm", &format!("--stream red.npy --out run {settings}")));
    assert_eq!(keys, ["student.gamma", "student.warm_start", "trigger.window"]);
    assert_eq!(list_unused_keys(&desk, "resume run"), [""; 0]);
    let edited = desk.text("run/config.toml").replace("budget = 0.5", "budget = 3.0");
    fs::write(desk.path("run/config.toml"), &edited).unwrap();
    assert_eq!(list_unused_keys(&desk, "resume run"), ["budget"]);
    assert_eq!(desk.text("run/config.toml"), edited);

    let keys = list_unused_keys(&desk, &format!("detect --stream red.npy --set size=8 --set criterion=js {settings}"));
    assert_eq!(keys, ["budget", "student.gamma", "student.warm_start"]);

    desk.write_classes();
    fs::write(desk.path("mine.toml"), "budget = 2\ncriterion = 'js'\n[memory]\ncapacity = 9\n").unwrap();
    let line = train_classifier("classifier", "--stream colours --out c --config mine.toml --set schedule.cooldown=5");
    assert_eq!(list_unused_keys(&desk, &line), ["budget", "criterion", "memory.capacity", "schedule.cooldown"]);
    assert_eq!(list_unused_keys(&desk, "eval c --features builtin --count 9"), ["features"]);
    assert_eq!(
        list_unused_keys(&desk, &train_classifier("ranpac", "--stream colours.toml --preset paper --out r")),
        ["preset"]
    );
    desk.refused("config classifier --set schedule.rehearse=9 --set schedule.replay=9", "schedule.rehearse");
}

#[test]
fn a_printed_configuration_loads_and_only_its_edits_are_named() {
    let desk = Desk::new();
    let printed = Config::new(Method::Dedm, Preset::Quick).to_toml().unwrap();
    for (text, expected) in
        [(printed.clone(), vec![]), (printed.replace("window = 256", "window = 64"), vec!["trigger.window"])]
    {
        fs::write(desk.path("printed.toml"), text).unwrap();
        assert_eq!(list_unused_keys(&desk, "detect --method dedm --stream red.npy --config printed.toml"), expected);
    }
}

#[test]
fn the_trigger_is_named_and_a_threshold_that_is_never_checked_is_an_error() {
    let desk = Desk::new();
    let detect = "detect --stream red.npy,green.npy --set size=8";
    let fixed = "--set trigger.threshold=0.5";
    let short = "--set memory.capacity=128 --set trigger.first_freeze=4 --set trigger.interval=4";
    for (settings, name) in [
        (String::new(), "shift"),
        ("--set criterion=js".into(), "calibrated"),
        (format!("{fixed} {short}"), "fixed-threshold"),
    ] {
        assert_eq!(desk.ok(&format!("{detect} {settings}"))["trigger"], name);
    }
    desk.refused(&format!("{detect} {fixed}"), "made no check in 2000 images");
    desk.refused(&train("kiam-vae", &format!("--stream red.npy --out chosen {fixed}")), "made no check in 1000 images");
    // A baseline's own threshold is no mistake of the user's.
    let keys = list_unused_keys(&desk, &train("cgkd-vae", "--stream red.npy --out own"));
    assert_eq!(keys, ["pruning.merge_updates", "trigger.threshold"]);
    assert_eq!(desk.ok("resume own")["trigger"], "fixed-threshold");
}

/// Returns other values for the setting `key`, which has `value`.
fn list_other_values(key: &str, value: &toml::Value) -> Vec<toml::Value> {
    use toml::Value::*;
    let words = "fifo reservoir uniform seen samples tiny-memory tiny-memories memory batch merge discard js frechet \
        elbo wasserstein never criterion velocity ddpm-cosine compact improved mlp resnet18";
    let candidates = match value {
        _ if key == "trigger.threshold" => vec![Float(1e9), Float(0.0)],
        Boolean(value) => vec![Boolean(!value)],
        Integer(value) => [value - 1, value + 1, value / 2, 2, value + 60].map(Integer).to_vec(),
        Float(value) => [value * 0.5, value + 0.5, 1e6].map(Float).to_vec(),
        Array(values) => {
            let replace_first = |first| Array([&[first], &values[1..]].concat());
            list_other_values(key, &values[0]).into_iter().map(replace_first).collect()
        }
        _ => words.split_whitespace().map(Into::into).collect(),
    };
    candidates.into_iter().filter(|candidate| candidate != value).collect()
}

/// Returns all events of a run over three domains and a return, and the samples or classes that it ends with.
fn record_run(config: &Config) -> tfcl::core::Result<(Vec<Event>, Vec<Vec<u8>>)> {
    let (mut learner, mut events) = (config.learner(Seed::new(0), &Resources::default())?, Vec::new());
    let make_domain = |domain: usize| match config.classifier {
        Some(_) => tinted(domain, 400).with_labels(vec![domain as u32; 400]),
        None => Ok(tinted(domain, 400)),
    };
    learner.run([0, 1, 2, 0].into_iter().map(make_domain), &mut |event| events.push(event.clone()))?;
    let outputs = match learner.student() {
        Some(student) => vec![
            learner.mixture().sample(16, Seed::new(0))?.bytes().to_vec(),
            student.sample(4, Seed::new(0))?.bytes().to_vec(),
        ],
        None => vec![learner.mixture().classify(&tinted(3, 64))?.iter().map(|&label| label as u8).collect()],
    };
    Ok((events, outputs))
}

/// The oracle is training itself: a key is named if and only if no other value changes the result.
#[test]
fn exactly_the_keys_that_change_nothing_are_named() {
    let short = "pruning.max_experts=2 pruning.samples=16 schedule.final_student_updates=4 schedule.min_updates=12";
    let fixed = "trigger.first_freeze=4 trigger.interval=3 trigger.samples=16 pruning.action=discard";
    let mut mismatches = Vec::new();
    // The last column has the keys that this stream does not bring into play, or that have no other valid value.
    for (method, settings, idle_keys) in [
        (Method::KiamVae, "", &["pruning.min_", "schedule.tiny_memory"][..]),
        (Method::CgkdGan, fixed, &["schedule.tiny_memory"]),
        (Method::CnDpm, "student.objective=disentangle", &["pruning", "memory.kind", "vae.shared_encoder"]),
        (Method::ReservoirDdpm, "diffusion.process=ddpm-linear", &["schedule.tiny_memory"]),
    ] {
        let assignments = tiny(&method.to_string()).join(" ") + " " + short + " " + settings;
        let config = Config::new(method, Preset::Default).with(assignments.split_whitespace()).unwrap();
        let expected = record_run(&config).unwrap();
        // The learner does not read the first three, the images fix the size, and Muon skips networks as narrow as these.
        let is_tested =
            |key: &str| !["method", "shuffle", "run.", "size", "muon_rate"].iter().any(|name| key.contains(name));
        for (key, value) in Overrides::of(&config.to_table().unwrap()).0.into_iter().filter(|(key, _)| is_tested(key)) {
            let is_named = config.explain_unused(&key, Purpose::Training).is_some();
            if !is_named && idle_keys.iter().any(|prefix| key.starts_with(prefix)) {
                continue;
            }
            let change = |other| config.overridden(&Overrides(vec![(key.clone(), other)])).ok();
            let mut changed =
                list_other_values(&key, &value).into_iter().filter_map(change).take(if is_named { 1 } else { 5 });
            let has_effect = changed.any(|config| !record_run(&config).is_ok_and(|actual| actual == expected));
            if is_named == has_effect {
                mismatches.push(format!("{method}: {key} has an effect: {has_effect}"));
            }
        }
    }
    assert!(mismatches.is_empty(), "{mismatches:#?}");
}
