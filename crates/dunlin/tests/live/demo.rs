//! `demo`.

use std::path::Path;

use crate::http::request_at;
use crate::sandbox::Sandbox;

#[test]
fn the_demo_shows_the_lane_a_promise_and_the_dashboard_and_leaves_nothing() {
    let lab = Sandbox::new();
    let demo = lab.in_background(&mut lab.command("demo"), "told");
    lab.after("told", "passed them in the express lane");
    lab.after("told", "buys a promise");
    let address = lab.after("told", "Its dashboard:");
    let (origin, query) = address.trim().split_once("/?").unwrap();
    let page = request_at(origin, &format!("GET /timeline?{query}"), "Accept: text/html").1;
    assert!(page.contains("its express lane") && page.contains("quick-look"), "{page}");

    let command = lab.after("told", "DUNLIN_HOME=");
    let home = command.split(' ').next().unwrap();
    assert!(Path::new(home).exists());
    drop(demo);
    assert!(!Path::new(home).exists() && lab.read("told").contains("its files are gone"));
    let environments = std::fs::read_dir("/proc")
        .unwrap()
        .filter_map(|it| std::fs::read(it.ok()?.path().join("environ")).ok());
    assert_eq!(environments.filter(|it| String::from_utf8_lossy(it).contains(home)).count(), 0);
    lab.dunlin("status").fails(3, "no server is running");
}
