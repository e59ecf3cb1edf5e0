//! The adaptive estimator, and replays of both.
#![cfg(test)]

mod following;
mod limits;
mod promises;
mod replays;
mod scene;
mod traces;
