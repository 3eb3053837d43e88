//! Bars that set amounts against a whole. Each has its figures in words beside it.

use dunlin_api::Size;
use dunlin_core::{Bytes, Resource};
use maud::{Markup, html};

#[derive(Clone, Copy, Default)]
pub(super) struct Meter {
    pub(super) whole: f64,
    pub(super) requested: Option<f64>,
    pub(super) used: Option<f64>,
    pub(super) peak: Option<f64>,
}

impl Meter {
    /// If an amount is past the whole, the bar stands for that amount, and the whole is outlined.
    pub(super) fn render(self, words: &str) -> Markup {
        let Self { whole, requested, used, peak } = self;
        let most = [requested, used, peak].into_iter().flatten().fold(whole.max(1e-9), f64::max);
        let percent = |amount: f64| format!("{:.1}%", amount / most * 100.0);
        html! {
            div.meter {
                svg aria-hidden="true" {
                    @if let Some(amount) = requested { rect.requested width=(percent(amount)) height="14" {} }
                    @if let Some(amount) = used { rect.used y="4" width=(percent(amount)) height="6" {} }
                    rect.whole width=(percent(whole)) height="14" {}
                    @if let Some(at) = peak.filter(|it| *it > 0.0).map(percent) { line.peak x1=(at) x2=(at) y1="-3" y2="17" {} }
                }
                span { (words) }
            }
        }
    }
}

/// Each mark's class, and what it stands for.
pub(super) fn legend(marks: &[(&str, &str)]) -> Markup {
    html! { ul.legend { @for (class, meaning) in marks { li { i class=(class) {} (meaning) } } } }
}

pub(super) fn amount_in(size: Size, resource: Resource) -> f64 {
    if resource == Resource::Cpu { size.cpus } else { size.mem.unwrap_or(0) as f64 }
}

pub(super) fn show(amount: f64, resource: Resource) -> String {
    match resource {
        Resource::Cpu if amount < 10.0 => ((amount * 100.0).round() / 100.0).to_string(),
        Resource::Cpu => super::layout::grouped(amount.round() as u64),
        Resource::Mem => Bytes(amount as u64).to_string(),
    }
}
