//! The recommender: learns what containers use, and writes status and checkpoints.

mod backfill;
mod checkpoints;
mod findings;
mod flags;
mod intake;
mod metrics;
mod ooms;
mod pass;
mod publish;
mod replicas;
mod roster;
mod routine;
mod rules;
mod subjects;
#[cfg(test)]
mod vectors;

use std::process::ExitCode;

use plimsoll_cluster::{Process, cache::Watches, run_passes};
use plimsoll_usage::prometheus::Prometheus;

use flags::Flags;
use pass::Recommender;

fn main() -> ExitCode {
    plimsoll_cluster::main(async |flags: Flags, process: Process| {
        let watches = Watches::new(&process);
        let prometheus = (flags.uses_prometheus())
            .then(|| Prometheus::new(&flags.prometheus, &process.registry))
            .transpose()?;
        let recommender = Recommender::start(&flags, &process, &watches, prometheus.as_ref())?;
        let recommender = rules::WithRules::new(recommender, &flags, &process, prometheus)?;
        let interval = flags.recommender_interval;
        run_passes(
            &process,
            &watches,
            &flags.election,
            "vpa-recommender-lease",
            interval,
            recommender,
        )
        .await
    })
}
