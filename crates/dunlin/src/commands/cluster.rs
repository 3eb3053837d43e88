//! `status`, `stop`, `drain` and `undrain`.

use std::collections::BTreeMap;

use anyhow::anyhow;
use dunlin_api::{CardStatus, Client, ClientError, Drain, ErrorKind, Status, Stop, WorkerStatus};
use dunlin_core::Bytes;
use jiff::Timestamp;

use crate::client::locate::Target;
use crate::client::session::{Session, into_error};
use crate::exit::BadInput;
use crate::flags::Format;
use crate::print::{columns, print_json, print_line, print_table, printable};
use crate::submission::deadline::Deadline;
use crate::wording::time::{local_time, seconds, span};
use crate::wording::workers::absence;
use crate::wording::{counted, gpus};

pub(super) async fn status(format: Format) -> anyhow::Result<()> {
    let status =
        Session::new()?.without_starting().call(async |client| client.status().await).await?;
    if format.json {
        return print_json(&status);
    }
    let Status { server, workers, absent, dispatchers, standbys, pools, .. } = status;
    let up = span(Some(server.started), None);
    let facts = [
        ("server", Some(format!("Dunlin {}, pid {}, up {up}", server.version, server.pid))),
        ("address", server.address.clone()),
        ("store", server.epoch.map(|epoch| format!("PostgreSQL, at epoch {epoch}"))),
        (
            "standbys",
            server
                .epoch
                .map(|_| if standbys.is_empty() { "none".into() } else { standbys.join(", ") }),
        ),
        ("home", Some(server.home.display().to_string())),
        ("policy", server.policy),
        ("jobs", Some(format!("{} unfinished", server.unfinished_jobs))),
        ("last write", server.trouble),
        ("workers", workers.is_empty().then(|| "none is connected".into())),
    ];
    let dispatchers = dispatchers
        .iter()
        .map(|it| ("dispatcher", Some(format!("{}, with {} of the jobs", it.address, it.jobs))));
    let pools = pools.iter().map(|pool| {
        let (name, state, count) = (&pool.name, &pool.state, pool.allocations.len());
        (
            "pool",
            Some(format!("{name} is {state}, with {count} of at most {} allocations", pool.max)),
        )
    });
    print_table(
        facts
            .into_iter()
            .chain(dispatchers)
            .chain(pools)
            .filter_map(|(label, value)| Some([label.into(), value?])),
    )?;
    if !workers.is_empty() {
        print_line("")?;
        let header = [
            "WORKER",
            "STATE",
            "PID",
            "TASKS",
            "CPUS",
            "MEMORY",
            "GPUS",
            "RESOURCES",
            "LABELS",
            "SERVES",
            "ISOLATION",
            "ENDS IN",
        ];
        let idle = [
            ("STATE", workers.iter().all(|it| it.is_open())),
            ("ENDS IN", workers.iter().all(|it| it.ends.is_none())),
            ("LABELS", workers.iter().all(|it| it.labels.is_empty())),
            ("SERVES", server.address.is_none() || workers.iter().all(|it| it.only_user.is_none())),
        ];
        print_line(&columns(header, workers.iter().map(row), &idle))?;
    }
    let gpus: Vec<_> =
        workers.iter().flat_map(|it| it.cards.iter().map(|card| card_row(it, card))).collect();
    if !gpus.is_empty() {
        print_line("")?;
        let header = ["WORKER", "GPU", "MODEL", "BUSY", "MEMORY", "HELD BY", "FOR", "IDLE"];
        print_table([header.map(String::from)].into_iter().chain(gpus))?;
    }
    let notes =
        workers.iter().flat_map(notes).chain(caveats(&workers)).chain(absent.iter().map(absence));
    notes.into_iter().try_for_each(|note| print_line(&printable(&note)))
}

pub(super) async fn stop(now: bool) -> anyhow::Result<()> {
    let ask = async |client: &mut Client| {
        match client.stop(Stop { now }).await {
            Err(ClientError::Api(error)) if error.kind == ErrorKind::Stopping => {}
            answer => answer?,
        }
        Ok(client.server_pid.unwrap_or(0))
    };
    // A worker whose server was killed can be stopped only through a new one.
    let mut session = Session::new()?.starting_for_orphans();
    let pid = match session.target() {
        Target::Personal(_) => session.call(ask).await?,
        // A repeat could stop the standby that has taken over.
        _ => ask(&mut session.connect().await?).await.map_err(into_error)?,
    };
    drop(session);
    // Not by the server's lock, which a successor could take first.
    let is_alive = || std::fs::read_link(format!("/proc/{pid}/exe")).is_ok();
    while is_alive() {
        tokio::time::sleep(std::time::Duration::from_millis(5)).await;
    }
    Ok(())
}

