//! Reading the settings and journals of every released format.
//!
//! The literals here are the values that format 1 implied. They must not follow the current defaults.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tfcl_core::format::insert_missing_fields;
use tfcl_core::{Error, Result, State};
use tfcl_data::{History, normalize_name};

use crate::Config;
use crate::run::Journal;

/// Reads the settings of an exported model, whose file has the version `format`.
pub(crate) fn read_config(state: &State, format: u32) -> Result<Config> {
    read_migrated(state, "settings", format, migrate_config)
}

/// Reads the journal of a checkpoint, whose file has the version `format`.
pub(crate) fn read_journal(state: &State, format: u32) -> Result<Journal> {
    let mut journal: Journal = read_migrated(state, "journal", format, migrate_journal)?;
    if format > 1 {
        journal.history = History::load(&state.child("history"))?;
    }
    Ok(journal)
}

fn read_migrated<T: DeserializeOwned>(state: &State, key: &str, format: u32, migrate: fn(&mut Value)) -> Result<T> {
    let mut value = state.value(key)?;
    if format == 1 {
        migrate(&mut value);
    }
    serde_json::from_value(value).map_err(|error| Error::state(key, format!("cannot be read: {error}")))
}

fn migrate_config(config: &mut Value) {
    let fields_by_pointer = [
        ("", json!({"shuffle": false, "expansion": "criterion"})),
        ("/schedule", json!({"rehearse": 0})),
        ("/run", json!({"show_private_images": false})),
        ("/diffusion", json!({"sampler_clips": true, "guidance": 0.0, "coarse_guidance": 1.0})),
        ("/gan/generator", json!({"headroom": 0.0})),
        ("/vae", json!({"local_latents": false})),
        ("/vae/decoder", json!({"headroom": 0.0})),
        ("/student", json!({"local_latents": false})),
        ("/student/decoder", json!({"headroom": 0.0})),
    ];
    fields_by_pointer.into_iter().for_each(|(pointer, fields)| insert_missing_fields(config, pointer, fields));
}

fn migrate_journal(journal: &mut Value) {
    journal.get_mut("config").into_iter().for_each(migrate_config);
    let fields = json!({
        "classes": [],
        "log_length": journal["log_lengths"][0],
        "rollbacks": [],
        "jobs": [],
        "pictures_screened": false,
    });
    insert_missing_fields(journal, "", fields);
    for class in iter_elements(journal, "classes") {
        if let Value::String(name) = class {
            *name = normalize_name(&name);
        }
    }
    for leg in iter_elements(journal, "legs") {
        // A stream that names a file or a directory has an absolute path in it.
        let public = leg["stream"].as_str().is_some_and(|stream| !stream.contains(std::path::is_separator));
        let fields = json!({"public": public, "format_1_fingerprint": leg["fingerprint"], "skipped_positions": []});
        insert_missing_fields(leg, "", fields);
    }
    for measurement in iter_elements(journal, "measurements") {
        insert_missing_fields(measurement, "", json!({"accuracy": [], "distilled_student": []}));
    }
}

fn iter_elements<'a>(object: &'a mut Value, key: &str) -> impl Iterator<Item = &'a mut Value> {
    object.get_mut(key).and_then(Value::as_array_mut).into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_class_names_are_normalized_as_those_of_sources_are() {
        let mut journal = json!({"classes": ["eel", "ka\u{308}fer"]});
        migrate_journal(&mut journal);
        assert_eq!(journal["classes"], json!(["eel", "k\u{e4}fer"]));
    }
}
