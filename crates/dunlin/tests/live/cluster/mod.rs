//! Several machines and several users. Every test here needs root, for its namespaces.

mod dispatchers;
mod failover;
mod interactive;
mod kubernetes;
mod load;
mod network;
mod postgres;
mod site;
mod slurm;
mod soak;
mod stores;
mod tokens;
mod users;
mod workers;
