//! Overcommit's messages.

use std::time::Duration;

use dunlin_core::{
    Both, Bytes, Load, MilliCpus, Multiple, OvercommitSettings, Report, Resource, Share, Terms,
    Verdict,
};

use super::{micros, wire};

pub(super) fn encode_terms(Terms { settings, multiples }: Terms) -> wire::Terms {
    wire::Terms {
        enabled: settings.enabled,
        risk: settings.risk.millionths(),
        predictor: settings.predictor.to_string(),
        slot: micros(settings.slot),
        warm_up: micros(settings.warm_up),
        history: micros(settings.history),
        horizon: micros(settings.horizon),
        fraction: settings.fraction.millionths(),
        percentile: settings.percentile.millionths(),
        sigmas: settings.sigmas.0,
        cpu_multiple: multiples.cpu.0,
        mem_multiple: multiples.mem.0,
    }
}

/// `None` if the predictor is newer than we are. The worker then offers no room.
pub(super) fn decode_terms(terms: wire::Terms) -> Option<Terms> {
    let settings = OvercommitSettings {
        enabled: terms.enabled,
        risk: Share::from_millionths(terms.risk),
        predictor: terms.predictor.parse().ok()?,
        slot: Duration::from_micros(terms.slot),
        warm_up: Duration::from_micros(terms.warm_up),
        history: Duration::from_micros(terms.history),
        horizon: Duration::from_micros(terms.horizon),
        fraction: Share::from_millionths(terms.fraction),
        percentile: Share::from_millionths(terms.percentile),
        sigmas: Multiple(terms.sigmas),
    };
    let multiples = Both { cpu: Multiple(terms.cpu_multiple), mem: Multiple(terms.mem_multiple) };
    Some(Terms { settings, multiples })
}

pub(super) fn encode_verdicts(resource: Resource, verdicts: Vec<Verdict>) -> wire::Verdicts {
    let encode = |Verdict { span, limits, predicted, peak, sufficient }| wire::verdicts::Verdict {
        span: micros(span),
        limits,
        predicted,
        peak,
        sufficient: sufficient.map(|multiple| multiple.0),
    };
    let verdicts = verdicts.into_iter().map(encode).collect();
    wire::Verdicts { of_memory: resource == Resource::Mem, verdicts }
}

/// It drops any with a figure that would spoil a sum.
pub(super) fn decode_verdicts(wire::Verdicts { of_memory, verdicts }: wire::Verdicts) -> Report {
    let decode = |wire::verdicts::Verdict { span, limits, predicted, peak, sufficient }| {
        let (span, sufficient) = (Duration::from_micros(span), sufficient.map(Multiple));
        let is_sound = [limits, predicted, peak].iter().all(|it| (0.0..1e30).contains(it));
        is_sound.then_some(Verdict { span, limits, predicted, peak, sufficient })
    };
    let resource = if of_memory { Resource::Mem } else { Resource::Cpu };
    Report::Verdicts(resource, verdicts.into_iter().filter_map(decode).collect())
}

impl From<Load> for wire::Load {
    fn from(Load { cpus, mem }: Load) -> Self {
        Self { milli_cpus: cpus.0, mem: mem.0 }
    }
}

impl From<wire::Load> for Load {
    fn from(wire::Load { milli_cpus, mem }: wire::Load) -> Self {
        Self { cpus: MilliCpus(milli_cpus), mem: Bytes(mem) }
    }
}

#[cfg(test)]
mod tests {
    use dunlin_core::Settings;

    use super::*;

    #[test]
    fn terms_and_verdicts_survive_the_wire() {
        let text =
            "[overcommit]\nenabled = true\nrisk = '1%'\npredictor = 'fraction+max'\nsigmas = 2.5";
        let settings = Settings::from_toml(text).unwrap().rules.overcommit;
        let terms = Terms { settings, multiples: Both { cpu: Multiple(1), mem: Multiple(2) } };
        assert_eq!(decode_terms(encode_terms(terms)), Some(terms));

        let (span, sufficient) = (Duration::from_secs(3), Some(Multiple(4)));
        let verdicts = vec![Verdict { span, limits: 5.0, predicted: 6.0, peak: 7.0, sufficient }];
        let decoded = decode_verdicts(encode_verdicts(Resource::Mem, verdicts.clone()));
        assert_eq!(decoded, Report::Verdicts(Resource::Mem, verdicts));
    }
}
