//! Completion, for shells and for kubectl.
//!
//! A shell's script completes `kubectl-plimsoll`. For `kubectl plimsoll`, kubectl runs a program
//! named `kubectl_complete-plimsoll` with the words so far, which may be a link to this one.

use std::{env, path::Path, process::ExitCode};

use clap::{Arg, Args, Command};
use clap_complete::Shell;

use crate::output;

/// What kubectl expects on the last line.
const ALSO_FILES: &str = ":0";
const NO_FILES: &str = ":4";

#[derive(Args)]
pub(crate) struct Flags {
    shell: Shell,
}

pub(crate) fn run(flags: &Flags, mut command: Command) -> anyhow::Result<ExitCode> {
    // Into memory, since the generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(flags.shell, &mut command, "kubectl-plimsoll", &mut script);
    // For bash it spells the hyphen in our name in two ways, so that no subcommand would match.
    let script = String::from_utf8(script)?;
    output::print(&script.replace("kubectl__subcmd__plimsoll", "kubectl__plimsoll"))?;
    Ok(ExitCode::SUCCESS)
}

/// The words to complete, if this program was started for that.
pub(crate) fn asked_by_kubectl() -> Option<Vec<String>> {
    let mut arguments = env::args_os();
    (Path::new(&arguments.next()?).file_stem()? == "kubectl_complete-plimsoll")
        .then(|| arguments.map(|word| word.to_string_lossy().into_owned()).collect())
}

pub(crate) fn answer(mut command: Command, words: &[String]) -> anyhow::Result<()> {
    command.build();
    let (last, before) = words.split_last().map_or(("", words), |(last, before)| (last, before));
    let mut lines = candidates(&command, before, last);
    lines.retain(|candidate| candidate.starts_with(last));
    lines.push(if lines.is_empty() { ALSO_FILES } else { NO_FILES }.to_owned());
    Ok(output::print(&(lines.join("\n") + "\n"))?)
}

fn candidates(root: &Command, before: &[String], last: &str) -> Vec<String> {
    let command = before.iter().find_map(|word| root.find_subcommand(word)).unwrap_or(root);
    let spellings = |arg: &Arg| {
        let long = arg.get_long().map(|name| format!("--{name}"));
        long.into_iter().chain(arg.get_short().map(|letter| format!("-{letter}")))
    };
    let values = |arg: &Arg| -> Vec<String> {
        arg.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect()
    };
    let awaiting = command.get_arguments().find(|arg| {
        arg.get_action().takes_values() && spellings(arg).any(|flag| before.last() == Some(&flag))
    });
    match awaiting {
        Some(arg) => values(arg),
        None if last.starts_with('-') => command.get_arguments().flat_map(spellings).collect(),
        None => (command.get_subcommands().map(|each| each.get_name().to_owned()))
            .chain(command.get_positionals().flat_map(values))
            .collect(),
    }
}
