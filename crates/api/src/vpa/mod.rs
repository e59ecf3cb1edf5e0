//! The VerticalPodAutoscaler.

mod review;
mod spec;
mod status;
mod stored;
mod translate;

pub use review::{Verdict, review};
pub(crate) use spec::VerticalPodAutoscaler;
pub use status::{Condition, ConditionType, Finding, MemoryStyle};
pub use stored::{AutoscalerObject, StoredAutoscaler, api_resource};
pub use translate::{FieldError, Invalid};
