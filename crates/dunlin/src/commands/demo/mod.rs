//! `demo`: a throwaway cluster on this machine, with work on it and its dashboard.

mod cluster;
mod story;

use std::time::Duration;

use clap::Args;
use dunlin_core::units::parse_duration;
use tokio::signal::unix::{SignalKind, signal};

use self::cluster::Cluster;
use crate::client::locate::{Target, parse_address};
use crate::dashboard::Dashboard;
use crate::print::print_line;
use crate::wording::command_line;

#[derive(Debug, Args)]
pub(crate) struct DemoOptions {
    /// End after this long, if Ctrl-C doesn't come first
    #[arg(long = "for", value_name = "DURATION", default_value = "10m", value_parser = parse_duration)]
    duration: Duration,
    /// Where to serve the dashboard [default: a free port of loopback]
    #[arg(long, value_name = "HOST:PORT", value_parser = parse_address)]
    listen: Option<String>,
}

pub(super) async fn demo(options: DemoOptions) -> anyhow::Result<()> {
    let [interrupt, terminate, hangup] =
        [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()].map(signal);
    let (mut interrupt, mut terminate, mut hangup) = (interrupt?, terminate?, hangup?);
    let mut cluster = Cluster::new()?;
    tokio::select! {
        biased;
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
        _ = hangup.recv() => {}
        () = tokio::time::sleep(options.duration) => {}
        failure = show(&mut cluster, options.listen.as_deref()) => failure?,
    }
    drop(cluster);
    print_line(
        "The demo's cluster and its files are gone. Try one of your own: dunlin run -- echo hello",
    )
}

async fn show(cluster: &mut Cluster, listen: Option<&str>) -> anyhow::Result<()> {
    let dashboard = Dashboard::open(listen, Target::Personal(cluster.home.clone()))?;
    let session = cluster.start().await?;
    let home = command_line(&[cluster.home.dir().display().to_string()]);
    print_line(&format!(
        "A throwaway cluster of two workers is up. Ctrl-C removes it.\n\n  \
         Its dashboard:       {}\n  In another terminal: DUNLIN_HOME={home} dunlin list --watch\n",
        dashboard.address
    ))?;
    tokio::try_join!(dashboard.serve(|_| false), story::tell(session, cluster.home.dir())).map(drop)
}
