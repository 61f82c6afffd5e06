//! Buffers keep what they promise, however the stream is cut.

use tfcl_core::{Fifo, Images, Memory, Mixed, Reservoir, Result, Seed, Shape};

const PIXEL: Shape = Shape { height: 1, width: 1, channels: 1 };

fn items(range: std::ops::Range<u8>) -> Images {
    Images::new(PIXEL, range.collect()).unwrap()
}

#[test]
fn a_fifo_keeps_the_newest_across_a_batch_that_straddles_its_capacity() -> Result<()> {
    let mut fifo = Fifo::new(PIXEL, 5);
    for batch in [0..3, 3..7, 7..8, 8..20] {
        let newest: Vec<_> = (batch.end.max(5) - 5..batch.end).collect();
        fifo.offer(&items(batch), Seed::new(0))?;
        let mut kept = fifo.images().bytes().to_vec();
        kept.sort_unstable();
        assert_eq!(kept, newest);
    }
    Ok(())
}

#[test]
fn a_reservoir_keeps_every_item_with_probability_k_over_n() -> Result<()> {
    const TRIALS: u64 = 8000;
    for (capacity, cuts) in [(1, vec![0, 2]), (1, vec![0, 1, 2]), (4, vec![0, 3, 7, 10])] {
        let mut counts = vec![0.0; usize::from(cuts[cuts.len() - 1])];
        for trial in 0..TRIALS {
            let mut reservoir = Reservoir::new(PIXEL, capacity);
            for cut in cuts.windows(2) {
                reservoir.offer(&items(cut[0]..cut[1]), Seed::new(trial).at(cut[0].into()))?;
            }
            reservoir.images().bytes().iter().for_each(|&item| counts[usize::from(item)] += 1.0);
        }
        let expected = capacity as f64 / counts.len() as f64;
        // Four standard errors.
        assert!(counts.iter().all(|count| (count / TRIALS as f64 - expected).abs() < 0.023), "{counts:?}");
    }
    Ok(())
}

#[test]
fn a_mixed_buffer_keeps_the_newest_and_a_uniform_sample_of_the_rest() -> Result<()> {
    let mut shares = [0.0_f64; 11];
    for trial in 0..8000 {
        let mut mixed = Mixed::new(PIXEL, 6);
        [0..4, 4..9, 9..11]
            .into_iter()
            .zip(0..)
            .try_for_each(|(cut, i)| mixed.offer(&items(cut), Seed::new(trial).at(i)))?;
        mixed.images().bytes().iter().for_each(|&item| shares[usize::from(item)] += 1.0 / 8000.0);
    }
    assert!(shares[..8].iter().all(|share| (share - 3.0 / 8.0).abs() < 0.023), "{shares:?}");
    assert!(shares[8..].iter().all(|share| (share - 1.0).abs() < 1e-9), "{shares:?}");
    Ok(())
}

#[test]
fn images_of_another_shape_are_refused() {
    let error = Fifo::new(Shape::rgb(8), 4).offer(&items(0..3), Seed::new(0)).unwrap_err();
    assert_eq!(error.to_string(), "expected 8 x 8 x 3 images, got 1 x 1 x 1");
}

#[test]
fn labels_stay_with_their_images() -> tfcl_core::Result<()> {
    let shape = Shape { height: 1, width: 1, channels: 1 };
    let images = Images::new(shape, (0..200).collect())?.with_labels((1000..1200).collect())?;
    let (mut memory, mut restored) = (Mixed::new(shape, 20), Mixed::new(shape, 20));
    (0..).zip(images.batches(7)).try_for_each(|(i, batch)| memory.offer(&batch, Seed::new(i)))?;
    restored.load(&memory.save()?)?;
    let drawn = tfcl_core::Pool::of(restored.images()).draw(50, Seed::new(0))?.take_front(30);
    assert_eq!(drawn.labels()?, drawn.bytes().iter().map(|&byte| 1000 + u32::from(byte)).collect::<Vec<_>>());
    assert!(memory.offer(&images.unlabelled(), Seed::new(0)).is_err());
    Ok(())
}
