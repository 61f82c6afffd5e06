//! Choosing classes and splitting them into groups.

use tfcl_core::{Error, Result};

use crate::names::{join_names, normalize_name};
use crate::part::{Class, Plan};

/// The groups that `plan` asks for, as positions in `classes`, or `None` for the whole source.
pub(super) fn groups(plan: &Plan, classes: &[String]) -> Result<Option<Vec<Vec<usize>>>> {
    let key = match (&plan.classes, plan.split) {
        (None, None) => return Ok(None),
        (None, _) => "split",
        _ => "classes",
    };
    if classes.is_empty() {
        return Err(Error::setting(key, "needs labels: a subdirectory for each class, or `labels`"));
    }
    let chosen: Vec<_> = match &plan.classes {
        Some(wanted) => wanted.iter().map(|class| position(class, classes)).collect::<Result<_>>()?,
        None => (0..classes.len()).collect(),
    };
    let mut seen = vec![false; classes.len()];
    if let Some(&class) = chosen.iter().find(|&&class| std::mem::replace(&mut seen[class], true)) {
        return Err(Error::setting(key, format!("names `{}` twice", classes[class])));
    }
    if chosen.is_empty() {
        return Err(Error::setting(key, "is empty"));
    }
    let count = plan.split.unwrap_or(1);
    tfcl_core::check::within("split", count, 1..=chosen.len())?;
    let edge = |group: usize| (group * chosen.len()).div_ceil(count);
    Ok(Some((0..count).map(|group| chosen[edge(group)..edge(group + 1)].to_vec()).collect()))
}

/// A number is a position, unless the classes are themselves called by numbers.
fn position(class: &Class, classes: &[String]) -> Result<usize> {
    let (found, wanted) = match class {
        Class::Name(name) => (classes.iter().position(|class| *class == normalize_name(name)), name.clone()),
        Class::Number(number) if classes.iter().all(|class| class.parse::<i64>().is_ok()) => {
            (classes.iter().position(|class| class.parse() == Ok(*number)), number.to_string())
        }
        Class::Number(number) => (usize::try_from(*number).ok().filter(|&at| at < classes.len()), number.to_string()),
    };
    found.ok_or_else(|| {
        let (count, known) = (classes.len(), join_names(classes, 20));
        Error::setting("classes", format!("there is no class `{wanted}` among these {count}: {known}"))
    })
}
