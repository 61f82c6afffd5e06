//! One self-contained page about a run.

mod chart;
mod history;

use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use history::History;
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};
use serde_json::{Value, json};
use tfcl_core::{Error, Result};
use tfcl_data::output::{OutputFile, Overwrite};
use tfcl_metrics::{Better, ForgettingMatrix};

use crate::eval::{Accuracy, Forgetting, format_score};
use crate::run::{Journal, PICTURES};
use crate::text::print_diagnostic;

const FILE: &str = "report.html";

/// Writes `report.html` into the run's `folder`, as of its last checkpoint, and returns its path. It fails if the user
/// has edited or replaced that file.
pub fn write(folder: &Path) -> Result<PathBuf> {
    write_forced(folder, false)
}

/// [`write()`], which with `force` replaces any file.
pub fn write_forced(folder: &Path, force: bool) -> Result<PathBuf> {
    let file = claim_file(folder, force)?;
    file.write_bytes(render_page(folder)?.as_bytes()).map(|()| file.get_path().to_owned())
}

/// [`write()`], except that a file of the user's is kept with a warning.
pub(crate) fn write_unless_edited(folder: &Path) -> Result<()> {
    match claim_file(folder, false) {
        Ok(file) => file.write_bytes(render_page(folder)?.as_bytes()),
        Err(error) => {
            print_diagnostic(format!("warning: `tfcl report` is skipped: {error}"));
            Ok(())
        }
    }
}

fn claim_file(folder: &Path, force: bool) -> Result<OutputFile> {
    let is_report = |page: &str| page.contains("\n<title>tfcl: ") && page.trim_end().ends_with("</pre>\n</html>");
    OutputFile::claim(folder.join(FILE), Overwrite::OwnOrMatching(is_report).or_forced(force))
}

fn render_page(folder: &Path) -> Result<String> {
    let (checkpoint, journal) = Journal::open(folder)?;
    let mut history = History::read(folder, &journal)?;
    if !history.is_complete {
        (history.learned, history.experts) = checkpoint.count_images()?;
    }
    let matrices = if journal.config.classifier.is_some() {
        vec![table(
            "Accuracy among all classes, on test images or, for a source that has none, on training images.",
            &Accuracy::matrix(&journal)?,
            &[],
        )]
    } else {
        let Forgetting { student_psnr, teacher_distance, distilled_student_psnr, .. } = Forgetting::of(&journal)?;
        vec![
            table("Student: PSNR of reconstructions, in dB. Higher is better.", &student_psnr, &distilled_student_psnr),
            table(
                "Teacher: Fréchet distance to the closest expert, on the built-in features. Lower is better.",
                &teacher_distance,
                &[],
            ),
        ]
    };
    let picture = |name: &str| {
        let png = journal.may_share_pictures().then(|| std::fs::read(folder.join(PICTURES).join(name)).ok())?;
        png.map(|png| BASE64_STANDARD.encode(png))
    };
    let experts = history
        .experts
        .iter()
        .map(|(id, seen)| json!({"id": id, "seen": seen, "picture": picture(&format!("expert-{id}.png"))}));
    let context = json!({
        "journal": journal,
        "finished": journal.is_finished(),
        "images": history.learned,
        "log_complete": history.is_complete,
        "shows_real_images": journal.may_show_real_images(),
        "memorization": journal.memorization.map(|memorization| memorization.to_string()),
        "rollbacks": journal.rollbacks.iter().map(ToString::to_string).collect::<Vec<_>>(),
        "score": history.score_chart(),
        "losses": history.loss_charts(),
        "changes": history.changes.iter().map(ToString::to_string).collect::<Vec<_>>(),
        "experts": experts.collect::<Vec<_>>(),
        "reconstructions": picture("reconstructions.png"),
        "classifies": journal.config.classifier.is_some(),
        "at": journal.measurements.iter().map(|measurement| measurement.at).collect::<Vec<_>>(),
        "matrices": matrices,
        "settings": journal.config.to_toml()?,
    });
    let mut templates = Environment::new();
    templates.set_undefined_behavior(UndefinedBehavior::Strict);
    // The name's ending turns on HTML escaping, which keeps file names text.
    let page = templates.render_named_str("report.html", include_str!("report/page.html"), Serde(&context));
    page.map_err(|error| Error::file(folder.join(FILE), error))
}

/// A row per domain. A cell's shade says how much worse it is than the domain's best so far. `distilled` is a
/// last column that does not count towards forgetting.
fn table(title: &str, matrix: &ForgettingMatrix, distilled: &[f64]) -> Value {
    let sign = if matrix.better() == Better::Higher { 1.0 } else { -1.0 };
    let rows = matrix.domains().iter().enumerate().map(|(domain, name)| {
        let mut best = f64::MIN;
        let cells = matrix.rows().iter().map(|row| {
            row.get(domain).map(|score| {
                if score.is_nan() {
                    return json!({"text": format_score(*score, 2), "shade": "0"});
                }
                best = best.max(sign * score);
                let shade = ((best - sign * score) / score.abs().max(best.abs()).max(1e-9)).min(0.7);
                json!({"text": format!("{score:.2}"), "shade": format!("{shade:.2}")})
            })
        });
        let distilled = distilled.get(domain).map(|&score| format_score(score, 2));
        json!({"name": name, "cells": cells.collect::<Vec<_>>(), "distilled": distilled})
    });
    json!({
        "title": title,
        "rows": rows.collect::<Vec<_>>(),
        "has_distilled": !distilled.is_empty(),
        "forgetting": matrix.forgetting().map(|mean| format!("{mean:.2}")),
    })
}
