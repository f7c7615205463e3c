//! Has the kernel refuse changes outside the scratch folder. That covers native libraries, which Python's hooks miss.

use std::process::{Child, Command};
use std::thread;

use favilla_common::rehearsal::Rehearsal;

use crate::{Result, python};

/// Also says whether the kernel confines the child.
pub fn spawn(mut command: Command, rehearsal: &Rehearsal) -> Result<(Child, bool)> {
    // The restriction lasts as long as its thread, and this one has a report to write.
    let start = || {
        let is_confined = !rehearsal.allowed.iter().any(|kind| kind == "files") && restrict(rehearsal).unwrap_or(false);
        command.spawn().map(|child| (child, is_confined)).map_err(|error| python::cannot_start(&command, error))
    };
    Ok(thread::scope(|scope| scope.spawn(start).join().expect("it does not panic"))?)
}

#[cfg(target_os = "linux")]
fn restrict(rehearsal: &Rehearsal) -> std::result::Result<bool, landlock::RulesetError> {
    use landlock::{ABI, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus, path_beneath_rules};

    let changes = AccessFs::from_write(ABI::V3);
    let devices =
        ["/dev/null", "/dev/tty", "/dev/pts", "/dev/shm", "/dev/stdout", "/dev/stderr"].map(std::path::Path::new);
    let mut rules = Ruleset::default().handle_access(changes)?.create()?;
    rules = rules.add_rules(path_beneath_rules([&rehearsal.scratch], changes))?;
    for device in devices {
        // A pipe takes no rule, and needs none.
        (&mut rules).add_rules(path_beneath_rules([device], changes)).ok();
    }
    Ok(rules.restrict_self()?.ruleset != RulesetStatus::NotEnforced)
}

#[cfg(not(target_os = "linux"))]
fn restrict(_: &Rehearsal) -> std::io::Result<bool> {
    Ok(false)
}
