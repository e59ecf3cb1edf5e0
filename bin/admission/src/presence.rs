//! Keeps the cluster aware of the webhook: its certificate current, itself registered, its Lease fresh.

use std::time::Duration;

use plimsoll_cluster::{Process, describe, lease::Heartbeat};
use tokio::time::{Instant, sleep};
use tracing::warn;

use crate::{flags::Flags, registration::Registration, tls::Tls};

const TICK: Duration = Duration::from_secs(1);

pub(crate) struct Presence {
    tls: Tls,
    registration: Option<Registration>,
    lease: Heartbeat,
    lease_interval: Duration,
}

impl Presence {
    pub(crate) fn new(flags: &Flags, process: &Process, tls: Tls) -> Self {
        Self {
            tls,
            registration: flags
                .registration
                .register_webhook
                .then(|| Registration::new(&flags.registration, process)),
            lease: Heartbeat::new(process, &flags.status_lease_namespace, &flags.status_lease_name),
            lease_interval: flags.status_lease_update_interval,
        }
    }

    /// Never returns.
    pub(crate) async fn keep_up(mut self) {
        let mut due = Instant::now();
        loop {
            if (self.tls.reload().await || Instant::now() >= due) && self.announce().await {
                due = Instant::now() + self.lease_interval;
            }
            sleep(TICK.min(self.lease_interval)).await;
        }
    }

    /// The Lease lets the updater evict, so it is renewed only while the webhook is registered.
    pub(crate) async fn announce(&mut self) -> bool {
        if let Some(registration) = &mut self.registration
            && let Err(error) = registration.ensure(self.tls.ca_bundle()).await
        {
            warn!(error = describe(&error), "cannot register the webhook");
            return false;
        }
        let renewed = self.lease.beat(self.lease_interval).await;
        renewed
            .inspect_err(|error| {
                warn!(
                    lease = self.lease.location(),
                    error = describe(error),
                    "cannot renew the Lease"
                )
            })
            .is_ok()
    }
}
