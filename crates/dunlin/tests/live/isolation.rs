//! What holds a task in: with whatever cgroups the tests' own process can use, and with none.

use nix::unistd::geteuid;

use crate::sandbox::{Sandbox, UNTIL_GO, eventually, is_alive};

/// Holds 200M until it is killed.
const HOG: &str = "dd if=/dev/zero bs=200M count=1 2>/dev/null | sleep 600";

fn with_and_without_cgroups(settings: &str) -> [Sandbox; 2] {
    let without = if geteuid().is_root() { "" } else { "worker.cgroups = false" };
    let labs =
        [Sandbox::with(settings), Sandbox::with(&format!("{settings}\n{without}")).unprivileged()];
    assert_eq!(labs[1].status()["workers"][0]["isolation"], "none");
    labs
}

#[test]
fn a_daemon_is_gone_when_its_task_exits_is_cancelled_or_times_out() {
    // It leaves the session, loses its parent and its environment, and ignores SIGTERM.
    let daemon = |file| {
        format!(
            "(env -i setsid sh -c 'trap \"\" TERM; echo $$ > {file}; while :; do sleep 1; done' &)
         until [ -s {file} ]; do sleep 0.01; done"
        )
    };
    for lab in with_and_without_cgroups("worker.grace = '200ms'\nworker.cpus = 3") {
        let exits = lab.submit("", &daemon("exits"));
        let cancelled = lab.submit("", &format!("{}; sleep 600", daemon("cancelled")));
        let times_out = lab.submit("--time 3s", &format!("{}; sleep 600", daemon("times-out")));
        assert!(is_alive(lab.pids("cancelled", 1)[0]));
        lab.dunlin(&format!("cancel {cancelled}")).succeeds();
        for (job, state, file) in [
            (exits, "succeeded", "exits"),
            (cancelled, "cancelled", "cancelled"),
            (times_out, "failed", "times-out"),
        ] {
            lab.reaches(job, state);
            assert!(!is_alive(lab.pids(file, 1)[0]), "{file}");
        }
    }
}

pub(crate) fn check_that_a_hog_fails_alone(lab: &Sandbox) {
    let neighbour = lab
        .submit("--mem 64M", &format!("dd if=/dev/zero bs=16M count=1 2>/dev/null | ({UNTIL_GO})"));
    lab.reaches(neighbour, "running");
    // The shell would live on and exit 0, if only the largest process were killed.
    lab.run("--mem 64M", &format!("{HOG}; true")).fails(137, "more than its --mem of 64M");
    assert_eq!(lab.show(neighbour + 1)["failures"][0]["reason"], "out-of-memory");
    lab.run("--mem 32M", "exec dd if=/dev/zero of=/dev/null bs=600M count=1")
        .fails(137, "out-of-memory");
    lab.run("--mem 64M", "dd if=/dev/zero of=/dev/null bs=16M count=1").succeeds();
    lab.write("go", "");
    assert_eq!(lab.reaches(neighbour, "succeeded")["attempts"].as_array().unwrap().len(), 1);
}

#[test]
fn a_task_that_passes_its_memory_fails_and_its_neighbours_are_untouched() {
    with_and_without_cgroups("").iter().for_each(check_that_a_hog_fails_alone);
}

#[test]
fn a_limit_covers_all_of_a_tasks_processes_together() {
    for lab in with_and_without_cgroups("") {
        let script = "for _ in 1 2 3 4 5 6; do dd if=/dev/zero bs=20M count=1 2>/dev/null | sleep 600 & done; wait";
        lab.run("--mem 64M", script).fails(137, "out-of-memory");
    }
}

#[test]
fn a_small_tasks_peak_is_its_own_and_not_its_launchers() {
    let lab = Sandbox::with("");
    lab.dunlin("run -- true").succeeds();
    assert!((1..2 << 20).contains(&lab.show(1)["usage"]["peak_mem"].as_u64().unwrap()));
}

#[test]
fn cpu_time_and_peak_memory_are_recorded_even_for_orphans() {
    for lab in with_and_without_cgroups("") {
        // It spins until the kernel says that it has had 100 ticks of 10 ms.
        let spin = "until set -- $(cat /proc/$$/stat); [ $((${14} + ${15})) -ge 100 ]; do \
                    n=0; while [ $((n += 1)) -lt 2000 ]; do :; done; done";
        let orphan = format!("(sh -c 'echo $$ > spinner; {spin}' &)");
        let outlast = "until [ -s spinner ]; do sleep 0.1; done; while kill -0 $(cat spinner); do sleep 0.1; done";
        lab.run("", &format!("{orphan}; dd if=/dev/zero of=/dev/null bs=50M count=1; {outlast}"))
            .succeeds();
        let usage = &lab.show(1)["attempts"][0]["usage"];
        assert!(usage["cpu_time"].as_f64().unwrap() >= 1.0, "{usage}");
        assert!((50 << 20..80 << 20).contains(&usage["peak_mem"].as_u64().unwrap()), "{usage}");
    }
}

#[test]
fn a_task_that_books_no_memory_waits_while_there_is_none_free() {
    for lab in with_and_without_cgroups("worker.mem = '215M'") {
        let hog = lab.submit("", HOG);
        eventually("a new job is held back", || {
            let job = lab.submit("", "true");
            lab.json(&format!("why {job}"))["cause"] == "memory-short"
        });
        lab.dunlin(&format!("cancel {hog}")).succeeds();
        lab.dunlin("wait last").succeeds();
    }
}

#[test]
#[ignore = "needs a cgroup with the memory controller, and a disk for the temporary directory"]
fn with_a_memory_controller_page_cache_is_not_use_and_the_worker_as_a_whole_is_limited() {
    let lab = Sandbox::with("worker.mem = '180M'");
    assert_eq!(lab.status()["workers"][0]["caveats"], serde_json::json!([]));
    lab.run(
        "--mem 64M",
        "dd if=/dev/zero of=big bs=1M count=300 conv=fsync; cat big > /dev/null; sleep 0.3",
    )
    .succeeds();
    assert!(lab.show(1)["usage"]["peak_mem"].as_u64().unwrap() < 32 << 20);

    // The neighbour is the larger when memory runs out, but it is within what it booked.
    let holds = format!(
        "dd if=/dev/zero bs=100M count=1 2>/dev/null | (head -c 1 > /dev/null; echo >> full; {UNTIL_GO})"
    );
    let neighbour = lab.submit("--mem 128M", &holds);
    lab.lines("full", 1);
    lab.run("", HOG).fails(137, "the worker ran out");
    lab.write("go", "");
    lab.reaches(neighbour, "succeeded");
}
