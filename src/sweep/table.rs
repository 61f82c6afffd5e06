//! The mean and the spread over seeds, as CSV and as Markdown.

use std::fs::File;

use serde_json::Value;
use tfcl_core::{Error, Result};
use tfcl_data::output::{OutputFile, Overwrite};

use super::Sweep;
use crate::eval::Features;
use crate::text::{encode_csv, markdown_text};

const LOCK: &str = ".lock";

/// Each figure's name, its place in an evaluation and its decimals. `{}` is the kind of distance.
const FIGURES: [(&str, &str, usize); 18] = [
    ("experts", "/experts", 1),
    ("teacher {}", "/overall/teacher/value", 2),
    ("kernel distance", "/kernel_distance", 4),
    ("precision", "/precision", 2),
    ("recall", "/recall", 2),
    ("novelty of samples", "/novelty/samples/1", 1),
    ("novelty of test images", "/novelty/test/1", 1),
    ("student {}", "/overall/student/value", 2),
    ("reconstruction {}", "/overall/reconstruction/value", 2),
    ("PSNR", "/overall/psnr", 2),
    ("SSIM", "/overall/ssim", 3),
    ("mean reconstruction {}", "/mean_reconstruction", 2),
    ("accuracy", "/accuracy", 4),
    ("training accuracy", "/training_accuracy", 4),
    ("forgetting", "/forgetting", 4),
    ("missed", "/shifts/missed", 1),
    ("false", "/shifts/false", 1),
    ("minutes", "/minutes", 1),
];

/// The mean of some values and their sample standard deviation, each if there are enough.
fn summarise(values: &[f64]) -> [Option<f64>; 2] {
    let (count, mean) = (values.len() as f64, values.iter().sum::<f64>() / values.len() as f64);
    let deviation = (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0)).sqrt();
    [(count > 0.0).then_some(mean), (count > 1.0).then_some(deviation)]
}

impl Sweep {
    /// Fails if `results.csv` or `results.md` is a file that tfcl did not write.
    pub fn check_tables(&self) -> Result<()> {
        self.claim_tables().map(drop)
    }

    fn claim_tables(&self) -> Result<[OutputFile; 2]> {
        // Every sweep that wrote its tables here also left its lock file.
        let has_lock_file = self.out.join(LOCK).exists();
        let claim = |name, has_header| {
            let overwrite = if has_lock_file { Overwrite::OwnOrMatching(has_header) } else { Overwrite::Own };
            OutputFile::claim(self.out.join(name), overwrite.or_forced(self.force))
        };
        Ok([
            claim("results.csv", |text| text.starts_with("method,stream,"))?,
            claim("results.md", |text| text.starts_with("| method | stream | "))?,
        ])
    }

    /// Writes `results.csv` and `results.md` from the runs that have finished, and returns the Markdown.
    pub fn tabulate(&self) -> Result<String> {
        let [csv_file, markdown_file] = self.claim_tables()?;
        // The jobs of an array finish at the same time, and each writes the tables.
        std::fs::create_dir_all(&self.out).map_err(Error::io(&self.out))?;
        let lock_path = self.out.join(LOCK);
        let lock_file = File::options().create(true).append(true).open(&lock_path).map_err(Error::io(&lock_path))?;
        lock_file.lock().map_err(Error::io(&lock_path))?;

        let distance = if self.eval.features == Features::Inception { "FID" } else { "distance" };
        let results: Vec<_> = self.cells.iter().map(|cell| (cell, self.result(cell))).collect();
        let is_measured = |place: &str| {
            results
                .iter()
                .any(|(_, result)| result.as_ref().and_then(|result| result.pointer(place)?.as_f64()).is_some())
        };
        let columns: Vec<_> = FIGURES.into_iter().filter(|(_, place, _)| is_measured(place)).collect();
        let names: Vec<_> = columns.iter().map(|(name, ..)| name.replace("{}", distance)).collect();
        let labels: Vec<_> =
            ["method", "stream"].into_iter().chain(self.keys.iter().map(String::as_str)).chain(["runs"]).collect();
        let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
        let mut markdown = line(labels.iter().map(|label| markdown_text(label)).chain(names.clone()).collect());
        markdown += &line(vec!["---".to_owned(); labels.len() + names.len()]);
        let titles = names.iter().flat_map(|name| [format!("{name} mean"), format!("{name} sd")]);
        let mut records: Vec<Vec<_>> = vec![labels.iter().map(|label| label.to_string()).chain(titles).collect()];

        for seeds in results.chunk_by(|a, b| a.0.row == b.0.row) {
            let results: Vec<_> = seeds.iter().filter_map(|(_, result)| result.as_ref()).collect();
            let labels = [&seeds[0].0.row[..], &[results.len().to_string()]].concat();
            let figures = columns.iter().map(|&(_, place, decimals)| {
                let values: Vec<_> =
                    results.iter().filter_map(|result| result.pointer(place).and_then(Value::as_f64)).collect();
                (summarise(&values), decimals)
            });
            let shown = figures.clone().map(|(pair, decimals)| {
                pair.iter().flatten().map(|x| format!("{x:.decimals$}")).collect::<Vec<_>>().join(" ± ")
            });
            markdown += &line(labels.iter().map(|label| markdown_text(label)).chain(shown).collect());
            let numbers = figures.flat_map(|(pair, _)| pair.map(|x| x.map_or_else(String::new, |x| x.to_string())));
            records.push(labels.into_iter().chain(numbers).collect());
        }
        csv_file.write_bytes(&encode_csv(records.iter().map(|record| record.iter().map(String::as_str)))?)?;
        markdown_file.write_bytes(markdown.as_bytes())?;
        Ok(markdown)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_spread_is_the_sample_standard_deviation() {
        assert_eq!(summarise(&[1.0, 3.0, 5.0]), [Some(3.0), Some(2.0)]);
        assert_eq!(summarise(&[4.0]), [Some(4.0), None]);
        assert_eq!(summarise(&[]), [None, None]);
    }
}
