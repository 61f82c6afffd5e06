//! The models, images and outputs that commands name.

use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::json;
use tfcl::core::check::within;
use tfcl::core::{Error, Images, Result};
use tfcl::data::ImageSet;
use tfcl::data::output::{self, OutputFile, Overwrite};
use tfcl::text::{format_path, print_diagnostic};
use tfcl::{Model, Resources, Stored};

use super::Reply;

/// The most bytes of images that one command makes.
const MOST_BYTES: usize = 4 << 30;

pub fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
}

/// Keeps a slip of the hand from replacing a file of another kind.
pub fn expect_extension(out: &Path, extension: &str) -> Result<()> {
    if has_extension(out, extension) { Ok(()) } else { Err(Error::file(out, format!("must end in .{extension}"))) }
}

/// Rejects `-`, by which a user means standard output.
pub fn reject_dash(out: &Path) -> Result<()> {
    if out.as_os_str() == "-" {
        return Err(Error::input("`--out -` is not supported: tfcl does not write files to standard output"));
    }
    Ok(())
}

#[derive(Args, Clone, Copy)]
pub struct Force {
    /// Replace an existing output, even one that tfcl did not write.
    #[arg(long = "force")]
    pub is_set: bool,
}

impl Force {
    /// Claims `out`, whose existing file may be replaced as `overwrite` or this option allows.
    pub fn claim_file(self, out: &Path, overwrite: Overwrite) -> Result<OutputFile> {
        reject_dash(out)?;
        OutputFile::claim(out, overwrite.or_forced(self.is_set))
    }
}

/// Returns the reply of a command that wrote `out`. The text is "wrote", `contents` and the path, and the JSON has
/// `out` before the entries of `details`.
pub fn reply_written(out: &Path, contents: &str, details: serde_json::Value) -> Result<Reply> {
    let reply = Reply::new(json!({"out": out.to_string_lossy()}), format!("wrote {contents}{}", format_path(out)))?;
    Ok(reply.with_fields(details))
}

#[derive(Args)]
pub struct Trained {
    /// A run's folder, or an exported model.
    pub run: PathBuf,
}

impl Trained {
    pub fn load(&self, resources: &Resources) -> Result<Model> {
        self.open()?.model(&resources.backend)
    }

    pub fn open(&self) -> Result<Stored> {
        Stored::open(&self.run)
    }
}

/// Opens the images of a command that writes to `out`.
pub fn open(spec: &str, out: &Path, model: &Model, resources: &Resources) -> Result<ImageSet> {
    let set = ImageSet::open(spec, &resources.data(), Some(model.config.size))?;
    // In a directory, `--force` replaces the numbered files.
    if set.reads(out) || set.reads(&out.join("000000.png")) {
        return Err(Error::file(out, "holds images that are being read, which would be lost: choose another --out"));
    }
    Ok(set)
}

pub fn load(set: &ImageSet) -> Result<Images> {
    let (images, skipped) = set.load(None)?;
    skipped.iter().for_each(print_diagnostic);
    Ok(images)
}

#[derive(Args)]
pub struct Output {
    /// A .png for one grid, a .npy (uint8, N x H x W x 3), or else a folder for one PNG per image.
    #[arg(long, value_name = "PATH")]
    pub out: PathBuf,
    #[command(flatten)]
    force: Force,
}

impl Output {
    /// Refuses, before any work is done, what could not be written.
    pub fn check(&self, count: usize, model: &Model) -> Result<()> {
        within("count", count, 1..=MOST_BYTES / model.config.shape().values())?;
        if ["jpg", "jpeg", "gif", "webp", "bmp", "tif", "tiff", "npz"]
            .iter()
            .any(|other| has_extension(&self.out, other))
        {
            return Err(Error::file(&self.out, "images are written as .png, as .npy or into a folder"));
        }
        self.claim_file().map(drop)
    }

    /// Returns `None` if the output is a directory that may be written.
    fn claim_file(&self) -> Result<Option<OutputFile>> {
        reject_dash(&self.out)?;
        if has_extension(&self.out, "png") || has_extension(&self.out, "npy") {
            return self.force.claim_file(&self.out, Overwrite::Own).map(Some);
        }
        if !(self.force.is_set && self.out.is_dir()) {
            output::check_folder(&self.out)?;
        }
        Ok(None)
    }

    pub fn write(&self, images: &Images, columns: usize) -> Result<Reply> {
        match self.claim_file()? {
            Some(file) if has_extension(&self.out, "png") => {
                file.write_with(|out| output::write_grid(out, images, columns))
            }
            Some(file) => file.write_with(|out| output::write_npy(out, images)),
            None => output::write_numbered_files(&self.out, images),
        }?;
        reply_written(&self.out, &format!("{} images to ", images.len()), json!({"count": images.len()}))
    }
}
