//! Each format as it is really saved, and what is said of rows that can't be used.

use std::io::Write;

use dunlin_sim::trace::{Decimal, Format, ReadOptions, Trace};
use flate2::Compression;
use flate2::write::GzEncoder;

const TASKS: &str = "10 2 1.5 1 2\n20.5 1 3e1 30\n";
const SWF: &str = "; MaxProcs: 64\n\
    7 100 5 50 4 -1 -1 8 60 -1 1 1 1 -1 -1 -1 -1 -1\n\
    8 110 0 90 2 -1 -1 -1 -1 -1 1 1 1 -1 -1 -1 -1 -1\n";
const SWIM: &str = "job0\t49\t49\t134217728\t67108864\t0\njob1\t101\t52\t0\t0\t0\n";
const CSV: &str = "job,submit,runtime,tasks,cpus\nbuild é,0,1.5m,1,4\ntest,1:00:00,30,10,0.5\n";
const SACCT: &str = "JobID|JobName|Submit|Start|Elapsed|State|NCPUS|Timelimit|SubmitLine\n\
    1|a|1970-01-01T00:01:00|1970-01-01T00:02:00|1-00:00:05|TIMEOUT|1.50K|1-00:00:00|sbatch a\n\
    1.batch|batch|1970-01-01T00:02:00|1970-01-01T00:02:00|1-00:00:06|CANCELLED|4||\n\
    2_[1-3]|b|1970-01-01T00:00:30|1970-01-01T00:02:00|00:00:10|CANCELLED by 42|2|Partition_Limit|\n";

fn read(bytes: impl AsRef<[u8]>) -> Trace {
    Trace::read(bytes.as_ref(), ReadOptions::default()).unwrap()
}

fn error(bytes: impl AsRef<[u8]>) -> String {
    Trace::read(bytes.as_ref(), ReadOptions::default()).unwrap_err().to_string()
}

