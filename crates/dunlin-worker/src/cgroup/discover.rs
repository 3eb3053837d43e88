//! Finding what we may use beneath the cgroup that we were started in. Nothing above it is
//! touched, and no process is moved that isn't ours.

use std::fs;
use std::path::{Path, PathBuf};

use dunlin_core::Bytes;
use nix::unistd::Pid;
use procfs::process::Process;

use super::{Cgroup, Version, members, write};

/// Where the server and worker step aside to, since on v2 a cgroup that holds processes can't
/// give controllers to its children.
const OWN_LEAF: &str = "dunlin-daemons";

/// Makes the parent of all attempts, in the hierarchy that can enforce the most.
pub(crate) fn create_tree(name: &str) -> Option<Cgroup> {
    match create_on_v2(name) {
        Some(v2) if v2.has_memory() => Some(v2),
        v2 => match create_on_v1(name) {
            None => v2,
            v1 => {
                v2.inspect(Cgroup::destroy);
                v1
            }
        },
    }
}

/// The tightest limit on the cgroup that we are in, or on one above it.
pub(crate) fn inherited_memory_limit() -> Option<Bytes> {
    let hierarchies =
        [(own_dir(None), "memory.max"), (own_dir(Some("memory")), "memory.limit_in_bytes")];
    let limits = hierarchies.iter().flat_map(|(dir, file)| {
        let upwards = dir.iter().flat_map(|dir| dir.ancestors());
        upwards.filter_map(move |dir| fs::read_to_string(dir.join(file)).ok()?.trim().parse().ok())
    });
    limits.min().map(Bytes)
}

fn create_on_v2(name: &str) -> Option<Cgroup> {
    let mut base = own_dir(None)?;
    if base.ends_with(OWN_LEAF) {
        base.pop();
    }
    // A process enters a cgroup only by leave of the ancestor that it shares with its old one.
    fs::File::options().write(true).open(base.join("cgroup.procs")).ok()?;
    let dir = base.join(name);
    fs::create_dir(&dir).ok()?;

    if lists(&base, "cgroup.controllers", "memory") {
        step_aside(&base);
    }
    let [memory, cpu] = ["memory", "cpu"].map(|controller| {
        let enable =
            |dir: &Path| write(dir, "cgroup.subtree_control", format!("+{controller}")).is_ok();
        // Only the root may hold processes and hand controllers down. Elsewhere the kernel would
        // take `+cpu` all the same, and turn the subtree over to threads.
        let may_enable = members(&base).is_empty() || !base.join("cgroup.type").exists();
        (may_enable && enable(&base) && enable(&dir)).then(|| dir.clone())
    });
    Some(Cgroup { version: Version::V2, memory, cpu, freezer: Some(dir) })
}

/// Does so only if the cgroup holds nothing but this worker and the server that started it.
fn step_aside(base: &Path) {
    let (present, leaf) = (members(base), base.join(OWN_LEAF));
    let is_ours = |pid: &Pid| {
        let program = |pid: Pid| fs::read_link(format!("/proc/{pid}/exe")).ok();
        [Pid::this(), Pid::parent()].contains(pid) && program(*pid) == program(Pid::this())
    };
    if !present.is_empty() && present.iter().all(is_ours) && fs::create_dir_all(&leaf).is_ok() {
        for pid in present {
            write(&leaf, "cgroup.procs", pid).ok();
        }
    }
}

fn create_on_v1(name: &str) -> Option<Cgroup> {
    let create = |controller| {
        let dir = own_dir(Some(controller))?.join(name);
        fs::create_dir_all(&dir).ok().map(|()| dir)
    };
    let memory = create("memory")?;
    // Before Linux 5.11 a parent's limit covered its children only on request.
    write(&memory, "memory.use_hierarchy", 1).ok();
    Some(Cgroup {
        version: Version::V1,
        memory: Some(memory),
        cpu: create("cpu"),
        freezer: create("freezer"),
    })
}

/// This process's cgroup in a v1 controller's hierarchy or, given none, in v2's.
fn own_dir(controller: Option<&str>) -> Option<PathBuf> {
    let us = Process::myself().ok()?;
    let membership = us.cgroups().ok()?.into_iter().find(|cgroup| match controller {
        Some(name) => cgroup.controllers.iter().any(|other| other == name),
        None => cgroup.hierarchy == 0,
    })?;
    us.mountinfo().ok()?.into_iter().find_map(|mount| {
        let is_it = match controller {
            Some(name) => mount.fs_type == "cgroup" && mount.super_options.contains_key(name),
            None => mount.fs_type == "cgroup2",
        };
        let inside = Path::new(&membership.pathname).strip_prefix(&mount.root).ok()?;
        (is_it && !inside.starts_with("..")).then(|| mount.mount_point.join(inside))
    })
}

fn lists(dir: &Path, file: &str, word: &str) -> bool {
    fs::read_to_string(dir.join(file)).is_ok_and(|text| text.split_whitespace().any(|w| w == word))
}
