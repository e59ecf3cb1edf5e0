//! Which running pods to replace, in what order, and how many at once.

mod allowance;
mod assess;

pub use allowance::{Allowance, Headcount, Refusal};
pub use assess::{Assessment, Trigger, UpdateSettings, assess};
