//! The coflow benchmark's format: `ports coflows`, and then a line for each coflow,
//! `id arrival_ms m port… r port:MB…`. Each of the m mappers sends a reducer 1/m of its megabytes.

use std::io::Read;

use dunlin_core::Instant;

use super::field::{instant, number, quoted};
use super::{Text, TraceError};

pub const MAX_PORTS: u32 = 1_000_000;
/// A replay holds 8 bytes for each flow that is under way.
const MAX_FLOWS: u64 = 250_000_000;
const MAX_COFLOWS: usize = 10_000_000;
const MAX_MEGABYTES: f64 = 1e12;

#[derive(Debug, PartialEq)]
pub struct CoflowTrace {
    pub machines: u32,
    /// In order of arrival. There is at least one.
    pub coflows: Vec<TraceCoflow>,
    /// What was skipped or assumed.
    pub remarks: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TraceCoflow {
    pub name: String,
    pub arrival: Instant,
    /// Neither is empty.
    pub senders: Vec<u32>,
    /// Each with the bytes that it receives, which are above zero.
    pub receivers: Vec<(u32, f64)>,
}

impl TraceCoflow {
    pub fn flows(&self) -> u64 {
        self.senders.len() as u64 * self.receivers.len() as u64
    }
}

impl CoflowTrace {
    /// Reads plain or gzipped text.
    pub fn read(source: impl Read) -> Result<Self, TraceError> {
        let (mut header, mut coflows, mut empty, mut flows) = (None, Vec::new(), Vec::new(), 0);
        Text::open(source)?.lines().for_each(|line, text| {
            let at_line = |cause| TraceError::Line { line, cause };
            match header {
                _ if text.starts_with('#') => {}
                None => header = Some(read_header(text).map_err(at_line)?),
                Some((machines, _)) => {
                    let coflow = read_coflow(text, machines).map_err(at_line)?;
                    flows += coflow.flows();
                    if flows > MAX_FLOWS || coflows.len() + empty.len() == MAX_COFLOWS {
                        return Err(at_line(format!(
                            "it is past the limit of {MAX_COFLOWS} coflows or {MAX_FLOWS} flows"
                        )));
                    }
                    if coflow.flows() == 0 { empty.push(line) } else { coflows.push(coflow) }
                }
            }
            Ok(())
        })?;
        let (machines, stated) = header
            .filter(|_| !coflows.is_empty())
            .ok_or_else(|| TraceError::File("it has no coflow with anything to send".into()))?;

        let (mut remarks, found) = (Vec::new(), coflows.len() + empty.len());
        if found != stated {
            remarks.push(format!("the first line counts {stated} coflows, but there are {found}"));
        }
        if let Some(line) = empty.first() {
            let count = empty.len();
            remarks.push(format!("skipped {count} with nothing to send (first at line {line})"));
        }
        coflows.sort_by_key(|coflow| coflow.arrival);
        Ok(Self { machines, coflows, remarks })
    }
}

fn read_header(text: &str) -> Result<(u32, usize), String> {
    let fields: Vec<_> = text.split_whitespace().take(3).map(str::parse::<usize>).collect();
    let [Ok(ports), Ok(coflows)] = fields[..] else {
        let begins = quoted(text);
        return Err(format!("{begins} is not the number of ports and of coflows, such as 150 526"));
    };
    let ports = u32::try_from(ports).ok().filter(|ports| (1..=MAX_PORTS).contains(ports));
    Ok((ports.ok_or_else(|| format!("there must be from 1 to {MAX_PORTS} ports"))?, coflows))
}

fn read_coflow(text: &str, machines: u32) -> Result<TraceCoflow, String> {
    let mut fields = text.split_whitespace();
    let mut next = |what: &str| fields.next().ok_or_else(|| format!("it ends where {what} is due"));
    let count = |what: &str, text: &str| {
        text.parse::<u32>().map_err(|_| format!("{what} {} is not a whole number", quoted(text)))
    };
    let port = |text: &str| {
        let port = text.parse().ok().filter(|port| *port < machines);
        port.ok_or_else(|| format!("port {} is not from 0 to {}", quoted(text), machines - 1))
    };

    let name = next("the id")?.to_owned();
    let arrival = instant("the arrival", number("the arrival", next("the arrival")?)? / 1000.0)?;
    let (mut senders, mut receivers) = (Vec::new(), Vec::new());
    for _ in 0..count("the count of mappers", next("the count of mappers")?)? {
        senders.push(port(next("a mapper's port")?)?);
    }
    for _ in 0..count("the count of reducers", next("the count of reducers")?)? {
        let field = next("a reducer's port:MB")?;
        let not_a_reducer = || format!("reducer {} is not port:MB", quoted(field));
        let (machine, size) = field.split_once(':').ok_or_else(not_a_reducer)?;
        let (machine, megabytes) = (port(machine)?, number("the size", size)?);
        if !(0.0..=MAX_MEGABYTES).contains(&megabytes) {
            return Err(format!("the size {} is not from 0 to {MAX_MEGABYTES:e} MB", quoted(size)));
        }
        let bytes = (megabytes * f64::from(1 << 20)).ceil();
        receivers.extend((bytes > 0.0).then_some((machine, bytes)));
    }
    match fields.next() {
        Some(extra) => Err(format!("{} follows the last of its reducers", quoted(extra))),
        None => Ok(TraceCoflow { name, arrival, senders, receivers }),
    }
}