/// `name@submit cpus runtimes`, in seconds.
fn jobs(trace: &Trace) -> Vec<String> {
    let describe = |job: &dunlin_sim::trace::TraceJob| {
        let runtimes: Vec<_> = trace.runtimes_us(job).take(3).map(|us| us as f64 / 1e6).collect();
        format!("{}@{} {} {runtimes:?}", job.name, job.submit.0 as f64 / 1e6, job.cpus)
    };
    trace.jobs.iter().map(describe).collect()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn each_format_is_told_by_its_content_however_it_was_saved() {
    for (text, format, expected) in [
        (TASKS, Format::Tasks, ["1@10 1 [1.0, 2.0]", "2@20.5 1 [30.0]"]),
        (SWF, Format::Swf, ["7@100 8 [50.0]", "8@110 2 [90.0]"]),
        (SWIM, Format::Swim, ["job0@49 1 [14.0, 14.0]", "job1@101 1 [2.0]"]),
        (CSV, Format::Csv, ["build é@0 4 [90.0]", "test@3600 0.5 [30.0, 30.0, 30.0]"]),
        (SACCT, Format::Sacct, ["2_[1-3]@30 2 [10.0, 10.0, 10.0]", "1@60 1536 [86400.0]"]),
    ] {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n\r\n"));
        let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let (first, rest) = text.as_bytes().split_at(9);
        for bytes in [
            text.trim_end().into(),
            text.replace('\n', "\r").into(),
            windows.into_bytes(),
            utf16,
            [gzip(first), gzip(rest)].concat(),
        ] {
            let trace = read(bytes);
            assert_eq!((trace.format, &trace.skipped[..]), (format, &[][..]));
            assert_eq!(jobs(&trace), expected);
        }
    }
}

#[test]
fn jobs_of_many_tasks_are_not_taken_for_swf() {
    let job = |tasks| format!("5 {tasks} 1{}\n", " 1".repeat(tasks));
    assert_eq!(read(job(9999).repeat(20)).format, Format::Tasks);
    assert_eq!(read(job(20).replace(" 20 ", " 21 ") + &job(20)).format, Format::Tasks);
    assert_eq!(read(format!("5 15 1{}\n", " 1".repeat(15)).repeat(3)).format, Format::Tasks);
}

#[test]
fn what_is_skipped_or_assumed_is_counted_and_placed() {
    let unusable = "9 120 0 0 2 -1 -1 2 60 -1 1 1 1 -1 -1 -1 -1 -1\n".repeat(2);
    assert_eq!(
        read(format!("{SWF}{unusable}10 130 0 5")).remarks(),
        [
            "skipped 2 jobs: no runtime (first at line 4)",
            "skipped 1 job: the row is damaged (line 6: it has 4 of SWF's 18 fields)",
            "for 1 job: with no requested time, the runtime is the estimate (line 3)",
        ]
    );
}

#[test]
fn a_file_with_many_damaged_rows_is_refused_by_the_first() {
    let message = error(format!("{TASKS}30 1 1,5 1,5\n40 3 1 1 1\n"));
    assert!(message.starts_with("line 3: mean \"1,5\" is not a number"), "{message}");
}

#[test]
fn the_size_is_what_the_log_states_or_else_shows() {
    assert_eq!(read(SWF).machine_cpus(), Some(64));
    assert_eq!(read(SWF.replace("MaxProcs", "Note")).machine_cpus(), Some(10));
    assert_eq!(read(SACCT).machine_cpus(), Some(1536 + 3 * 2));
    assert_eq!(read(SACCT.replace("TIMEOUT", "RUNNING")).machine_cpus(), Some(1536 + 3 * 2));
    assert_eq!(read(TASKS).machine_cpus(), None);
}

#[test]
fn separators_and_line_breaks_in_sacct_free_text_move_no_field() {
    let hostile = SACCT
        .replace("|a|", "|a|1|b|")
        .replace("sbatch a", "cat x | wc")
        .replace("|b|1970", "|b\nc|1970");
    let trace = read(hostile);
    assert_eq!((jobs(&trace), trace.skipped), (jobs(&read(SACCT)), vec![]));
}

#[test]
fn joined_sacct_exports_count_a_job_once() {
    let trace = read(SACCT.repeat(2));
    assert_eq!(trace.jobs.len(), 2);
    assert_eq!(trace.remarks()[0], "skipped 2 jobs: a repeat of an earlier row (first at line 6)");
}

#[test]
fn xdmod_needs_no_header() {
    let row = "5|5|c|p|q|a|g|1|u|1|1970-01-01T00:00:09|Unknown|1970-01-01T00:00:10|\
        1970-01-01T00:01:10|00:01:00|0:0|COMPLETED|2|8|8|1Gn|||00:05:00|n[1-2]|x|y";
    let trace = read(row);
    assert_eq!((jobs(&trace), trace.jobs[0].mem.0), (vec!["5@9 8 [60.0]".into()], 2 << 30));
}

#[test]
fn a_spreadsheets_csv_reads_like_a_typed_one() {
    let saved = "sep=;\nMy jobs;;;\n\n\"Runtime\"; Job ;SUBMIT;Time Limit;note\n\
        1,5m;\"a;b\";1970/1/1 0:00:07;1h;\"two\nlines\"\n;;;;\n1E+02;c;1970-01-01T02:00:09+02:00\n";
    let trace = read(saved);
    assert_eq!(jobs(&trace), ["a;b@7 1 [90.0]", "c@9 1 [100.0]"]);
    assert!(trace.notes[0].starts_with("ignored \"note\""));
}

#[test]
fn an_ambiguous_number_needs_its_mark_named() {
    let text = "submit;runtime\n0;1,250\n";
    assert!(error(text).starts_with("line 2: runtime \"1,250\" could be thousands"));
    let options = ReadOptions { decimal: Some(Decimal::Comma), ..ReadOptions::default() };
    assert_eq!(jobs(&Trace::read(text.as_bytes(), options).unwrap()), ["1@0 1 [1.25]"]);
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let csv = |rows: &str| format!("submit,runtime,job\n{rows}").into_bytes();
    let whole = gzip(TASKS.repeat(100).as_bytes());
    for (bytes, cause) in [
        (Vec::new(), "it has no jobs"),
        (vec![0; 100], "it is not text"),
        (whole[..whole.len() - 9].into(), "its gzip data is cut short"),
        (b"time,machine\n1,2".into(), "a CSV of jobs needs the columns submit and runtime"),
        (b"JobID    JobName\n-----    -------".into(), "it looks like sacct's padded table"),
        (b"Submit|State|NCPUS\n".into(), "this sacct export has no Start and End"),
        (csv(""), "read as a CSV of jobs, it has no usable job"),
        (csv("0,\"1,5h\""), "line 2: runtime \"1,5h\" is not a duration"),
        (csv("0,1,5,a"), "line 2: it has 4 fields and the header 3"),
        (csv("0,1\r\n\r\n\r\n0,1\r0,x\r\n"), "line 6: runtime \"x\""),
        (
            csv("#0,1"),
            "read as a CSV of jobs, it has no usable job; skipped 1 job: the row is comm",
        ),
        (format!("1|2\n3|4\n{SACCT}").into(), "line 1: there is no header above it"),
        (csv("46027.375,1\n46028,1"), "every submit time could be a spreadsheet's"),
        (
            csv("9,9,Total"),
            "read as a CSV of jobs, it has no usable job; skipped 1 job: it is named",
        ),
        (csv("0,-1"), "line 2: runtime -1.0 is not from 0"),
        (csv("01/02/2026,1"), "line 2: submit \"01/02/2026\" is not a time"),
        (csv("0,1,\"a\n1,1,b\n"), "line 2: a quote opens here"),
        (csv("0,1\n2026-01-01,1"), "job \"2\" is submitted at a date"),
        (b"submit,runtime,job\n0,1,caf\xe9".into(), "line 2: it is not UTF-8"),
        (
            format!("submit,runtime,tasks\n{}", "0,1,10000000\n".repeat(21)).into(),
            "line 22: a trace can have",
        ),
    ] {
        let message = error(bytes);
        assert!(message.starts_with(cause), "{message}");
    }
}

#[test]
fn logs_and_csv_tell_users_apart() {
    let swf = |user| format!("1 0 0 5 1 -1 -1 1 9 -1 1 {user} 1 -1 -1 -1 -1 -1\n");
    let sacct = |(id, user, name)| format!("{id}|{name}|{user}|1970-01-01T00:01:00|00:00:05|1\n");
    for text in [
        ["7", "8", "7"].map(swf).concat(),
        "submit,runtime,User\n0,5,ada\n0,5,bo\n0,5, ada\n".into(),
        "JobID|JobName|User|Submit|Elapsed|NCPUS\n".to_owned()
            + &[(1, "ada", "a"), (2, "bo", "b"), (3, "ada", "c|d")].map(sacct).concat(),
    ] {
        let users: Vec<_> = read(&text).jobs.iter().map(|job| job.origin.user).collect();
        assert!(users[0] != users[1] && users[0] == users[2], "{text}");
    }
}

#[test]
fn the_rows_of_an_array_are_one_job_wherever_they_are() {
    let header = "job,array,submit,runtime,cpus,after,name,class,subclass\n";
    let trace = read(format!(
        "{header}7_1,7,0,1,1,,'=A1,\n8,,0,5,1,7 6,submit,runtime\n7_2,7,0,2,1,,'=A1,\n"
    ));
    assert_eq!(jobs(&trace), ["7@0 1 [1.0, 2.0]", "8@0 1 [5.0]"]);
    assert_eq!(trace.jobs[0].details().title.as_deref(), Some("=A1"));
    assert_eq!(trace.jobs[1].details().dependencies[0].on.0, 0);
    assert!(
        trace.remarks().iter().any(|it| it.contains("1 job: a dependency that is not before it"))
    );

    let differing = error(format!("{header}a,7,0,1,1,,,\nb,7,0,1,2,,,\n"));
    assert!(differing.starts_with("line 3: the rows of array \"7\" must share"), "{differing}");
    let backwards = read(format!("{header}a,,0,1,1,b,,\nb,,9,1,1,,,\n"));
    assert_eq!(backwards.jobs[0].details().dependencies, []);
}

#[test]
fn an_exports_columns_mean_nothing_in_another_file() {
    let trace = read("submit,runtime,start,gpus,array\n0,5,Monday,a100,x\n1,5,,,x\n");
    assert_eq!(jobs(&trace), ["1@0 1 [5.0]", "2@1 1 [5.0]"]);
    assert!(trace.notes[0].starts_with("ignored \"start\", \"gpus\", \"array\""));
}

#[test]
fn a_recorded_job_keeps_a_runtime_past_its_limit_and_any_name() {
    let trace = read("submit,runtime,time_limit,start,user,name,subclass\n0,9,5,0,time,task,\n");
    assert_eq!(jobs(&trace), ["1@0 1 [9.0]"]);
}
