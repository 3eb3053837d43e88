//! In the lab, each method does its own users good, and takes little from another's.

use dunlin_sim::lab::{Kind, Score, VARIANTS};

use crate::scenario::secs;

#[test]
fn each_method_earns_its_place_beside_the_others() {
    let [first_come, all, no_lane, no_sizes, no_overcommit, no_shares, no_promises] =
        VARIANTS.map(|(_, changes)| Score::of(changes, 4, secs(900.0)).unwrap());
    let p95 = |score: &Score, kind| score.completion(kind).p95.unwrap();
    let served = [
        (&no_lane, Kind::Test),
        (&no_sizes, Kind::Sweep),
        (&no_overcommit, Kind::Model),
        (&no_shares, Kind::Upload),
        (&no_promises, Kind::Report),
    ];
    for (_, kind) in served {
        let with = p95(&all, kind);
        assert!(with < p95(&first_come, kind) / 2.0, "{kind:?}s take {with}");
        for (other, its_kind) in served {
            let least = if its_kind == kind { 1.1 } else { 0.8 };
            let without = p95(other, kind);
            assert!(
                without > with * least,
                "{kind:?}s take {with}, or {without} without what is for {its_kind:?}s"
            );
        }
    }
    assert!(all.promised > 200 && all.kept == all.promised, "{} of {}", all.kept, all.promised);
}
