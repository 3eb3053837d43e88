//! The kernel's queues: on each link an HTB tree, with a class for each user and one for all else.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;

use anyhow::Context;
use dunlin_core::Shaping;
use dunlin_core::net::{Direction, Limit, Rate, Ways};

use super::interface::{Interface, Qdisc, ROOT};
use super::sorting;
use super::tools::{IP, TC};
use dunlin_api::account::look_up;

/// Of a downlink, we use only this share. The queue then forms here, and not in the switch.
const RECEIVED: f64 = 0.97;
/// A class's number is also the handle of its queue.
const WHOLE: u16 = 1;
const OTHER: u16 = 2;
const USERS: Range<u16> = 0x10..0x1010;
/// Of the link's time, what a class may queue, and send at once.
const QUEUE_SECONDS: f64 = 0.02;
const BURST_SECONDS: f64 = 0.001;
/// Segmentation offload hands the queues packets of this size.
const LARGEST_PACKET: u64 = 64 << 10;

struct Class {
    number: u16,
    uid: u32,
    limits: Ways<Limit>,
}

/// When it is dropped, the interface is as it was.
pub(super) struct Queues {
    /// What there is to divide.
    pub(super) links: Ways<Rate>,
    interface: Interface,
    devices: Ways<String>,
    /// `None` for a user whose packets can't be told apart, and so count as other traffic.
    classes: BTreeMap<String, Option<Class>>,
    _lock: File,
}

impl Queues {
    pub(super) fn install(interface: Interface, settings: &Shaping) -> anyhow::Result<Self> {
        let queues = Self {
            _lock: interface.lock()?,
            links: Ways { receive: settings.rates.receive.times(RECEIVED), ..settings.rates },
            devices: Ways { send: interface.name.clone(), receive: interface.own_name() },
            classes: BTreeMap::new(),
            interface,
        };
        queues.interface.clear();
        let add_device = format!("link add {} up type ifb\n", queues.devices.receive);
        IP.run(&add_device).context("the kernel needs the ifb module")?;
        let tree = |way| {
            let (device, link) = (&queues.devices[way], queues.links[way]);
            let other = Limit { assured: link.times(settings.other.as_fraction()), ceiling: link };
            [
                format!("qdisc add dev {device} root handle {ROOT} htb default {OTHER:x}\n"),
                queues.set_class(way, WHOLE, Limit { assured: link, ceiling: link }),
                queues.set_class(way, OTHER, other),
                queues.add_queue(way, OTHER),
            ]
        };
        let trees = Direction::BOTH.map(tree).as_flattened().concat();
        TC.run(&trees).context("the kernel needs the sch_htb module")?;
        sorting::install(&queues.interface).context("it takes Linux 5.16 and nftables 1.0.1")?;
        Ok(queues)
    }

    /// Changes only what differs.
    pub(super) fn enforce(&mut self, limits: BTreeMap<&str, Ways<Limit>>) -> anyhow::Result<()> {
        let (mut script, owners_before) = (String::new(), self.owners().collect::<Vec<_>>());
        let gone = self.classes.extract_if(.., |user, _| !limits.contains_key(user.as_str()));
        for Class { number, .. } in gone.filter_map(|(_, class)| class) {
            for device in [&self.devices.send, &self.devices.receive] {
                script += &format!("class delete dev {device} classid {ROOT}{number:x}\n");
            }
        }
        for (user, limits) in limits {
            if !self.classes.contains_key(user) {
                self.classes.insert(user.into(), self.new_class(user));
            }
            let Some(Some(class)) = self.classes.get_mut(user) else { continue };
            let (number, before) = (class.number, std::mem::replace(&mut class.limits, limits));
            for way in Direction::BOTH.into_iter().filter(|way| limits[*way] != before[*way]) {
                script += &self.set_class(way, number, limits[way]);
                if before[way] == Limit::default() {
                    script += &self.add_queue(way, number);
                }
            }
        }
        if !script.is_empty() {
            TC.run(&script)?;
        }
        if !self.owners().eq(owners_before) {
            sorting::set_owners(&self.interface, self.owners())?;
        }
        Ok(())
    }

    /// Fails if any of our parts is gone. It also has accounts that weren't found looked up again.
    pub(super) fn check(&mut self) -> anyhow::Result<()> {
        self.classes.retain(|_, class| class.is_some());
        self.interface.check_devices()?;
        sorting::set_owners(&self.interface, self.owners())
            .context("something has removed our table")
    }

    /// The bytes that have passed through each user's queues.
    pub(super) fn counts(&self) -> anyhow::Result<BTreeMap<String, Ways<u64>>> {
        let show = Direction::BOTH.map(|way| format!("qdisc show dev {}\n", self.devices[way]));
        let listed = TC.ask::<Vec<Qdisc>>(&show.concat())?;
        let bytes = |way: Direction, handle: &str| {
            let queue = listed.get(way as usize)?.iter().find(|it| it.handle == handle);
            queue.map(|it| it.bytes)
        };
        let classes = self.classes.iter().filter_map(|(user, class)| Some((user, class.as_ref()?)));
        let count = |(user, Class { number, .. }): (&String, &Class)| {
            let Ways { send, receive } = Ways::from_fn(|way| bytes(way, &format!("{number:x}:")));
            let (send, receive) = send.zip(receive).context("something has removed our queues")?;
            Ok((user.clone(), Ways { send, receive }))
        };
        classes.map(count).collect()
    }

    /// Root gets none, since the worker's own traffic is root's. Nor does a second name for a uid.
    fn new_class(&self, user: &str) -> Option<Class> {
        let uid = look_up(user, None).ok()?.uid.as_raw();
        let is_distinct = uid != 0 && self.owners().all(|(taken, _)| taken != uid);
        let number =
            USERS.into_iter().find(|free| self.owners().all(|(_, taken)| taken != *free))?;
        is_distinct.then_some(Class { number, uid, limits: Ways::default() })
    }

    fn owners(&self) -> impl Iterator<Item = (u32, u16)> {
        self.classes.values().flatten().map(|class| (class.uid, class.number))
    }

    /// Other traffic borrows last, so that beyond its own share it gets only what users leave.
    fn set_class(&self, way: Direction, number: u16, Limit { assured, ceiling }: Limit) -> String {
        let parent = if number == WHOLE { ROOT.into() } else { format!("{ROOT}{WHOLE:x}") };
        let burst = ceiling.times(BURST_SECONDS).0.clamp(LARGEST_PACKET, 1 << 30);
        format!(
            "class replace dev {} parent {parent} classid {ROOT}{number:x} htb rate {}bit ceil {}bit \
             burst {burst} cburst {burst} quantum {LARGEST_PACKET} prio {}\n",
            self.devices[way],
            assured.0.max(1) * 8,
            ceiling.0.max(1) * 8,
            u8::from(number == OTHER),
        )
    }

    fn add_queue(&self, way: Direction, number: u16) -> String {
        let bytes = self.links[way].times(QUEUE_SECONDS).0.clamp(4 * LARGEST_PACKET, 1 << 30);
        let device = &self.devices[way];
        format!(
            "qdisc add dev {device} parent {ROOT}{number:x} handle {number:x}: bfifo limit {bytes}\n"
        )
    }
}

impl Drop for Queues {
    fn drop(&mut self) {
        self.interface.clear();
    }
}
