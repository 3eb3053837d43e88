//! A figure against its target. The `replay` benchmark uses this too.

pub(crate) fn at_most(what: &str, figure: f64, target: f64) -> bool {
    let verdict = if figure <= target { "" } else { " MISSED" };
    println!("{what}: {figure:.2} (at most {target}){verdict}");
    figure <= target
}
