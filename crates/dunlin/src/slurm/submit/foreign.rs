//! The options of `sbatch` and `srun` that Dunlin has no use for. `docs/slurm.md` lists them too.

use crate::slurm::parsing::Foreign;

const HARMLESS: &str = "acctg-freq= M/clusters= contiguous S/core-spec= cores-per-socket= cpu-freq= \
    delay-boot= m/distribution= B/extra-node-info= gpu-bind= gpu-freq= gres-flags= hint= \
    mcs-label= mem-bind= k/no-kill? ntasks-per-core= ntasks-per-socket= s/oversubscribe \
    prefer= priority= profile= sockets-per-node= spread-job switches= thread-spec= \
    threads-per-core= time-min= tmp= use-min-nodes v/verbose wckey=";

const NO_LATE_START: (&str, &str) =
    ("b/begin=", "a job starts when it can; see --hold and --dependency");
const NO_CHOICE_OF_NODE: (&str, &str) =
    ("w/nodelist= F/nodefile= reservation=", "choose workers by their labels, with --constraint");
const NO_INPUT: (&str, &str) = ("i/input=", "a job has no standard input; redirect it in a script");
const NO_LIMITS: (&str, &str) =
    ("propagate?", "a job has its worker's limits; call ulimit in a script");
const NO_SUCH_FEATURE: (&str, &str) = (
    "bb= bbf= cluster-constraint= container= export-file= gid= gpus-per-socket= network= O/overcommit \
     power= reboot uid=",
    "Dunlin has nothing like it",
);

pub(super) const OF_SBATCH: Foreign = Foreign {
    harmless: &[HARMLESS, "get-user-env? kill-on-invalid-dep= wait-all-nodes="],
    refused: &[
        NO_LATE_START,
        NO_CHOICE_OF_NODE,
        NO_INPUT,
        NO_LIMITS,
        NO_SUCH_FEATURE,
        ("batch= exclusive?", "ask for the CPUs and memory that the job needs"),
        ("test-only", "`dunlin quote` says when a job could end"),
    ],
};

pub(super) const OF_SRUN: Foreign = Foreign {
    harmless: &[
        HARMLESS,
        "accel-bind= cpu-bind= cpu_bind= X/disable-status exact K/kill-on-bad-exit? mpi= msg-timeout= overlap \
         E/preserve-env quit-on-interrupt resv-ports? slurmd-debug= T/threads= u/unbuffered W/wait=",
    ],
    refused: &[
        NO_LATE_START,
        NO_CHOICE_OF_NODE,
        NO_INPUT,
        NO_LIMITS,
        NO_SUCH_FEATURE,
        ("het-group= l/label multi-prog r/relative=", "a step has one task"),
        ("x11?", "no display is forwarded; `dunlin forward` reaches a port"),
        (
            "bcast? epilog= I/immediate? Z/no-allocate prolog= task-epilog= task-prolog= test-only",
            "Dunlin has nothing like it",
        ),
    ],
};

#[cfg(test)]
mod tests {
    use super::*;
    use crate::slurm::parsing::options;

    #[test]
    fn the_manual_lists_each_where_it_belongs() {
        let page = include_str!("../../../../../docs/slurm.md");
        let section = |title| {
            page.split("\n#").find(|it| it.lines().next().unwrap().ends_with(title)).unwrap()
        };
        for Foreign { harmless, refused } in [OF_SBATCH, OF_SRUN] {
            let accepted = harmless.iter().map(|list| (*list, "Ignored"));
            for (list, title) in accepted.chain(refused.iter().map(|(list, _)| (*list, "Refused")))
            {
                for name in options(list).map(|arg| format!("`--{}`", arg.get_id())) {
                    assert!(section(title).contains(&name), "{name} is not under {title}");
                }
            }
        }
    }
}
