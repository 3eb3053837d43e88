//! Pools on a real Kubernetes control plane, which takes long to start. So each test is a long story.

mod control_plane;
mod kubelet;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use self::control_plane::{Api, ControlPlane};
use self::kubelet::{Kubelet, PODS, items, text};
use super::postgres::Postgres;
use super::site::{Host, Shell, Site};
use crate::sandbox::{UNTIL_GO, eventually, kill_9, pid};

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../packaging/chart");
const SECRET: &str = "namespaces/default/secrets/dunlin-pool-lab";

/// The release's servers run on `servers`, and every other pod on `node`.
fn kubelet(site: &Site, api: &Api, node: &Host, servers: &[&Host]) -> Kubelet {
    let names = servers.iter().map(|it| format!("{} {}.lab-servers.default.svc\n", it.ip, it.name));
    site.write("hosts", &names.collect::<String>());
    let mut machines: BTreeMap<_, _> =
        servers.iter().map(|it| (it.name.clone(), it.root())).collect();
    machines.insert(String::new(), node.root());
    Kubelet::start(api.clone(), site.path(""), machines)
}

/// The workers' pods, by name.
fn pods(api: &Api) -> Vec<String> {
    let list = api.get(&format!("{PODS}?labelSelector=dunlin-pool"));
    list["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|pod| text(&pod["metadata"]["name"]).into())
        .collect()
}

fn workers(admin: &Shell) -> Vec<Value> {
    items(&admin.json("status")["workers"]).cloned().collect()
}

fn until_failing_with(admin: &Shell, words: &str) {
    eventually(words, || text(&admin.json("pool list")[0]["error"]).contains(words));
}

fn lost(admin: &Shell, job: u64) -> usize {
    items(&admin.json(&format!("show {job}"))["attempts"])
        .filter(|it| it["result"]["reason"] == "worker-lost")
        .count()
}

#[test]
#[ignore = "needs root and Kubernetes"]
fn the_chart_scales_with_the_queue_through_evictions_a_closed_watch_and_a_failover() {
    let site = Site::new();
    let (mut plane, postgres) = (ControlPlane::start(&site), Postgres::start(&site));
    let ([first, second, node], api) =
        (["lab-0", "lab-1", "node"].map(|name| site.host(name)), plane.api.clone());
    let _kubelet = kubelet(&site, &api, &node, &[&first, &second]);
    let values = json!({
        "image": "dunlin",
        "postgres": { "url": postgres.url(), "standby": true },
        "pool": { "max": 2, "memoryMiB": 512, "idleSeconds": 2, "template": { "spec": { "terminationGracePeriodSeconds": 20 } } },
    });
    site.write("values.json", &values.to_string());
    plane.helm(&format!("install lab {CHART} --values values.json --wait")).succeeds();
    // As `kubectl exec` would.
    let inside = first.root().with("DUNLIN_HOME", site.path("lab-0.volume-home").to_str().unwrap());
    eventually("the server is up", || site.read("lab-0.log").contains("listening"));
    let token = inside.become_user(7440).token("--admin --user ada");
    let admin = node.root().calling(&[&first, &second], &token);

    // A thousand tasks bring up pods, which go again, and their output stays.
    assert_eq!(pods(&api), [""; 0]);
    admin.submit("--array 1-1000", "echo $(id -u) {}");
    admin.dunlin("wait last").succeeds();
    eventually("the pods have gone", || pods(&api).is_empty());
    let expected: String = (1..=1000).map(|task| format!("7440 {task}\n")).collect();
    assert_eq!(admin.dunlin("logs last").succeeds(), expected);

    // An evicted pod lets one task finish, and the one that doesn't runs again elsewhere.
    let job =
        admin.submit("--array 1-4", "until [ -e go -o -e go$DUNLIN_TASK_ID ]; do sleep 0.05; done");
    eventually("all run", || admin.json("show last")["tasks"]["running"] == 4);
    let victim = admin.json("show last")["attempts"][0].take();
    let name = text(&victim["worker"]);
    api.post(
        &format!("{PODS}/{name}/eviction"),
        json!({ "apiVersion": "policy/v1", "kind": "Eviction", "metadata": { "name": name } }),
    );
    eventually("it drains", || admin.worker(name)["state"] == "draining");
    site.write(&format!("go{}", victim["task"]), "");
    eventually("it is replaced", || {
        lost(&admin, job) == 1 && admin.json("show last")["tasks"]["running"] == 3
    });
    assert_eq!(admin.json("show last")["tasks"]["succeeded"], 1);

    // After the watch has been closed, a pod that is killed is noticed long before its lease ends.
    plane.restart_api_server();
    let killed = workers(&admin).into_iter().find(|it| it["tasks"] == 2).unwrap();
    kill_9(pid(&killed));
    eventually("it is replaced too", || {
        lost(&admin, job) == 3 && admin.json("show last")["tasks"]["running"] == 3
    });
    eventually("its pod is deleted", || !pods(&api).contains(&text(&killed["name"]).into()));

    // The standby takes over the same pods.
    let (before, server) = (pods(&api), admin.json("status")["server"].take());
    kill_9(pid(&server));
    eventually("the standby has them", || {
        let status = admin.json("status");
        let allocations =
            items(&status["pools"][0]["allocations"]).filter(|it| it["state"] == "working");
        status["server"]["pid"] != server["pid"] && allocations.count() == 2
    });
    assert_eq!((pods(&api), lost(&admin, job)), (before, 3));

    // The service account can do no more than it must.
    for (verb, resource, name) in [
        ("get", "secrets", "dunlin-pool-lab"),
        ("patch", "secrets", "other"),
        ("patch", "pods", ""),
    ] {
        let wish =
            json!({ "namespace": "default", "verb": verb, "resource": resource, "name": name });
        let review = json!({ "spec": { "user": "system:serviceaccount:default:lab", "resourceAttributes": wish } });
        let answer =
            api.curl("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", Some(review));
        assert_eq!(serde_json::from_str::<Value>(&answer).unwrap()["status"]["allowed"], false);
    }
    assert!(!api.get(PODS).to_string().contains("dunlin_"), "a token is in a pod's spec");

    admin.dunlin("pool remove lab").succeeds();
    eventually("nothing is left", || pods(&api).is_empty() && api.get(SECRET)["code"] == 404);

    // It can make its own Secret again, and a refusal is shown in the API server's words.
    let add =
        "pool add kubernetes --name lab --cpus 1 --max 1 --image dunlin --secret dunlin-pool-lab";
    admin.dunlin(&format!("{add} --namespace kube-system")).fails(1, "pods is forbidden");
    admin.dunlin(&format!("{add} --set worker.serve_others=true")).succeeds();
    site.write("go", "");
    admin.reaches(job, "succeeded");
    plane.helm("uninstall lab").succeeds();
    eventually("the workers' pods go with the release", || pods(&api).is_empty());
}

#[test]
#[ignore = "needs root"]
fn a_declared_pool_that_is_refused_at_start_is_in_the_log() {
    let site = Site::new();
    for namespace in ["here", "there"] {
        let engine = json!({ "kubernetes": { "image": "dunlin", "namespace": namespace } });
        let terms = json!({ "name": "lab", "cpus": 1, "max": 1, "engine": engine });
        site.write(namespace, &terms.to_string());
    }
    let desk = site.host("desk");
    let _server = desk.serve("--pool here --pool there");
    assert!(site.read("desk.log").contains("--pool is not added: pool lab has another"));
}

#[test]
#[ignore = "needs root and Kubernetes"]
fn a_personal_server_uses_a_kubeconfig_and_a_template_and_tells_what_goes_wrong() {
    let site = Site::new();
    let plane = ControlPlane::start(&site);
    let [desk, node] = ["desk", "node"].map(|name| site.host(name));
    let _kubelet = kubelet(&site, &plane.api, &node, &[]);
    let admin = desk.root().with("KUBECONFIG", site.path("kubeconfig").to_str().unwrap());
    let _server = desk.start(&admin, "server --no-worker");
    eventually("it serves", || admin.dunlin("status").code == 0);
    let add = |options: &str, container: &str| {
        site.write("pod.yaml", &format!("\u{feff}kind: Pod\r\nspec:\r\n  containers:\r\n    - {{ image: dunlin, {container} }}\r\n"));
        admin.dunlin(&format!(
            "pool add kubernetes --name lab --max 1 --template pod.yaml --replace {options}"
        ))
    };

    add("--cpus 1", "wrokingDir: /").fails(1, r#"unknown field "spec.containers[0].wrokingDir""#);
    assert_eq!(plane.api.get("namespaces/default/secrets")["items"], json!([]));
    add("--cpus 1", "command: [sh, -c, 'echo no such library >&2; exit 1']").succeeds();
    let job = admin.submit("", UNTIL_GO);
    until_failing_with(&admin, "no such library");

    add("--cpus 64", "name: big").succeeds();
    eventually("why says so", || admin.dunlin("why last").succeeds().contains("Insufficient cpu"));

    add("--cpus 1.5 --mem 1G --label cost=$(PATH)", "name: small").succeeds();
    admin.reaches(job, "running");
    let worker = workers(&admin).remove(0);
    assert_eq!((&worker["cpus"], &worker["mem"]), (&json!(1.5), &json!(1 << 30)));
    assert_eq!(admin.json("pool list")[0]["terms"]["engine"]["kubernetes"]["context"], "test");
    assert_eq!(worker["labels"], json!({ "cost": "$(PATH)", "pool": "lab" }));
    admin.dunlin("pool remove lab").succeeds();
}
