//! Chromium, driven as a person would.

use fantoccini::actions::{InputSource, KeyAction, KeyActions};
use fantoccini::key::Key;
use fantoccini::{Client, ClientBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::sandbox::{Background, Sandbox, eventually};

/// It can reach nothing but loopback.
const FLAGS: [&str; 9] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE 127.0.0.2",
    "--window-size=1300,900",
];
const MOST_TABS: usize = 60;

pub(super) struct Browser {
    client: Client,
    runtime: Runtime,
    _driver: Background,
}

impl Browser {
    pub(super) fn at(lab: &Sandbox, address: &str) -> Self {
        let driver = lab.in_background(lab.program("chromedriver").arg("--port=0"), "driver.log");
        let port = lab.after("driver.log", "started successfully on port ").replace('.', "");
        let flags: Vec<_> = FLAGS
            .into_iter()
            .chain(nix::unistd::geteuid().is_root().then_some("--no-sandbox"))
            .collect();
        let mut builder = ClientBuilder::new(HttpConnector::new());
        builder.capabilities(
            [("goog:chromeOptions".into(), json!({ "args": flags }))].into_iter().collect(),
        );
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let client =
            runtime.block_on(builder.connect(&format!("http://127.0.0.1:{port}"))).unwrap();
        let browser = Self { client, runtime, _driver: driver };
        browser.go(address);
        browser
    }

    pub(super) fn go(&self, address: &str) {
        self.runtime.block_on(self.client.goto(address.trim())).unwrap();
    }

    /// A promise is waited for.
    pub(super) fn value(&self, expression: &str) -> Value {
        self.runtime
            .block_on(self.client.execute(&format!("return {expression}"), Vec::new()))
            .unwrap()
    }

    /// Empty if there is no such element.
    pub(super) fn text(&self, selector: &str) -> String {
        self.value(&format!("document.querySelector({})?.textContent ?? ''", json!(selector)))
            .as_str()
            .unwrap()
            .into()
    }

    #[track_caller]
    pub(super) fn shows(&self, selector: &str, text: &str) {
        eventually(&format!("{selector} shows {text:?}"), || self.text(selector).contains(text));
    }

    /// Presses Tab until that element has the focus.
    #[track_caller]
    pub(super) fn tab_to(&self, selector: &str) {
        eventually(&format!("there is a {selector}"), || !self.text(selector).is_empty());
        let has_arrived = |_| {
            self.press(Key::Tab);
            self.has_focus(selector)
        };
        assert!((0..MOST_TABS).any(has_arrived), "the keyboard can't reach {selector}");
    }

    pub(super) fn has_focus(&self, selector: &str) -> bool {
        self.value(&format!("document.activeElement.matches({})", json!(selector))) == true
    }

    pub(super) fn press(&self, key: Key) {
        let value = key.into();
        let keys = KeyActions::new("keyboard".into())
            .then(KeyAction::Down { value })
            .then(KeyAction::Up { value });
        self.runtime.block_on(self.client.perform_actions(keys)).unwrap();
    }

    pub(super) fn answer(&self, is_yes: bool) {
        let answer = async || {
            if is_yes {
                self.client.accept_alert().await
            } else {
                self.client.dismiss_alert().await
            }
        };
        eventually("it asks", || self.runtime.block_on(answer()).is_ok());
    }

    pub(super) fn enter_frame(&self) {
        self.runtime.block_on(self.client.enter_frame(0)).unwrap();
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        self.runtime.block_on(self.client.clone().close()).ok();
    }
}
