//! Tables, whose rows turn into cards on a narrow screen.

use maud::{Markup, html};

/// By its id, the script knows a row that has moved, and keeps the focus in it.
pub(super) type Row<const N: usize> = (String, [Markup; N]);

/// The first cell names its row. A column that is empty throughout is left out.
pub(super) fn table<const N: usize>(
    label: &str,
    header: [&str; N],
    rows: impl IntoIterator<Item = Row<N>>,
) -> Markup {
    let rows: Vec<_> = rows.into_iter().collect();
    let columns: Vec<_> = (1..N)
        .filter(|column| rows.iter().any(|(_, cells)| !cells[*column].0.is_empty()))
        .collect();
    html! {
        table aria-label=(label) {
            thead { tr { th scope="col" { (header[0]) } @for column in &columns { th scope="col" { (header[*column]) } } } }
            tbody {
                @for (id, cells) in &rows {
                    tr id=(id) {
                        th scope="row" { (cells[0]) }
                        @for column in &columns { td data-label=(header[*column]) { (cells[*column]) } }
                    }
                }
            }
        }
    }
}
