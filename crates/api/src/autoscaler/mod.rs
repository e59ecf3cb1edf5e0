//! The three kinds of autoscaler. Each translates to core's one `Autoscaler`.

mod check;
mod conditions;
mod evpa;
mod kind;
mod mpa;
mod notes;
mod patch;
mod review;
mod status;
mod stored;
mod tuning;
mod vpa;

pub use check::{FieldError, Invalid};
pub use conditions::{ConditionType, Finding};
pub(crate) use evpa::EffectiveVerticalPodAutoscaler;
pub use kind::Kind;
pub(crate) use mpa::MultidimPodAutoscaler;
pub use notes::Notes;
pub use review::{Verdict, review};
pub use status::MemoryStyle;
pub use stored::{AutoscalerObject, ReplicaStatus, StoredAutoscaler};
pub use tuning::{KNOBS, Knob, Misread, tune};
pub(crate) use vpa::VerticalPodAutoscaler;
