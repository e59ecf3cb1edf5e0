//! An estimator that follows the workload, for pods that are resized in place.
//!
//! ```text
//! samples ─► record: peaks of the last hour and week ─► demand: what is wanted now
//!                                                            │
//!                                   the published target ─► pace: move there, or stay
//! ```
//!
//! The constants in `demand` and `pace` were fitted together, as docs/estimators.md describes.

mod course;
mod demand;
mod limit_floor;
mod pace;
mod peaks;
mod record;

pub(super) use course::{Terms, course, note_course};
pub(super) use demand::Circumstances;
pub(super) use limit_floor::limit_floor;
pub use pace::Waste;
pub use peaks::Peak;
pub(super) use record::Record;
pub use record::{SavedPeaks, SavedRecord};
