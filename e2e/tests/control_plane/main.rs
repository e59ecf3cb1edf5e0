//! The three components against a real API server, controller manager and scheduler.
//!
//! Most tests share one cluster. Each has a namespace, and components that serve it alone.

mod admission;
mod bad_input;
mod certificates;
mod checkpoints;
mod command_line;
mod external_metrics;
mod faults;
mod kubelets;
mod lab;
mod leaders;
mod manifests;
mod prometheus;
mod recommender;
mod rules;
mod targets;
mod updater;
mod valid_pods;
