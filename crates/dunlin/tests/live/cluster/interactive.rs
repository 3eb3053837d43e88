//! Working in jobs on another machine, from a real terminal, among other users.

use nix::sys::signal::Signal;
use nix::unistd::Pid;

use super::postgres::Postgres;
use super::site::{ADA, BOB, Daemon, Host, Shell, Site};
use crate::sandbox::{UNTIL_GO, eventually, is_alive};

/// The users are on `desk`, the server on `head` and the worker on `node`.
struct Lab {
    admin: Shell,
    ada: Shell,
    bob: Shell,
    _worker: Daemon,
    _server: Daemon,
    desk: Host,
    _others: [Host; 2],
    site: Site,
}

fn lab() -> Lab {
    let site = Site::new();
    let [desk, head, node] = ["desk", "head", "node"].map(|name| site.host(name));
    let _server = head.serve("");
    let calling =
        |(uid, token)| desk.root().become_user(uid).calling(&[&head], &head.root().token(token));
    let [admin, ada, bob] = [(0, "--admin"), (ADA, "--user ada"), (BOB, "--user bob")].map(calling);
    Lab {
        _worker: node.join(&admin, ""),
        _server,
        admin,
        ada,
        bob,
        desk,
        _others: [head, node],
        site,
    }
}

/// One window, of 100 by 30.
struct Tmux<'a>(&'a Shell);

impl<'a> Tmux<'a> {
    fn open(shell: &'a Shell) -> Self {
        let tmux = Self(shell);
        tmux.ask("-f /dev/null new-session -d -x 100 -y 30 'bash --norc'");
        tmux
    }

    fn ask(&self, words: &str) -> String {
        self.0.sh(&format!("tmux -S tmux.socket {words}")).succeeds()
    }

    /// Types a line, and waits for the screen to show this.
    fn enter(&self, line: &str, answer: &str) {
        self.ask(&format!("send-keys '{line}' Enter"));
        eventually(&format!("{line} shows {answer}"), || {
            self.ask("capture-pane -p").contains(answer)
        });
    }
}

impl Drop for Tmux<'_> {
    fn drop(&mut self) {
        self.0.sh("tmux -S tmux.socket kill-server");
    }
}

#[test]
#[ignore = "needs root and tmux"]
fn a_shell_on_another_machine_follows_the_window_heeds_ctrl_c_and_goes_with_its_connection() {
    let Lab { ada, bob, admin, site, .. } = &lab();
    let tmux = Tmux::open(ada);
    ada.dunlin("slurm-links links").succeeds();
    tmux.enter("links/srun --pty env PS1=inside: bash --norc", "inside:\n");
    tmux.enter(
        "echo $(whoami)@$(hostname) $(stty size) $(stat -c %U $(tty))",
        "ada@node 30 100 ada",
    );
    tmux.ask("resize-window -x 120 -y 40");
    tmux.enter("until [ $(tput -T xterm cols) = 120 ]; do sleep 0.02; done; stty size", "40 120");
    tmux.enter("sh -c \"echo sleep\"\"ing; sleep 600\"", "sleeping");
    tmux.ask("send-keys C-c");
    tmux.enter("echo status $?", "status 130");

    for other in [bob, admin] {
        other.dunlin("attach 1 -- id").fails(1, "only its owner gets in");
    }
    assert_eq!(ada.sh("links/srun --jobid 1 --overlap --pty hostname").succeeds(), "node\n");
    admin.dunlin("restart").succeeds();
    eventually("it is joined again", || {
        tmux.ask("send-keys 'echo still $(hostname)' Enter");
        tmux.ask("capture-pane -p").contains("still node")
    });

    tmux.enter("nohup sleep 600 & echo $$ $! > pids; echo no$((1))", "no1");
    let pids = Vec::from_iter(
        site.read("pids").split_whitespace().map(|pid| Pid::from_raw(pid.parse().unwrap())),
    );
    assert!(pids.iter().copied().all(is_alive));
    tmux.ask("kill-window");
    ada.reaches(1, "cancelled");
    assert!(!pids.into_iter().any(is_alive));
}

