//! The lab with no faults. The `together` benchmark compares its methods, which takes far more seeds.

use dunlin_sim::lab::{Kind, Score, Variant};

use crate::scenario::secs;

#[test]
fn with_every_method_at_work_promises_hold_and_no_kind_of_job_does_worse_than_under_first_come() {
    let [first_come, all] =
        [Variant::FIRST_COME, Variant::DUNLIN].map(|it| Score::of(it, 4, secs(900.0)).unwrap());
    for kind in [Kind::Test, Kind::Sweep, Kind::Report, Kind::Model, Kind::Backup, Kind::Upload] {
        let [ours, theirs] = [&all, &first_come].map(|score| score.completion(kind).p95.unwrap());
        assert!(ours < theirs, "{kind:?}s take {ours}, against {theirs}");
    }
    assert!(all.promised > 200 && all.kept == all.promised, "{} of {}", all.kept, all.promised);
}
