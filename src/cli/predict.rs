//! `predict`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;
use serde::Serialize;
use serde_json::json;
use tfcl::core::{Error, Result};
use tfcl::data::ImageSet;
use tfcl::data::output::Overwrite;
use tfcl::text::{escape_control_characters, print_diagnostic, write_csv};
use tfcl::{Classifier, Resources, progress};

use super::Reply;
use super::files::{Force, Trained, expect_extension, reply_written};

/// Images read at a time.
const CHUNK: usize = 256;

#[derive(Args)]
pub struct Predict {
    #[command(flatten)]
    trained: Trained,
    /// A folder, an image, a .npy file, or a data set such as mnist:test.
    images: String,
    /// Only the first so many.
    #[arg(long)]
    count: Option<NonZeroUsize>,
    /// Write the classes to this new .csv file, and not to the screen.
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    force: Force,
}

/// One image's class. A damaged file has none.
#[derive(Serialize)]
struct Prediction<'a> {
    image: String,
    class: Option<&'a str>,
}

impl Predict {
    pub fn run(self, resources: &Resources) -> Result<Reply> {
        let claim_file = |out| expect_extension(out, "csv").and_then(|()| self.force.claim_file(out, Overwrite::Never));
        let file = self.out.as_deref().map(claim_file).transpose()?;
        let classifier = self.trained.open()?.classifier(resources)?;
        let set = ImageSet::open(&self.images, &resources.data(), Some(classifier.config.size))?;
        let predictions = self.label(&classifier, &set.first(self.count.map_or(usize::MAX, usize::from)))?;
        let Some(file) = file else {
            let line = |Prediction { image, class }: &Prediction| {
                [image, class.unwrap_or("-")].map(escape_control_characters).join("\t")
            };
            let lines: Vec<_> = predictions.iter().map(line).collect();
            return Reply::new(json!({"predictions": predictions}), lines.join("\n"));
        };
        let rows = predictions.iter().map(|Prediction { image, class }| [image, class.unwrap_or_default()]);
        file.write_with(|out| write_csv(out, [["image", "class"]].into_iter().chain(rows)))?;
        reply_written(file.get_path(), &format!("{} rows to ", predictions.len()), json!({"count": predictions.len()}))
    }

    fn label<'a>(&self, classifier: &'a Classifier, set: &ImageSet) -> Result<Vec<Prediction<'a>>> {
        let (bar, mut predictions) = (progress::bar(set.len() as u64), Vec::new());
        for batch in set.batches(CHUNK) {
            let batch = batch?;
            batch.skipped.iter().for_each(|file| bar.suspend(|| print_diagnostic(file)));
            let mut classes = classifier.predict(&batch.images)?.into_iter();
            for position in predictions.len()..batch.next as usize {
                let is_damaged = batch.skipped_positions.contains(&(position as u64));
                let file = set.origin(position).and_then(|(file, _)| file);
                let mut image = file.map_or_else(|| self.images.clone(), |file| file.display().to_string());
                image.extend(set.get_index_in_file(position).map(|index| format!("[{index}]")));
                predictions.push(Prediction { image, class: if is_damaged { None } else { classes.next() } });
            }
            bar.set_position(batch.next);
        }
        if predictions.iter().all(|prediction| prediction.class.is_none()) {
            return Err(Error::file(&self.images, "holds only damaged files"));
        }
        Ok(predictions)
    }
}