#[test]
#[ignore = "needs root and Python"]
fn a_forwarded_port_answers_its_owner_alone() {
    let Lab { ada, bob, admin, desk, site, .. } = &lab();
    site.write("page", "a notebook");
    let _run =
        desk.start(ada, "run --forward 8888 -- python3 -m http.server 8888 --bind 127.0.0.1");
    eventually("it is forwarded", || {
        site.read("desk.log").contains("http://127.0.0.1:8888 leads to port 8888 of job 1")
    });
    let fetch = "curl --silent --fail 127.0.0.1:8888/page";
    assert_eq!(ada.sh(fetch).succeeds(), "a notebook");
    assert_ne!(bob.sh(fetch).code, 0);
    bob.dunlin("forward 1 8888").fails(1, "only its owner gets in");

    // A job of his own on that worker doesn't lead there either.
    bob.reaches(bob.submit("", UNTIL_GO), "running");
    let tunnel = format!(
        "curl --silent --insecure --http1.1 -H \"Authorization: Bearer $DUNLIN_TOKEN\" -H 'Connection: upgrade' \
         -H 'Upgrade: dunlin-tunnel' --json '{}' https://$DUNLIN_SERVER/v1/jobs/2/tunnel",
        r#"{"to": "port", "port": 8888}"#
    );
    assert!(bob.sh(&tunnel).succeeds().contains("nothing in job 2 listens on port 8888"));

    admin.dunlin("restart").succeeds();
    assert_eq!(ada.sh(fetch).succeeds(), "a notebook");
}

#[test]
#[ignore = "needs root"]
fn output_from_another_machine_is_whole_after_restarts_and_the_owner_is_notified_as_herself() {
    let Lab { ada, admin, site, .. } = &lab();
    let ada = ada.clone().with("DUNLIN_NOTIFY", "echo $(hostname) $(id) > told");
    let job = ada.submit(
        "--notify fail",
        &format!("seq 200000; echo $$ >> runs; {UNTIL_GO}; seq 3; exit 7"),
    );
    eventually("it runs", || !site.read("runs").is_empty());
    admin.dunlin("restart --server").succeeds();
    admin.dunlin("restart node").succeeds();
    site.write("go", "");
    assert_eq!(ada.reaches(job, "failed")["failures"][0]["exit_code"], 7);
    let numbers = String::from_iter((1..=200_000).chain(1..=3).map(|n| format!("{n}\n")));
    assert!(ada.dunlin("logs 1").succeeds() == numbers && site.read("runs").lines().count() == 1);
    eventually("she is told", || site.read("told").ends_with('\n'));
    assert_eq!(
        site.read("told"),
        "head uid=61001(ada) gid=61001(ada) groups=61001(ada),61100(lab)\n"
    );
}

#[test]
#[ignore = "needs root"]
fn a_terminal_through_a_standby_outlasts_its_restart_and_a_takeover_but_not_its_client() {
    let site = Site::new();
    let postgres = Postgres::start(&site);
    let [a, b, node] = ["a", "b", "node"].map(|name| site.host(name));
    let options = format!("--store {}", postgres.url());
    let (_active, standby) = (a.serve(&options), b.serve(&options));
    let admin = node.root().calling(&[&b], &a.root().token("--admin --user root"));
    let _worker = node.join(&admin, "");
    let ticks = |count| {
        eventually("it shows ticks", || site.read("node.log").matches("tick").count() >= count)
    };
    site.write("script", "while sleep 0.05; do echo tick; done");
    let mut client = admin.program("sh");
    client.args(["-c", "exec ./dunlin run --pty sh script >&2"]);
    let client = node.spawn(client);
    ticks(1);

    for joins in 1..=2 {
        match joins {
            1 => standby.signal(Signal::SIGUSR2),
            _ => drop(admin.dunlin("restart --server").succeeds()),
        }
        eventually("it joins again", || site.read("node.log").matches("joining").count() >= joins);
        ticks(site.read("node.log").matches("tick").count() + 5);
    }
    client.end_with(Signal::SIGKILL);
    admin.reaches(1, "cancelled");
}
