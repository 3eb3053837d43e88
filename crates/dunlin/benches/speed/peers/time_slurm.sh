#!/usr/bin/env bash
# Prints Slurm's seconds for an array of TASKS, then its median seconds for `srun true`.
# Usage: time_slurm.sh DIR TASKS, as root, in a network namespace of its own.
set -euo pipefail
dir=$1 tasks=$2 host=$(hostname -s)
export SLURM_CONF=$dir/slurm.conf
cat >"$SLURM_CONF" <<CONF
ClusterName=bench
SlurmctldHost=$host(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$dir/munge.socket
StateSaveLocation=$dir/state
SlurmdSpoolDir=$dir/spool
SlurmctldPidFile=$dir/slurmctld.pid
SlurmdPidFile=$dir/slurmd.pid
SlurmctldLogFile=$dir/slurmctld.log
SlurmdLogFile=$dir/slurmd.log
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
NodeName=$host NodeAddr=127.0.0.1 CPUs=2
PartitionName=main Nodes=ALL Default=YES
CONF

# Slurm's resolver wants an address other than 127.0.0.1.
ip address add 127.0.0.2/8 dev lo
trap 'jobs -p | xargs kill; wait' EXIT
mungekey --create --keyfile "$dir/munge.key"
munged --foreground --force --key-file "$dir/munge.key" --socket "$dir/munge.socket" \
    --pid-file "$dir/munge.pid" --seed-file "$dir/munge.seed" >&2 &
until [ -S "$dir/munge.socket" ]; do sleep 0.1; done
slurmctld -D >&2 &
slurmd -D >&2 &
timeout 60 srun true

TIMEFORMAT=%R
{ time sbatch --quiet --wait --array "1-$tasks" --output /dev/null --wrap true; } 2>&1
for _ in $(seq 21); do { time srun --quiet true; } 2>&1; done | sort -n | sed -n 11p
