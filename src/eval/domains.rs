//! The figures of each domain.

use ndarray::Array2;
use tfcl_core::Result;
use tfcl_data::Scenario;
use tfcl_metrics::{psnr, ssim};

use super::judge::{Described, Judge, sort_into, stack};
use super::{COUNT, EvalSettings, Only, Scores, mean_psnr, skip_damaged};
use crate::Model;

/// The scores of each domain, and the student's over all of them. `samples` are the features of the teacher's samples
/// and of the student's, if those are to be shared out among the domains.
pub fn score(
    model: &Model,
    streams: &[Scenario],
    judge: &Judge,
    settings: EvalSettings,
    samples: Option<(&Array2<f32>, &Array2<f32>)>,
) -> Result<(Vec<Scores>, Scores)> {
    let each =
        (settings.count.unwrap_or(COUNT) / streams.iter().map(|stream| stream.domains().len()).sum::<usize>()).max(2);
    let (mut scores, mut reals, mut rebuilt) = (Vec::new(), Vec::new(), Vec::new());
    for stream in streams {
        for (index, domain) in stream.domains().iter().enumerate() {
            let Some(test) = skip_damaged(stream.test_images(index, each))? else {
                scores.push(Scores::of_copies(&domain.name, domain.held_out, f64::NAN, f64::NAN));
                continue;
            };
            let copies = model.student.reconstruct(&test)?;
            let similarity = ssim(&test, &copies)?.iter().sum::<f64>() / test.len() as f64;
            let mut own =
                Scores::of_copies(&domain.name, domain.held_out, mean_psnr(&psnr(&test, &copies)?), similarity);
            if settings.only != Some(Only::Teacher) {
                let train = (domain.held_out && settings.only.is_none()).then(|| stream.train_images(index, each));
                let train = train.map(skip_damaged).transpose()?.flatten();
                let (real, copies) = (judge.real(&test, train.as_ref())?, judge.lasting(&copies)?);
                own.reconstruction = real.distance(&copies)?;
                reals.push(real);
                rebuilt.push(copies);
            }
            scores.push(own);
        }
    }

    let mut scored: Vec<_> = scores.iter_mut().filter(|scores| !scores.psnr.is_nan()).collect();
    let mean = |of: fn(&Scores) -> f64| scored.iter().map(|scores| of(scores)).sum::<f64>() / scored.len() as f64;
    let held_out = scored.iter().all(|scores| scores.held_out);
    let mut overall = Scores::of_copies("overall", held_out, mean(|scores| scores.psnr), mean(|scores| scores.ssim));
    if let Some((teacher, student)) = samples {
        let reals: Vec<_> = reals.iter().collect();
        let [by_teacher, by_student] = [teacher, student].map(|samples| sort_into(samples, &reals));
        for (i, scores) in scored.iter_mut().enumerate() {
            (scores.teacher, scores.student) = (reals[i].distance(&by_teacher[i])?, reals[i].distance(&by_student[i])?);
            scores.teacher_share = Some(by_teacher[i].nrows() as f64 / teacher.nrows() as f64);
        }
        overall.teacher_share = Some(1.0);
        overall.reconstruction = Described::joined(&reals)?.distance(&stack(&rebuilt)?)?;
    }
    Ok((scores, overall))
}

impl Scores {
    fn of_copies(name: &str, held_out: bool, psnr: f64, ssim: f64) -> Self {
        let (teacher, teacher_share, student, reconstruction) = Default::default();
        Self { name: name.to_owned(), held_out, teacher, teacher_share, student, reconstruction, psnr, ssim }
    }
}
