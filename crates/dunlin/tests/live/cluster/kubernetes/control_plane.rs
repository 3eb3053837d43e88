//! A real etcd, API server, scheduler and controller manager, on a machine of their own.
//! `DUNLIN_KUBERNETES` is the directory that has those programs, and `helm`.

use std::path::PathBuf;
use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::kubelet::{PODS, items};
use crate::cluster::site::{Daemon, Host, Shell, Site};
use crate::sandbox::{Finished, eventually, finish};

/// Not those that would expect a kubelet to keep its node alive.
const CONTROLLERS: &str =
    "garbagecollector,persistentvolume-binder,root-ca-cert-publisher,serviceaccount,statefulset";
/// Before 1.35 the scheduler can miss that a pod's claim has been bound (kubernetes/kubernetes#93552).
/// It then looks again at its next half-minute sweep, and without this only after five minutes.
const RETRY_SOON: &str = "--pod-max-in-unschedulable-pods-duration 1s";

pub(super) struct ControlPlane {
    pub(super) api: Api,
    api_server: Option<Daemon>,
    daemons: Vec<Daemon>,
    host: Host,
}

/// As the cluster's administrator.
#[derive(Clone)]
pub(super) struct Api {
    shell: Shell,
    pub(super) ip: String,
}

impl ControlPlane {
    pub(super) fn start(site: &Site) -> Self {
        let host = site.host("control");
        let api = Api { shell: host.root(), ip: host.ip.clone() };
        let script = format!(
            "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=ca -keyout ca.key -out ca.crt
             openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=api -keyout api.key -out api.crt -CA ca.crt -CAkey ca.key \
                 -addext subjectAltName=IP:{} -addext basicConstraints=CA:FALSE
             echo admin,admin,admin,system:masters > tokens.csv",
            host.ip
        );
        host.root().sh(&script).succeeds();
        let server = format!("https://{}:6443", host.ip);
        let kubeconfig = json!({
            "clusters": [{ "name": "test", "cluster": { "server": server, "certificate-authority": site.path("ca.crt") } }],
            "users": [{ "name": "test", "user": { "token": "admin" } }],
            "contexts": [{ "name": "test", "context": { "cluster": "test", "user": "test" } }],
            "current-context": "test",
        });
        site.write("kubeconfig", &kubeconfig.to_string());

        let mut plane = Self { api, api_server: None, daemons: Vec::new(), host };
        plane.daemons.push(plane.run("etcd --data-dir etcd --unsafe-no-fsync --log-level error"));
        plane.restart_api_server();
        let client = "--kubeconfig kubeconfig --leader-elect=false --secure-port 0";
        plane.daemons.push(plane.run(&format!("kube-scheduler {client} {RETRY_SOON}")));
        plane.daemons.push(
            plane.run(&format!("kube-controller-manager {client} --controllers {CONTROLLERS}")),
        );
        let room = json!({ "cpu": "8", "memory": "16Gi", "pods": "20" });
        plane.api.post(
            "nodes",
            json!({ "metadata": { "name": "node" }, "status": { "capacity": room } }),
        );
        for name in ["one", "two"] {
            let spec = json!({ "capacity": { "storage": "10Gi" }, "accessModes": ["ReadWriteOnce"], "hostPath": { "path": "/unused" } });
            plane
                .api
                .post("persistentvolumes", json!({ "metadata": { "name": name }, "spec": spec }));
        }
        eventually("pods can be made", || {
            plane.api.get("namespaces/default/serviceaccounts/default")["kind"] == "ServiceAccount"
        });
        plane
    }

    /// It closes every watch, and forgets the versions that they had reached.
    pub(super) fn restart_api_server(&mut self) {
        self.api_server.take().into_iter().for_each(|daemon| daemon.end_with(Signal::SIGKILL));
        self.api_server = Some(self.run(&format!(
            "kube-apiserver --etcd-servers http://127.0.0.1:2379 --bind-address {0} --advertise-address {0}
             --endpoint-reconciler-type none --service-cluster-ip-range 10.78.0.0/24
             --tls-cert-file api.crt --tls-private-key-file api.key --token-auth-file tokens.csv --authorization-mode RBAC
             --service-account-issuer test --service-account-key-file ca.key --service-account-signing-key-file ca.key
             --disable-admission-plugins TaintNodesByCondition",
            self.host.ip
        )));
        eventually("the API server is up", || self.api.curl("GET", "/readyz", None) == "ok");
    }

    pub(super) fn helm(&self, words: &str) -> Finished {
        finish(self.command(&format!("helm --kubeconfig kubeconfig {words}")).spawn().unwrap())
    }

    fn run(&self, words: &str) -> Daemon {
        self.host.spawn(self.command(words))
    }

    fn command(&self, words: &str) -> Command {
        let dir =
            PathBuf::from(std::env::var_os("DUNLIN_KUBERNETES").expect("DUNLIN_KUBERNETES is set"));
        let mut words = words.split_whitespace();
        let mut command =
            self.host.root().with("HOME", "/mnt").program(dir.join(words.next().unwrap()));
        command.args(words);
        command
    }
}

impl Drop for ControlPlane {
    fn drop(&mut self) {
        if std::thread::panicking() {
            items(&self.api.get(PODS)["items"])
                .for_each(|pod| eprintln!("pod {}: {}", pod["metadata"]["name"], pod["status"]));
        }
        // The API server would take a minute over its watches.
        let all = self.api_server.take().into_iter().chain(self.daemons.drain(..));
        all.for_each(|daemon| daemon.end_with(Signal::SIGKILL));
    }
}

/// Paths are from `/api/v1/`. The answer is null while the API server is down.
impl Api {
    pub(super) fn get(&self, path: &str) -> Value {
        self.call("GET", path, None)
    }

    #[track_caller]
    pub(super) fn post(&self, path: &str, body: Value) -> Value {
        let answer = self.call("POST", path, Some(body));
        assert!(answer.is_object() && answer["status"] != "Failure", "{answer}");
        answer
    }

    pub(super) fn call(&self, method: &str, path: &str, body: Option<Value>) -> Value {
        serde_json::from_str(&self.curl(method, &format!("/api/v1/{path}"), body))
            .unwrap_or_default()
    }

    pub(super) fn curl(&self, method: &str, path: &str, body: Option<Value>) -> String {
        let kind = if method == "PATCH" { "merge-patch+json" } else { "json" };
        let mut curl = self.shell.program("curl");
        curl.args([
            "--silent",
            "--cacert",
            "ca.crt",
            "--oauth2-bearer",
            "admin",
            "--request",
            method,
        ]);
        curl.args(["--header", &format!("Content-Type: application/{kind}")]);
        curl.args(body.iter().flat_map(|body| ["--data-raw".into(), body.to_string()]));
        finish(curl.arg(format!("https://{}:6443{path}", self.ip)).spawn().unwrap()).stdout
    }
}
