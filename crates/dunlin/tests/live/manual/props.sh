# shellcheck shell=bash
# What the manual's examples take a reader to have: programs, traces and a little history.
export HOME=$PWD PATH=$PWD/bin:$PATH
# It is nine in the morning, so that 17:30 can be promised.
TZ=LAB$(($(date -u +%-H) - 9))
export TZ
mkdir bin tasks
ln -s "$DUNLIN" bin/dunlin
cp -r "$ROOT/examples" .
for program in bin/{make,pytest,torchrun} train report plot index; do
    ln -s /bin/true "$program"
done

# Traces are cut short, since the figures are not what is checked here.
dunlin() {
    if [ "$1 ${2:-}" = "sim gen" ]; then command dunlin "$@" | head -n 30; else command dunlin "$@"; fi
}
dunlin sim gen hawk --jobs 30 | tee tasks/yahoo.tr > tasks/google.tr
dunlin sim gen rigid --jobs 30 | tee log.swf trace.swf > kth-clean.swf
printf 'runtime,size\n10,1\n21,2\n39,4\n82,8\n160,16\n' | tee train.csv > test.csv
echo "time,machine,task,mem,mem_limit" > usage.csv
echo "start_time,machine_id,collection_id,instance_index,max_cpus,request_cpus" > export.csv
for hour in {0..80}; do
    echo "$((hour * 3600)),m0,web,$((hour % 7)),8" >> usage.csv
    echo "$((hour * 3600000000)),1,2,3,0.$((hour % 7)),1" >> export.csv
done
echo train.csv > files.txt

dunlin slurm-links bin
dunlin run --array 1-3 --time 1m -- sleep 1
