//! Which running pods to resize or replace, in what order, and how many at once.
//!
//! ```text
//! snapshot ─► assess: should the pod change? ─► decide: how, or why not? ─► Plan::next: may it now?
//!                                                                            ▲         │
//!                                                                 Plan::record ◄─ the API call
//! ```

mod assess;
mod budget;
mod change;
mod decide;
mod floors;
mod in_place;
mod input;
mod nodes;
mod plan;
mod replace;
mod resize;
mod restore;
mod rollback;
mod room;
mod settings;
mod snapshot;
mod verdict;
mod workload;

pub use assess::{Assessment, Trigger, assess};
pub use budget::{Disruption, DisruptionBudget, ReplicaCounts};
pub use change::{Action, Change, Decision, Resize};
pub use decide::decide;
pub use input::{UpdateInput, WorkloadState};
pub use nodes::{NodeRequests, NodeRoom, Nodes};
pub use plan::{Plan, PodIndex, Step};
pub use restore::{NotInPlace, RestoreInput, RestorePace, RestoreStep, restore_step};
pub use settings::UpdateSettings;
pub use snapshot::{
    AutoscalerSnapshot, ControllerKind, ControllerSnapshot, DeploymentStrategy, PodSnapshot,
    TargetSnapshot, WorkloadSnapshot,
};
pub use verdict::{KeepReason, Outcome, Update, Verdict};
pub use workload::WorkloadPlan;
