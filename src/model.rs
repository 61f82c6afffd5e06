//! A trained teacher and student, from a run or from an exported file.

use std::path::Path;

use ndarray::{Array1, Array2, s};
use tfcl_core::{Error, Images, Mixture, Result, Seed, State, Student};
use tfcl_nn::Backend;

use crate::{Config, Direction, Memorization, Resources, Stored, stored};

/// What was learned, ready to sample from.
///
/// ```no_run
/// let model = tfcl::Model::load("model.safetensors", &tfcl::nn::Backend::Cpu)?;
/// let images = model.teacher.sample(64, tfcl::core::Seed::new(0))?;
/// tfcl::data::output::write_grid("samples.png", &images, 8)?;
/// # Ok::<(), tfcl::core::Error>(())
/// ```
pub struct Model {
    /// The settings that it was trained with.
    pub config: Config,
    /// The mixture of experts.
    pub teacher: Mixture,
    /// The student.
    pub student: Box<dyn Student>,
}

impl Model {
    /// Reads a run's folder, or a file that [`Model::export`] wrote.
    pub fn load(path: impl AsRef<Path>, backend: &Backend) -> Result<Self> {
        Stored::open(path)?.model(backend)
    }

    /// Measures how much it copies its training images. Returns `None` for an exported file, which stores none.
    pub fn measure_memorization(&self) -> Result<Option<Memorization>> {
        Memorization::measure(&self.teacher, Some(self.student.as_ref()))
    }

    /// Writes one safetensors file with the settings and the averaged weights: no optimiser state and no real image.
    /// The weights can still reproduce images: see [`Model::measure_memorization`].
    pub fn export(&self, path: impl AsRef<Path>) -> Result<()> {
        let student =
            stored::frozen(self.student.as_ref(), &mut self.config.new_student(Seed::new(0), &Backend::Cpu)?)?;
        let (make, rest) = (self.config.experts(&Resources::default())?, State::new().with_child("student", student));
        stored::export(path.as_ref(), &self.config, &self.teacher, &make, rest)
    }

    /// For each pair of an image of `from` and one of `to`, `steps` images along the line between their latents.
    pub fn interpolate(&self, from: &Images, to: &Images, steps: usize) -> Result<Images> {
        let (from, to) = (self.student.encode(from)?, self.student.encode(to)?);
        let pairs = from.rows().into_iter().zip(to.rows());
        let rows = pairs.flat_map(|(a, b)| spaced(0.0, 1.0, steps).map(move |share| &a * (1.0 - share) + &b * share));
        self.decode(rows.collect())
    }

    /// KIAM §5.5: for each of `directions`, `steps` versions of the first image of `image`, moved along it.
    pub fn traverse(&self, image: &Images, directions: &[Direction], steps: usize) -> Result<Images> {
        let codes = self.student.encode(image)?;
        if codes.is_empty() || directions.iter().any(|direction| direction.unit.len() != codes.ncols()) {
            return Err(Error::input(format!(
                "traversing needs an image, and directions of {} latents",
                codes.ncols()
            )));
        }
        let (code, mut rows) = (codes.row(0), Vec::new());
        for Direction { unit, range: [first, last] } in directions {
            rows.extend(spaced(*first, *last, steps).map(|place| unit * (place - unit.dot(&code)) + code));
        }
        self.decode(rows)
    }

    fn decode(&self, rows: Vec<Array1<f32>>) -> Result<Images> {
        let mut latents = Array2::zeros((rows.len(), self.config.student.latents));
        rows.iter().enumerate().for_each(|(i, row)| latents.slice_mut(s![i, ..]).assign(row));
        self.student.decode(latents.view())
    }
}

fn spaced(first: f32, last: f32, count: usize) -> impl Iterator<Item = f32> {
    (0..count).map(move |i| first + (last - first) * i as f32 / (count - 1).max(1) as f32)
}
