//! Data set readers, image folders and benchmark streams for tfcl.
//!
//! A [`Scenario`] is a stream of RGB images of one size, together with the labels, boundaries and test images that
//! only an evaluator may know. An [`ImageSet`] is a plain list of images to score or encode. [`output`] writes images.
//!
//! ```
//! use tfcl_data::{Options, Scenario};
//!
//! // Embedded in the crate: 4,000 MNIST digits, then 4,000 Fashion-MNIST clothes.
//! let scenario = Scenario::open("sample", &Options::default())?;
//! assert_eq!(scenario.segments()[1].range, 4000..8000);
//!
//! let mut seen = 0;
//! for images in scenario.stream() {
//!     seen += images?.len();
//! }
//! assert_eq!(seen, 8000);
//! # Ok::<(), tfcl_core::Error>(())
//! ```

mod archive;
mod batches;
#[cfg(feature = "candle-datasets")]
pub mod candle;
mod canvas;
mod collection;
mod decode;
mod description;
pub mod download;
mod folder;
pub mod formats;
mod identity;
mod image_set;
mod labelled;
mod labels;
pub mod limits;
mod names;
mod npy;
mod options;
mod origin;
pub mod output;
mod part;
mod playlist;
mod range;
mod resize;
mod samples;
mod scenario;
mod sets;
mod source;
mod spec;
mod storage;
mod tracking;

pub use batches::{Batch, Batches};
pub use folder::EXTENSIONS;
pub use image_set::ImageSet;
pub use labelled::Labelled;
pub use names::normalize_name;
pub use options::Options;
pub use scenario::{Domain, Scenario, Segment};
pub use source::Skipped;
pub use tracking::{HashCache, History, TrackedScenario, relocate_stream};
