//! Changing settings by key, from a TOML file or from `KEY=VALUE`.

use std::io::Read;
use std::path::Path;

use serde::de::DeserializeOwned;
use tfcl_core::{Error, Result};
use toml::{Table, Value};

use super::{Config, Preset};

/// The largest settings file that is read.
const MOST_BYTES: u64 = 1 << 20;

/// Reads a TOML file of settings. Errors name the file and the line.
pub fn read_toml<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let mut text = String::new();
    let file = std::fs::File::open(path).map_err(Error::io(path))?;
    if file.take(MOST_BYTES + 1).read_to_string(&mut text).map_err(Error::io(path))? as u64 > MOST_BYTES {
        return Err(Error::file(path, "is over 1 MB, too large for a file of settings"));
    }
    toml::from_str(&text).map_err(|error| Error::file(path, error))
}

/// Values by their dotted keys. Later ones win.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Overrides(pub Vec<(String, Value)>);

impl Overrides {
    /// Every value in `table` and in the tables inside it.
    pub fn of(table: &Table) -> Self {
        let leaves = table.iter().flat_map(|(key, value)| match value {
            Value::Table(inner) => {
                Self::of(inner).0.into_iter().map(|(rest, value)| (format!("{key}.{rest}"), value)).collect()
            }
            _ => vec![(key.clone(), value.clone())],
        });
        Self(leaves.collect())
    }

    /// From `KEY=VALUE` texts. A value is TOML, but a word needs no quotes.
    pub fn parse(assignments: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let parse = |assignment: &str| {
            let (key, text) =
                assignment.split_once('=').ok_or_else(|| Error::setting(assignment, "expected KEY=VALUE"))?;
            Ok((key.trim().to_owned(), text.trim().parse().unwrap_or_else(|_| Value::from(text.trim()))))
        };
        assignments.into_iter().map(|assignment| parse(assignment.as_ref())).collect::<Result<_>>().map(Self)
    }
}

impl Config {
    /// These settings, changed by `KEY=VALUE` texts and checked.
    pub fn with(&self, assignments: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        self.overridden(&Overrides::parse(assignments)?)
    }

    /// These settings, changed and checked.
    pub fn overridden(&self, overrides: &Overrides) -> Result<Self> {
        let base = self.match_classifier_kind(overrides)?;
        let (mut all, mut table) = (Table::try_from(&base).map_err(Error::input)?, base.to_table()?);
        for (key, value) in &overrides.0 {
            if key == "method" && table.get(key) != Some(value) {
                return Err(Error::setting(
                    key,
                    format!("these are the settings of {value}, not of \"{}\"", self.method),
                ));
            }
            if let Some((kind @ ("gan" | "vae" | "diffusion"), _)) = key.split_once('.')
                && !table.contains_key(kind)
            {
                let problem = format!(
                    "unknown key: {} has no `{kind}` section. In a sweep, put it under `[for.METHOD]`",
                    self.method
                );
                return Err(Error::setting(key, problem));
            }
            *place(&mut table, key, key)? = value.clone();
        }
        all.extend(table);
        let config: Self = serde_path_to_error::deserialize(all)
            .map_err(|error| Error::setting(error.path().to_string(), error.inner().message()))?;
        config.validate()?;
        if config.classifier.is_some() && config.schedule.rehearse > 0 {
            return Err(Error::setting("schedule.rehearse", "must be 0 for a classifier, as samples have no labels"));
        }
        Ok(config)
    }

    /// The presets of one method can have different kinds of classifier. Returns these settings with the sections of
    /// the kind that `overrides` name, if they are a printed configuration.
    fn match_classifier_kind(&self, overrides: &Overrides) -> Result<Self> {
        let find_key = |prefix| overrides.0.iter().map(|(key, _)| key).find(|key| key.starts_with(prefix));
        if let (Some(_), Some(key)) = (find_key("method"), find_key("classifier.")) {
            for candidate in
                [self.clone(), Self::new(self.method, Preset::Default), Self::new(self.method, Preset::Paper)]
            {
                if place(&mut candidate.to_table()?, key, key).is_ok() {
                    return Ok(Self { classifier: candidate.classifier, vae: candidate.vae, ..self.clone() });
                }
            }
        }
        Ok(self.clone())
    }
}

/// The value in `table` at `rest`, which is the end of `key`.
fn place<'a>(table: &'a mut Table, rest: &str, key: &str) -> Result<&'a mut Value> {
    let (name, deeper) = rest.split_once('.').map_or((rest, None), |(name, deeper)| (name, Some(deeper)));
    let known = table.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
    match (table.get_mut(name), deeper) {
        (Some(Value::Table(inner)), Some(deeper)) => place(inner, deeper, key),
        (Some(Value::Table(_)), None) => Err(Error::setting(key, "is a section: set one of the keys in it")),
        (Some(value), None) => Ok(value),
        _ => Err(Error::setting(key, format!("unknown key; the keys beside `{name}` are {known}"))),
    }
}
