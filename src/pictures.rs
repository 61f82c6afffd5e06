//! The grids that show what a learner knows.

use std::path::Path;

use tfcl_core::{Images, Learner, Member, Mixture, Result, Seed, Student};
use tfcl_data::output::{grid, write_grid};

/// Images in a row of every grid.
pub const COLUMNS: usize = 16;
/// Samples shown of each expert.
const SAMPLES: usize = 3 * COLUMNS;

/// A grid of one expert's samples.
pub fn samples(mixture: &Mixture, member: &Member) -> Result<Images> {
    arrange_samples(&*mixture.current_samples(member, SAMPLES, Seed::new(0).derive("pictures"))?)
}

/// A grid of the first few of `images`.
pub(crate) fn arrange_samples(images: &Images) -> Result<Images> {
    grid(&images.slice(0..SAMPLES.min(images.len())), COLUMNS)
}

/// For each of `sets`, a row of its images above a row of the student's reconstructions.
pub fn reconstructions<'a>(
    student: &dyn Student,
    sets: impl IntoIterator<Item = &'a Images>,
) -> Result<Option<Images>> {
    let mut rows: Option<Images> = None;
    for set in sets.into_iter().filter(|set| !set.is_empty()) {
        let shown = set.select((0..COLUMNS).map(|i| i * set.len() / COLUMNS));
        let rows = rows.get_or_insert_with(|| Images::empty(set.shape()));
        rows.append(&shown)?;
        rows.append(&student.reconstruct(&shown)?)?;
    }
    rows.map(|rows| grid(&rows, COLUMNS)).transpose()
}

/// Writes `expert-N.png` for each expert, and `reconstructions.png` of `sets`, into `folder`.
pub fn write_all(folder: &Path, learner: &Learner, sets: &[Images]) -> Result<()> {
    let mixture = learner.mixture();
    for member in mixture.trained() {
        let picture = samples(mixture, member)?;
        write_grid(folder.join(format!("expert-{}.png", member.id())), &picture, 1)?;
    }
    let picture = learner.student().map(|student| reconstructions(student, sets)).transpose()?.flatten();
    picture.map_or(Ok(()), |picture| write_grid(folder.join("reconstructions.png"), &picture, 1))
}