pub(super) async fn drain(
    worker: String,
    drained: bool,
    by: Option<Deadline>,
) -> anyhow::Result<()> {
    let drain = Drain { worker, drained, by: by.map(Deadline::as_time) };
    if let Some(by) = drain.by.filter(|by| *by < Timestamp::now()) {
        return Err(anyhow!(
            "{} has passed; to start nothing more, leave --by out",
            local_time(by)
        )
        .context(BadInput));
    }
    Session::new()?.call(async |client| client.drain(&drain).await).await
}

fn card_row(worker: &WorkerStatus, card: &CardStatus) -> [String; 8] {
    let (known, holder) = (|text: Option<String>| text.unwrap_or("-".into()), card.holder.as_ref());
    [
        worker.name.clone(),
        card.device.clone(),
        known(card.model.clone()),
        known(gpus::busy(card)),
        known(gpus::memory(card)),
        holder.map_or(gpus::vacancy(card).into(), |it| {
            format!("job {} ({})", it.job, gpus::terms(it))
        }),
        known(holder.map(|it| seconds(it.time.held.round()))),
        known(holder.and_then(gpus::idleness)),
    ]
}

/// Each amount as booked out of the whole.
fn row(worker: &WorkerStatus) -> [String; 12] {
    let (booked, capacity) = (&worker.booked, &worker.capacity);
    let named = capacity.resources.iter().map(|(name, count)| {
        format!("{name} {}/{count}", booked.resources.get(name).unwrap_or(&0))
    });
    let labels = worker.labels.iter().map(|(name, value)| format!("{name}={value}"));
    let join = |all, one: String| all + ", " + one.as_str();
    [
        worker.name.clone(),
        worker.state.clone().unwrap_or_default(),
        worker.pid.to_string(),
        worker.tasks.to_string(),
        format!("{}/{}", booked.cpus, capacity.cpus),
        format!("{}/{}", Bytes(booked.mem), Bytes(capacity.mem)),
        format!("{}/{}", booked.gpus, capacity.gpus),
        named.reduce(join).unwrap_or("-".into()),
        labels.reduce(join).unwrap_or("-".into()),
        worker.only_user.clone().unwrap_or("everyone".into()),
        worker.isolation.clone(),
        worker.ends.map_or("-".into(), |ends| span(Some(Timestamp::now().min(ends)), Some(ends))),
    ]
}

fn notes(worker: &WorkerStatus) -> impl Iterator<Item = String> {
    let name = &worker.name;
    let overcommit = worker.reclaimed.zip(worker.room).map(|(reclaimed, room)| {
        let [reclaimed, room] = [reclaimed, room].map(|it| format!("{} CPU and {}", it.cpus, Bytes(it.mem.unwrap_or(0))));
        format!("overcommit on {name}: {reclaimed} of requests are reclaimed, and {room} are predicted to stay unused")
    });
    let quarantine = worker.quarantine.as_ref().map(|cause| {
        format!("{name} is in quarantine: {cause}. It is tried again by itself, or at once after `dunlin undrain {name}`")
    });
    let reserve = (worker.gpu_reserve > 0)
        .then(|| format!("{name} keeps {} for short jobs", counted(worker.gpu_reserve, "GPU")));
    let drain = worker
        .drain_by
        .map(|by| format!("{name} starts only what should end by {}", local_time(by)));
    overcommit.into_iter().chain(quarantine).chain(reserve).chain(drain)
}

/// Each once, since a cluster's workers are mostly alike.
fn caveats(workers: &[WorkerStatus]) -> impl Iterator<Item = String> {
    let mut having = BTreeMap::<_, Vec<_>>::new();
    for worker in workers {
        worker
            .caveats
            .iter()
            .for_each(|caveat| having.entry(caveat).or_default().push(&*worker.name));
    }
    having.into_iter().map(|(caveat, names)| match names[..] {
        [name] => format!("{name} has {caveat}"),
        _ => format!("{} and {} more have {caveat}", names[0], names.len() - 1),
    })
}
