//! Migrating stored state to the current format. Checksums are verified first, on the state as it was written.

use serde_json::{Value, json};

use crate::{Result, State};

/// Adds each of `fields` that the object at the JSON `pointer` lacks. Does nothing if there is no such object.
pub fn insert_missing_fields(value: &mut Value, pointer: &str, fields: Value) {
    if let (Some(Value::Object(object)), Value::Object(fields)) = (value.pointer_mut(pointer), fields) {
        fields.into_iter().for_each(|(name, field)| _ = object.entry(name).or_insert(field));
    }
}

fn migrate_value(state: State, key: &str, fields: Value) -> Result<State> {
    let mut value = state.value(key)?;
    insert_missing_fields(&mut value, "", fields);
    state.with_value(key, &value)
}

/// Migrates the record of an expert, which is stored under `key`, from the version `format`.
pub(crate) fn migrate_record(state: State, key: &str, format: u32) -> Result<State> {
    if format == 1 { migrate_value(state, key, json!({"routed": false})) } else { Ok(state) }
}

/// Migrates the learner's part of a checkpoint from the version `format`.
pub(crate) fn migrate_checkpoint(state: State, format: u32) -> Result<State> {
    let state = migrate_record(state, "learner.active.record", format)?;
    if format == 1 { migrate_value(state, "learner.counters", json!({"rehearsed": 0})) } else { Ok(state) }
}
