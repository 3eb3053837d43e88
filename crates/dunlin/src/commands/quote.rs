//! `quote` and `credits`.

use std::iter;

use dunlin_api::Offer;

use crate::client::session::Session;
use crate::exit::warn;
use crate::flags::Format;
use crate::print::{print_json, print_line, print_table};
use crate::submission::options::JobOptions;
use crate::wording::outlook::{balance, runtime, time_until};
use crate::wording::time::local_time;

pub(super) async fn quote(options: JobOptions, format: Format) -> anyhow::Result<()> {
    let mut session = Session::new()?;
    let submission = options.into_submission(&mut session).await?;
    let quote = session.call(async |client| client.quote(&submission).await).await?;
    if format.json {
        return print_json(&quote);
    }
    let row = |it: &Offer| [local_time(it.deadline), time_until(it.deadline), it.price.to_string()];
    let header = ["DEADLINE", "IN", "CREDITS"].map(String::from);
    print_table(iter::once(header).chain(quote.offers.iter().map(row)))?;
    warn(&format!("runtime: {}", runtime(&quote.runtime)));
    warn(&format!("{}; buy with `dunlin submit --deadline`", balance(&quote.credits)));
    Ok(())
}

pub(super) async fn credits(format: Format) -> anyhow::Result<()> {
    let credits = Session::new()?.call(async |client| client.credits().await).await?;
    if format.json { print_json(&credits) } else { print_line(&balance(&credits)) }
}
