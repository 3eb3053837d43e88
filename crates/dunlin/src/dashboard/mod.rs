//! The dashboard: a small web server of one user's own, which asks the API for all that it shows.
//! So it has that user's rights and no more, wherever the server is.
//!
//! Each view renders a whole page. `assets/page.js` fetches it again and again, and patches in what
//! has changed. `maud` escapes all text.

mod actions;
mod gate;
mod gpus;
mod job;
mod layout;
mod meter;
mod problem;
mod queue;
mod table;
mod timeline;
mod users;
mod workers;

use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::http::header::CONTENT_TYPE;
use axum::routing::{get, post};
use axum::{Router, middleware};

use self::gate::Gate;
use crate::client::locate::Target;
use crate::exit::warn;

const ASSETS: [(&str, &str, &str); 5] = [
    ("/assets/page.css", "text/css", include_str!("assets/page.css")),
    ("/assets/page.js", "text/javascript", include_str!("assets/page.js")),
    ("/assets/patch.js", "text/javascript", include_str!("assets/patch.js")),
    ("/assets/output.js", "text/javascript", include_str!("assets/output.js")),
    ("/assets/icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
];

pub(crate) struct Dashboard {
    listener: TcpListener,
    gate: Arc<Gate>,
    /// With the key in it.
    pub(crate) address: String,
}

impl Dashboard {
    /// On a free port of loopback, unless told.
    pub(crate) fn open(listen: Option<&str>, target: Target) -> anyhow::Result<Self> {
        let listen = listen.unwrap_or("127.0.0.1:0");
        let listener =
            TcpListener::bind(listen).with_context(|| format!("cannot listen at {listen}"))?;
        listener.set_nonblocking(true)?;
        let (bound, gate) = (listener.local_addr()?, Gate::new(target));
        if !bound.ip().is_loopback() {
            warn(
                "the page and its key now cross the network unencrypted; an SSH tunnel to loopback is safer",
            );
        }
        let host = match bound.ip().is_unspecified() {
            true => format!("{}:{}", nix::unistd::gethostname()?.to_string_lossy(), bound.port()),
            false => bound.to_string(),
        };
        Ok(Self {
            listener,
            address: format!("http://{host}/?key={}", gate.key),
            gate: gate.into(),
        })
    }

    /// Until `is_done` says so. It is asked often, with how long nobody has looked.
    pub(crate) async fn serve(
        self,
        mut is_done: impl FnMut(Duration) -> bool,
    ) -> anyhow::Result<()> {
        let mut app = Router::new()
            .route("/", get(queue::page))
            .route("/jobs", get(job::find))
            .route("/jobs/{job}", get(job::page))
            .route("/jobs/{job}/output", get(actions::output))
            .route("/jobs/{job}/cancel", post(actions::cancel))
            .route("/jobs/{job}/retry", post(actions::retry))
            .route("/timeline", get(timeline::page))
            .route("/workers", get(workers::page))
            .route("/users", get(users::page))
            .fallback(async || problem::Problem::not_found("there is no such page"))
            .layer(middleware::from_fn_with_state(self.gate.clone(), gate::admit));
        for (path, kind, text) in ASSETS {
            app = app.route(path, get(async move || ([(CONTENT_TYPE, kind)], text)));
        }
        let app = app.layer(middleware::map_response(gate::confine)).with_state(self.gate.clone());
        let done = async {
            while !is_done(self.gate.idle()) {
                tokio::time::sleep(Duration::from_millis(250)).await;
            }
        };
        tokio::select! {
            served = axum::serve(tokio::net::TcpListener::from_std(self.listener)?, app) => Ok(served?),
            () = done => Ok(()),
        }
    }
}
