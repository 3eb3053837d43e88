//! What a real Slurm can't vouch for: refusals, requeues, classes, estimates and promises.

use super::lab;
use crate::sandbox::{UNTIL_GO, eventually, finish, kill_9};

#[test]
fn what_would_change_the_result_is_refused_by_name_and_the_rest_is_accepted() {
    let lab = lab("");
    for (options, name) in [
        ("-N 2", "--nodes=2 is not supported"),
        ("--exclusive", "--exclusive is not supported"),
        ("-w node1", "--nodelist is not supported"),
        ("--begin=noon", "--begin is not supported"),
        ("-d afternotok:1", "--dependency=afternotok:1 is not supported"),
        ("--gres gpu:a100:1", "1 GPU (a100), which no one worker has"),
        ("-C 'a|b'", "--constraint=a|b is not supported"),
        ("-x $(sinfo -h -o %N)", "--exclude is not supported"),
        ("-o '~/out'", "no shell expands the ~"),
        ("-J $(printf %04000d 0) -o %x%9x", "would be past 4K"),
        ("-c 3", "each task asks for 3 CPUs"),
    ] {
        lab.sh(&format!("sbatch {options} --wrap true")).fails(1, name);
    }
    lab.write("job.sh", "#!/bin/sh\n#SBATCH --reservation=mine\n");
    lab.sh("sbatch job.sh").fails(1, "#SBATCH lines: --reservation is not supported");
    lab.sh("SBATCH_EXCLUSIVE=1 sbatch --wrap true").fails(1, "--exclusive is not supported");
    lab.sh("scancel --me ''").fails(1, "Invalid job id");
    lab.sh("srun -n 2 true").fails(1, "--ntasks=2 is not supported");
    assert_eq!(lab.json("list --all"), serde_json::json!([]));

    let harmless =
        "-p gpu -A lab -k --mail-type=END --wckey x -N 1-4 -x 'gone[1-2]' --hint nomultithread";
    let said = lab.sh(&format!("sbatch {harmless} -n 2 --wrap 'srun true'"));
    assert_eq!((&*said.stdout, &*said.stderr), ("Submitted batch job 1\n", ""));
    lab.reaches(1, "failed");
    assert!(lab.read("slurm-1.out").contains("--ntasks=2 is not supported"));
}

#[test]
fn the_script_is_copied_at_submit_is_not_shown_and_is_gone_afterwards() {
    let lab = lab("").unprivileged();
    lab.dunlin("slurm-links own").succeeds();
    lab.write(
        "job.sh",
        "\u{feff}#!/bin/sh -e\r\n#SBATCH --hold\r\necho \"$0\" > path; echo secret\r\n",
    );
    lab.out("own/sbatch job.sh; rm job.sh");
    assert!(!lab.show(1).to_string().contains("secret"));
    kill_9(lab.server_pid());
    lab.out("own/scontrol release 1");
    lab.reaches(1, "succeeded");
    assert_eq!(lab.dunlin("logs 1").succeeds(), "secret\n");
    assert!(!std::fs::exists(lab.read("path").trim()).unwrap());
}

#[test]
fn a_script_requeues_itself_with_no_server_whether_it_then_exits_or_waits() {
    let lab = lab("");
    let script = r#"echo "run ${SLURM_RESTART_COUNT:-0}"
        case ${SLURM_RESTART_COUNT:-0} in
            0) DUNLIN_HOME=/nowhere scontrol requeue "$SLURM_JOB_ID"; exit 0;;
            1) scontrol requeue "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID"; sleep 600;;
        esac"#;
    lab.write("job.sh", format!("#!/bin/sh\n{script}"));
    lab.out("sbatch --wait --array 4-5 --open-mode append -o %a.out job.sh");
    for file in ["4.out", "5.out"] {
        assert_eq!(lab.read(file).replace("Terminated\n", ""), "run 0\nrun 1\nrun 2\n");
    }
    assert_eq!(lab.show(1)["attempts"][0]["result"]["reason"], "requeued");

    lab.out("sbatch --wait --no-requeue -o refused job.sh");
    assert!(lab.read("refused").contains("submitted with --no-requeue"));
}

