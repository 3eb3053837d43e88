//! Each thing that can go wrong gets a message that names its cause.

use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;

use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sched::{CloneFlags, unshare};

use crate::sandbox::{Sandbox, UNTIL_GO, eventually, finish, kill_9, pid};

#[test]
fn a_command_that_cannot_start_says_why() {
    let lab = Sandbox::new();
    lab.write("plain", "");
    lab.write_program("bare", "echo no shell runs this");
    lab.write_program("windows", "#!/bin/sh\r\necho hi\r\n");
    for (words, code, message) in [
        ("no-such-program", 127, "\"no-such-program\" on "),
        ("bare", 127, "put ./ before it"),
        ("./plain", 126, "chmod +x"),
        ("./bare", 126, "needs a #! line"),
        ("./windows", 127, "CRLF"),
        ("--cwd /no/such/dir true", 1, "the directory \"/no/such/dir\""),
        ("--output plain/log true", 1, "Not a directory"),
    ] {
        lab.dunlin(&format!("run {words}")).fails(code, message);
        assert_eq!(lab.json("show last")["failures"][0]["reason"], "launch");
    }
}

#[test]
fn an_impossible_request_is_refused_and_makes_no_job() {
    let lab = Sandbox::with("worker.mem = '4G'");
    for (option, message) in [
        ("--mem 2P", "2P of memory, but the largest worker"),
        ("--cpus 2.5", "has 2; lower --cpus"),
        ("--gpus 1", "worker.gpus"),
        ("--resource licence=1", "worker.resources.licence"),
    ] {
        lab.dunlin(&format!("submit {option} -- true")).fails(1, message);
    }
    assert_eq!(lab.submit("--mem 4G --cpus 2", "true"), 1);
}

#[test]
fn bad_input_exits_2() {
    let lab = Sandbox::new();
    lab.write("latin-1", b"ok\ncaf\xe9\n");
    for (words, message) in [
        ("submit --mem 512 true", "K, M, G or T"),
        ("submit --mem 4Q true", "\"4Q\" is not a size"),
        ("submit --time 1,5h true", "is not a duration"),
        ("submit --time 0 true", "the time limit must be"),
        ("submit --cpus 0 true", "not a number of CPUs"),
        ("submit --array 9-1 true", "must rise"),
        ("submit --array 1-99999999 true", "at most 10,000,000 tasks"),
        ("submit --each-line nowhere true", "nowhere: No such file"),
        ("submit --each-line latin-1 true", "line 2 is not UTF-8"),
        ("submit --each-line /dev/zero true", "past the limit"),
        ("submit --after 5 true", "there is no job 5"),
        ("submit --output /dev/stdout true", "would be the worker's"),
        ("show 99999999999999999999", "is not a job"),
        ("show last", "there is no last job"),
        ("wait 9-3", "rising range"),
        ("server --set worker.cpu=1", "the nearest is worker.cpus"),
    ] {
        lab.dunlin(words).fails(2, message);
    }
    Sandbox::with("worker.mem = 4096").dunlin("list").fails(2, "dunlin.toml: setting worker.mem");
}

#[test]
fn a_damaged_database_is_named_and_left_as_it_is() {
    let lab = Sandbox::new().on_sqlite();
    lab.run("", "echo from the old store").succeeds();
    lab.dunlin("stop").succeeds();
    let path = lab.home().join("dunlin.db");
    let whole = fs::read(&path).unwrap();

    let mut overwritten = whole.clone();
    overwritten[4096..].fill(0xa5);
    for damaged in
        [b"not a database".repeat(100), Vec::new(), whole[..whole.len() / 2].to_vec(), overwritten]
    {
        fs::write(&path, &damaged).unwrap();
        lab.dunlin("submit -- true").fails(3, "dunlin.db is damaged");
        assert!(fs::read(&path).unwrap() == damaged);
    }

    fs::remove_file(&path).and_then(|()| symlink("/not/mounted", &path)).unwrap();
    lab.dunlin("submit -- true").fails(3, "cannot open the store");
    fs::remove_file(&path).unwrap();

    // Both remedies work.
    fs::write(&path, whole).unwrap();
    assert_eq!(lab.dunlin("logs 1").succeeds(), "from the old store\n");
    lab.dunlin("stop").succeeds();
    fs::remove_file(&path).unwrap();
    assert_eq!(lab.run("", "sleep 0.1").succeeds(), "");
}

fn on_a_disk_of_16m() -> Sandbox {
    let lab = Sandbox::new().on_sqlite();
    let none: Option<&str> = None;
    unshare(CloneFlags::CLONE_NEWNS).unwrap();
    mount(none, "/", none, MsFlags::MS_REC | MsFlags::MS_PRIVATE, none).unwrap();
    mount(Some("tmpfs"), &lab.home(), Some("tmpfs"), MsFlags::empty(), Some("size=16m")).unwrap();
    lab.configure("");
    lab
}

#[test]
#[ignore = "needs root, to mount a small disk"]
fn a_long_log_is_dropped_if_there_is_no_room_for_a_copy() {
    let lab = on_a_disk_of_16m();
    lab.write("home/server.log", "filler\n".repeat(1_500_000));
    lab.dunlin("list").succeeds();
    eventually("it is short", || !lab.read("home/server.log").contains("filler"));
    assert!(!lab.home().join("server.log.old").exists());
    lab.run("", "echo room").succeeds();
    lab.dunlin("stop").succeeds();
    umount2(&lab.home(), MntFlags::MNT_DETACH).unwrap();
}

#[test]
#[ignore = "needs root, to mount a small disk"]
fn a_full_disk_is_named_and_loses_no_acknowledged_job() {
    let lab = on_a_disk_of_16m();

    // Endless output stops in time for its own failure to be recorded.
    lab.command("submit -- yes").output().unwrap();
    lab.dunlin("wait 1").fails(1, "the disk is full");
    fs::remove_dir_all(lab.home().join("output/1")).unwrap();

    let silent = lab.submit("", &format!("echo silent >> ran; {UNTIL_GO}"));
    let talker = lab.submit("", &format!("echo talker >> ran; {UNTIL_GO}; echo words"));
    lab.lines("ran", 2);
    let mut filler = fs::File::create(lab.home().join("filler")).unwrap();
    while filler.write_all(&[1; 4096]).is_ok() {}

    let mut last = talker;
    loop {
        match finish(lab.script("submit", "echo queued >> ran").spawn().unwrap()) {
            accepted if accepted.code == 0 => last += 1,
            refused => break refused.fails(1, "is full"),
        }
    }
    lab.write("go", "");
    eventually("the wait is explained", || {
        lab.json(&format!("why {silent}"))["cause"] == "storage"
    });
    eventually("the talker has tried", || lab.home().join(format!("output/{talker}")).exists());
    kill_9(pid(&lab.json("status")["server"]));
    assert_eq!(lab.json("list").as_array().unwrap().len() as u64, last);

    filler.set_len(0).unwrap();
    assert_eq!(lab.submit("", "true"), last + 1);
    lab.dunlin(&format!("wait 2-{}", last + 1)).fails(1, "No space left on device");
    assert_eq!(
        (&lab.show(silent)["state"], &lab.show(talker)["failures"][0]["reason"]),
        (&"succeeded".into(), &"output".into())
    );
    assert_eq!(lab.read("ran").lines().count() as u64, last - 1);
    lab.dunlin("stop").succeeds();
    umount2(&lab.home(), MntFlags::MNT_DETACH).unwrap();
}
