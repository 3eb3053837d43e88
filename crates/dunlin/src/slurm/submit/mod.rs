//! `sbatch` and `srun`, and the job that their options make.

mod class;
mod environment;
mod foreign;
mod mail;
mod options;
mod placement;
mod sbatch;
mod script;
mod srun;

pub(super) use self::sbatch::sbatch;
pub(super) use self::srun::{leave_note, srun};
