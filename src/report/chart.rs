//! The coordinates of a line chart over the stream. The page draws it as SVG.

use serde::Serialize;

/// The most points of a line.
const BUCKETS: u64 = 600;
/// Room for the labels: left, right, above and below.
const MARGINS: [f64; 4] = [52.0, 20.0, 16.0, 20.0];

/// Values along a stream of known length, gathered into equal buckets.
pub struct Series {
    length: u64,
    keeps_peaks: bool,
    /// The last position in each, its value and how many went into it.
    buckets: Vec<(u64, f64, f64)>,
}

impl Series {
    pub fn means(length: u64) -> Self {
        Self { length: length.max(1), keeps_peaks: false, buckets: vec![(0, 0.0, 0.0); BUCKETS as usize + 1] }
    }

    /// Keeps each bucket's largest value, so that no alarm is averaged away.
    pub fn peaks(length: u64) -> Self {
        Self { keeps_peaks: true, ..Self::means(length) }
    }

    pub fn add(&mut self, at: u64, value: f64) {
        let (last, kept, count) = &mut self.buckets[(at.min(self.length) * BUCKETS / self.length) as usize];
        (*last, *count) = (at, *count + 1.0);
        *kept = if self.keeps_peaks && *count > 1.0 { kept.max(value) } else { *kept + (value - *kept) / *count };
    }

    fn points(&self) -> impl Iterator<Item = (u64, f64)> {
        self.buckets.iter().filter(|bucket| bucket.2 > 0.0).map(|&(at, value, _)| (at, value))
    }
}

#[derive(Serialize)]
pub struct Chart {
    title: String,
    size: [f64; 2],
    /// The plot's left, right, top and bottom.
    frame: [f64; 4],
    lines: Vec<String>,
    x_ticks: Vec<(f64, String)>,
    y_ticks: Vec<(f64, String)>,
    marks: Vec<(f64, String)>,
}

/// Round numbers from `low` to `high`, at most six, each with its label.
fn ticks(low: f64, high: f64) -> impl Iterator<Item = (f64, String)> {
    let power = 10_f64.powf(((high - low) / 5.0).log10().floor());
    let step = [1.0, 2.0, 5.0]
        .map(|factor| factor * power)
        .into_iter()
        .find(|step| (high - low) / step <= 5.0)
        .unwrap_or(10.0 * power);
    let digits = (-step.log10().floor()).max(0.0) as usize;
    ((low / step).ceil() as i64..=(high / step).floor() as i64)
        .map(move |i| (i as f64 * step, format!("{:.digits$}", i as f64 * step)))
}

impl Chart {
    /// A chart of `series`, unless they are empty.
    pub fn new(
        title: &str,
        size: [f64; 2],
        series: &[&Series],
        marks: impl Iterator<Item = (u64, String)>,
    ) -> Option<Self> {
        let values = || series.iter().flat_map(|series| series.points().map(|(_, value)| value));
        let (low, high) = (values().reduce(f64::min)?.min(0.0), values().reduce(f64::max)?);
        let (high, length) = (high.max(low + 1e-6), series[0].length as f64);
        let frame @ [left, right, top, bottom] = [MARGINS[0], size[0] - MARGINS[1], MARGINS[2], size[1] - MARGINS[3]];
        let x = |at: f64| (left + (right - left) * at / length).round();
        let y = |value: f64| (10.0 * (bottom + (top - bottom) * (value - low) / (high - low))).round() / 10.0;
        let line =
            |series: &&Series| series.points().map(|(at, value)| format!("{},{} ", x(at as f64), y(value))).collect();
        Some(Self {
            title: title.to_owned(),
            size,
            frame,
            lines: series.iter().map(line).collect(),
            x_ticks: ticks(0.0, length).map(|(at, label)| (x(at), label)).collect(),
            y_ticks: ticks(low, high).map(|(value, label)| (y(value), label)).collect(),
            marks: marks.map(|(at, label)| (x(at as f64), label)).collect(),
        })
    }
}
