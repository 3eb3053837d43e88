//! `token`.

use std::iter;

use clap::{ArgGroup, Subcommand};
use dunlin_api::{NewToken, Revocation, Role, TokenInfo};

use crate::client::session::Session;
use crate::exit::warn;
use crate::flags::Format;
use crate::print::{print_json, print_line, print_table};
use crate::wording::time::local_time;

#[derive(Debug, Subcommand)]
pub(crate) enum TokenCommand {
    /// Print a new token. It is shown only this once
    #[command(group = ArgGroup::new("role").required(true).multiple(true))]
    Create {
        /// For joining workers, any number of them
        #[arg(long, group = "role", conflicts_with_all = ["user", "admin"])]
        worker: bool,
        /// For running jobs as this account
        #[arg(long, group = "role", value_name = "NAME")]
        user: Option<String>,
        /// For an administrator: you, unless --user says otherwise
        #[arg(long, group = "role")]
        admin: bool,
        /// Words to tell it by in the list
        #[arg(long)]
        note: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// List every token, but not its secret
    List(Format),
    /// Refuse a token from now on, and drop the workers that joined with it
    Revoke {
        /// Its id in the list, or the token itself
        token: String,
        #[command(flatten)]
        format: Format,
    },
}

pub(super) async fn run(command: TokenCommand) -> anyhow::Result<()> {
    let mut session = Session::new()?;
    match command {
        TokenCommand::Create { worker, user, admin, note, format } => {
            let role = match (worker, admin) {
                (true, _) => Role::Worker,
                (_, true) => Role::Admin,
                _ => Role::User,
            };
            let new = NewToken { role, user, note };
            let made = session.call(async |client| client.create_token(&new).await).await?;
            if format.json {
                print_json(&made)
            } else {
                print_line(&made.token.unwrap_or_default())
            }
        }
        TokenCommand::List(format) => {
            let tokens = session.call(async |client| client.tokens().await).await?;
            let header = ["ID", "ROLE", "USER", "CREATED", "REVOKED", "NOTE"].map(String::from);
            if format.json {
                print_json(&tokens)
            } else {
                print_table(iter::once(header).chain(tokens.into_iter().map(row)))
            }
        }
        TokenCommand::Revoke { token, format } => {
            let revocation = Revocation { token };
            let revoked =
                session.call(async |client| client.revoke_token(&revocation).await).await?;
            if format.json {
                return print_json(&revoked);
            }
            warn(&format!("token {} is revoked", revoked.id));
            Ok(())
        }
    }
}

fn row(token: TokenInfo) -> [String; 6] {
    [
        token.id.to_string(),
        token.role.to_string(),
        token.user.unwrap_or("-".into()),
        local_time(token.created),
        token.revoked.map_or("-".into(), local_time),
        token.note.unwrap_or_default(),
    ]
}
