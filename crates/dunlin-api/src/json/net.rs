//! How the network is shared, as the API shows it. Rates are bytes a second.

use dunlin_core::net::{Declaration, Rate, Source};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Network {
    pub policy: String,
    /// Those that shape their links.
    pub workers: Vec<ShapedWorker>,
    /// Those who have tasks or traffic there, or lately had.
    pub users: Vec<NetUser>,
    /// The caller's own.
    pub declaration: Option<Declaration>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ShapedWorker {
    pub name: String,
    /// What there is to divide.
    pub send: Rate,
    pub receive: Rate,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct NetUser {
    pub name: String,
    pub weight: f64,
    /// Where their demand comes from. With none, they are guaranteed nothing and hold nobody back.
    pub demand: Option<Source>,
    /// The share of their bottleneck that they are guaranteed.
    pub progress: Option<f64>,
    pub workers: Vec<UserOnWorker>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct UserOnWorker {
    pub name: String,
    pub send: LinkShare,
    pub receive: LinkShare,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LinkShare {
    pub guarantee: Rate,
    pub cap: Rate,
    /// What the worker now lets through: the guarantee, and a part of the spare.
    pub allowed: Rate,
    /// Over the last few seconds, with the packets' headers.
    pub measured: Rate,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Declared {
    /// The names in it of no worker that now shapes its links. Each counts once there is one.
    pub unknown_workers: Vec<String>,
}