#[test]
fn a_job_that_is_requeued_from_outside_starts_its_output_afresh() {
    let lab = lab("");
    lab.out(r#"sbatch -o out --wrap 'echo "run $DUNLIN_ATTEMPT"; [ $DUNLIN_ATTEMPT = 2 ] || exec sleep 600'"#);
    lab.lines("out", 1);
    lab.reaches(1, "running");
    let follower = lab.shell("dunlin logs -f 1 > followed").spawn().unwrap();
    lab.lines("followed", 1);
    lab.out("scontrol requeue 1");
    finish(follower).succeeds();
    assert_eq!(lab.read("followed"), "run 1\nrun 2\n");
    assert_eq!(lab.read("out"), "run 2\n");
}

#[test]
fn the_signal_before_the_limit_goes_to_the_steps_or_with_b_to_the_script() {
    let lab = lab("");
    let listen =
        |who| format!("trap 'echo {who}; exit' USR1; while :; do sleep 0.1; done 2>/dev/null");
    lab.write("step.sh", listen("step"));
    lab.write("job.sh", "#!/bin/sh\ntrap 'echo script; exit' USR1\nsrun sh step.sh & wait");
    // A notice that is as long as the limit comes after half a minute.
    lab.out("sbatch -t 1 --signal USR1@90 -o steps job.sh; sbatch -t 1 --signal B:USR1@30 -o script job.sh");
    lab.dunlin("wait 1-2");
    assert_eq!(lab.read("steps"), "step\n");
    assert!(lab.read("script").starts_with("script\n") && !lab.read("script").contains("step\n"));
}

#[test]
fn members_are_cancelled_one_by_one_for_good_and_retry_brings_them_back() {
    let lab = lab("");
    let script = format!("echo $SLURM_JOB_ID > id$SLURM_ARRAY_TASK_ID; {UNTIL_GO}");
    lab.out(&format!("sbatch --array 1-6 -o /dev/null --wrap '{script}'"));
    let second = lab.lines("id2", 1).remove(0);
    lab.out(&format!("scancel 1_4; dunlin cancel 1 --task 6,70; scancel {second}"));
    kill_9(lab.server_pid());
    lab.lines("id3", 1);
    eventually("the third runs", || lab.out("squeue -h -o '%i %t'") == "1_5 PD\n1_1 R\n1_3 R\n");
    lab.write("go", "");
    lab.reaches(1, "cancelled");
    let states = "1_1|COMPLETED\n1_2|CANCELLED\n1_3|COMPLETED\n1_[4,6]|CANCELLED\n1_5|COMPLETED\n";
    assert_eq!(lab.out("sacct -XnP -j 1 -o JobID,State"), states);

    lab.out("dunlin retry 1; dunlin wait 1");
    assert_eq!(lab.show(1)["attempts"].as_array().unwrap().len(), 7);
}

#[test]
fn every_task_is_listed_once_across_pages() {
    let lab = lab("");
    lab.out("dunlin run --array 1-1100 -- true; for _ in $(seq 210); do sbatch -H -J many --wrap true; done");
    let expected: Vec<_> = (1..=1100)
        .map(|task| format!("1_{task}"))
        .chain((2..=211).map(|job| job.to_string()))
        .collect();
    assert_eq!(Vec::from_iter(lab.out("sacct -XnP -S now-1hour -o JobID").lines()), expected);

    lab.out("sbatch -H -J huge --array 0-9999998:2 --wrap true; scancel '212_[2-4002:4]'");
    let line = lab.out("squeue -h -n huge -o %i");
    assert!(line.starts_with("212_[0,4,8,") && line.ends_with(",4000,4004-9999998:2]\n"), "{line}");
    lab.out("scancel --name many");
    assert_eq!(lab.out("squeue -h -o %j"), "huge\n");
}

#[test]
fn a_partition_is_a_label_once_a_worker_has_one() {
    let lab = lab("worker.labels = { partition = 'gpu', fast = 'true' }");
    assert_eq!(
        lab.out("sinfo -h -o '%P %f'"),
        "gpu fast,partition=gpu\nmain* fast,partition=gpu\n"
    );
    lab.sh("sbatch -p cpu --wrap true").fails(1, "invalid partition specified: cpu");
    lab.out("sbatch --wait -p gpu -C fast --wrap true");
    assert_eq!(
        lab.show(1)["submission"]["on"],
        serde_json::json!({"partition": "gpu", "fast": "true"})
    );
}

#[test]
fn a_clients_jobs_share_a_class_and_so_get_estimates_and_promises() {
    let lab = lab("");
    let rule = |run: u32| {
        format!("sbatch -J run-{run}x --comment rule_fit_wildcards_s{run} -t 30 -o /dev/null")
    };
    for run in 0..12 {
        lab.out(&format!("{} --wait --wrap 'true {}'", rule(run), "x".repeat(run as usize)));
    }
    lab.out(&format!(
        "sbatch -c 2 -t 20 --wrap '{UNTIL_GO}'; {} -d afterok:13 --wrap true",
        rule(99)
    ));
    let runtime = &lab.show(14)["estimate"]["runtime"];
    assert!(runtime["basis"] == "class" && runtime["likely"].as_f64() < Some(60.0), "{runtime}");
    let start: i64 =
        lab.out("SLURM_TIME_FORMAT=%s squeue --start -h -o %S").trim().parse().unwrap();
    let wait = start - jiff::Timestamp::now().as_second();
    assert!(
        (1000..=1200).contains(&wait),
        "it should start when job 13 reaches its limit, not in {wait} s"
    );

    lab.sh("sbatch -t 10 --deadline now+1minute --wrap 'sleep 0'")
        .fails(1, "that deadline can't be met");
    lab.write("go", "");
    lab.out("dunlin wait 14; sbatch --wait -t 10 --deadline now+2hours --wrap 'sleep 0'");
    assert_eq!(lab.show(15)["promise"]["kept"], true);
}

#[test]
fn a_clients_default_time_limit_does_not_keep_its_job_from_the_express_lane() {
    let lab = lab("");
    lab.submit("--array 1-8", UNTIL_GO);
    eventually("the worker is full", || lab.show(1)["tasks"]["running"] == 2);
    lab.out("sbatch --wait -J submitit -t 5 --wrap true; sbatch --wait -t 30 --wrap 'sleep 0'");
    assert_eq!([2, 3].map(|job| lab.show(job)["attempts"][0]["placement"].take()), ["express"; 2]);
}

#[test]
fn our_sacct_replays_in_the_simulator() {
    let lab = lab("");
    lab.out("sbatch -J 'a|b' -t 5 --mem 100 --array 1-3 --wrap 'sleep 1'; dunlin run --cpus 2 --after 1 -- sleep 1");
    lab.out("sacct -aP -S now-1hour -o JobID,JobName,User,Submit,Start,End,Elapsed,State,NCPUS,NNodes,ReqMem,Timelimit > log");
    let run = &lab.json("sim jobs log --policy fifo --workers 1 --cpus 2")["runs"][0];
    assert_eq!([&run["jobs"], &run["tasks"], &run["skipped"]], [4, 4, 0]);
}

#[test]
fn names_stay_text_and_other_peoples_files_stay() {
    let lab = lab("");
    lab.out(r"sbatch -H -J $'a\e[2J\nb' --wrap true");
    for command in ["squeue -o %j", "sacct -P -o JobName", "scontrol show job 1"] {
        assert!(lab.out(command).contains(r"a\u{1b}[2J\nb"), "{command}");
    }
    lab.out("dunlin slurm-links bin; mkdir real; echo theirs > real/srun");
    lab.dunlin("slurm-links real").fails(2, "real/srun is there, and is not Dunlin's");
    assert_eq!(lab.out("ls real; cat real/srun"), "srun\ntheirs\n");
}

#[test]
fn a_login_shell_keeps_the_links() {
    let lab = lab("");
    lab.write(
        "job.sh",
        "#!/bin/bash -l\n#SBATCH -o out -e /dev/null\necho $LINENO $(command -v srun)\n",
    );
    lab.out("SBATCH_WAIT=1 sbatch job.sh");
    assert_eq!(lab.read("out"), format!("3 {}\n", lab.path("bin/srun").display()));
}

#[test]
fn following_steps_over_a_task_that_was_cancelled_as_it_waited() {
    let lab = lab("");
    lab.submit("--hold --array 0-9%1", &format!("echo {{}}; [ {{}} != 8 ] || {UNTIL_GO}"));
    lab.out("dunlin cancel 1 --task 1-6; dunlin resume 1; dunlin logs -f 1 --task 1");
    let follower = lab.shell("dunlin logs -f 1 > followed").spawn().unwrap();
    assert_eq!(lab.lines("followed", 3), ["0", "7", "8"]);
    lab.write("go", "");
    finish(follower);
    assert_eq!(lab.read("followed"), "0\n7\n8\n9\n");
}

#[test]
fn to_cancel_the_last_waiting_member_withdraws_a_promise() {
    let lab = lab("express.share = 0");
    lab.out(&format!(
        "sbatch -c 2 -t 5 --wrap '{UNTIL_GO}'; sbatch -t 1 -a 1-2 --deadline now+1hour --wrap true"
    ));
    lab.out("scancel 2_1");
    assert_eq!(lab.show(2)["promise"]["withdrawn"], false);
    lab.out("scancel --state PENDING");
    assert_eq!(lab.reaches(2, "cancelled")["promise"]["refunded"], true);
}
