//! Which running pods to resize or replace, in what order, and how many at once.
//!
//! ```text
//! assess: should it change? ─► decide: how, or why not? ─► Allowance: is there room for that now?
//!                                 └─ Breaker: did the last replacements do any good?
//! ```

mod allowance;
mod assess;
mod breaker;
mod decide;
mod hold;
mod in_place;
mod replace;
mod step;

pub use allowance::{Allowance, Cost, Headcount, Refusal};
pub use assess::{Assessment, Trigger, UpdateSettings, assess, assessed_alike};
pub use breaker::{Breaker, BreakerSettings, Fault, Gate, Member, Pause, Trial};
pub use decide::{Case, Decision, Rules, WorkloadState};
pub use hold::{Hold, NoSurge};
pub use step::{Action, Resize, Step};
