#!/bin/bash
# One of the lab's tasks: TICKS FIRST_BYTES LATER_BYTES CONNECTIONS BYTES_EACH SINK. It holds the
# memory and sends the bytes, but sleeps where it would compute, since the workers share one machine.
set -eu
task="$DUNLIN_JOB_ID.$DUNLIN_TASK_ID $DUNLIN_ATTEMPT"
echo "$task $(id -un) $(grep -m1 -E ':memory:|^0::' /proc/self/cgroup)" >> runs

hold() {
    {
        head -c "$2" /dev/zero
        for ((tick = 0; tick < $1; tick++)); do
            echo "$task" >> ticks
            sleep 0.25
        done
    } | tail -c "$2" > /dev/null
}

for ((connection = 0; connection < $4; connection++)); do
    until head -c "$5" /dev/zero > "/dev/tcp/$6"; do sleep 1; done &
done
hold $(($1 / 2)) "$2"
hold $(($1 - $1 / 2)) "$3"
wait
echo "$task"
