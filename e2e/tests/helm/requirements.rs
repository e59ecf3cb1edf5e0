//! What a test needs of this machine, and saying so when it has to be skipped.

use std::{
    env,
    ffi::OsString,
    io::{Write, stderr},
    process::Command,
    thread,
};

use plimsoll_e2e::repository;

use crate::command::Run;

/// The path of `helm`, `helm3` or `promtool`.
pub fn program(name: &str) -> Result<String, String> {
    Ok(Command::new(repository("hack/program.sh")).arg(name).attempt()?.trim().to_owned())
}

pub fn has_node() -> bool {
    let obstacle = Command::new(repository("hack/cluster.sh")).arg("node-obstacle").run();
    if !obstacle.is_empty() {
        skip_unless_in_ci(&format!("no real node: {}", obstacle.trim()));
    }
    obstacle.is_empty()
}

/// The value of the variable that turns a tier on.
pub fn opted_in(variable: &str) -> Option<OsString> {
    let value = env::var_os(variable).filter(|value| !value.is_empty());
    if value.is_none() {
        skip(&format!("it is opt-in, by {variable}"));
    }
    value
}

pub fn skip_unless_in_ci(why: &str) {
    assert!(env::var("CI").as_deref() != Ok("true"), "CI must run this test: {why}");
    skip(why);
}

/// Not by `eprintln!`, which a passing test would swallow.
fn skip(why: &str) {
    let line = format!("SKIPPED {}: {why}\n", thread::current().name().unwrap_or("a test"));
    stderr().write_all(line.as_bytes()).unwrap();
}
