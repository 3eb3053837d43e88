//! Making and revoking tokens.

use dunlin_api::{ApiError, ErrorKind, NewToken, Revocation, Role, Token, TokenInfo, wall_clock};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::listening::caller::Caller;
use crate::listening::credentials::credentials;
use crate::state::{Fault, State};
use crate::store::{self, Store};

const MAX_NAME_BYTES: usize = 255;

const MAX_NOTE_BYTES: usize = 1000;

impl State {
    pub(crate) fn create_token(
        &self,
        caller: &Caller,
        mut new: NewToken,
    ) -> Result<TokenInfo, Fault> {
        if new.role == Role::Admin {
            new.user.get_or_insert_with(|| caller.user.clone());
        }
        check(&new)?;
        let token = self.issue_token(&new)?;
        let info =
            self.store.token(&token)?.ok_or(store::Error::damaged("a token was not kept"))?;
        Ok(TokenInfo { token: Some(token.reveal()), ..info })
    }

    pub(crate) fn issue_token(&self, new: &NewToken) -> Result<Token, Fault> {
        let certificate =
            CertificateDer::from_pem_slice(credentials(&self.store)?.certificate.as_bytes());
        let token = Token::generate(&certificate.map_err(store::Error::damaged)?)?;
        self.store.add_token(&token, new, wall_clock())?;
        Ok(token)
    }

    pub(crate) fn revoke_token(
        &mut self,
        Revocation { token }: Revocation,
    ) -> Result<TokenInfo, Fault> {
        let find = |store: &Store| {
            let found = match (token.parse(), token.parse()) {
                (Ok(id), _) => store.token_by_id(id)?,
                (_, Ok(token)) => store.token(&token)?,
                _ => None,
            };
            let complaint = "there is no such token; `dunlin token list` shows their ids";
            found.ok_or_else(|| Fault::from(ErrorKind::NotFound.because(complaint)))
        };
        self.store.revoke_token(find(&self.store)?.id, wall_clock())?;
        self.drop_revoked_links()?;
        find(&self.store)
    }
}

fn check(NewToken { role, user, note }: &NewToken) -> Result<(), ApiError> {
    let is_name = |name: &str| {
        (1..=MAX_NAME_BYTES).contains(&name.len())
            && name != "*"
            && !name.contains(|c: char| c.is_whitespace() || c.is_control() || c == '/' || c == ':')
    };
    let complaint = match (role, user) {
        (Role::Worker, Some(_)) => "a worker's token has no user".into(),
        (Role::User, None) => "a user's token needs the user's name".into(),
        (_, Some(user)) if !is_name(user) => format!("{user:?} can't be the name of an account"),
        _ if note.as_ref().is_some_and(|note| note.len() > MAX_NOTE_BYTES) => {
            format!("a note can have at most {MAX_NOTE_BYTES} bytes")
        }
        _ => return Ok(()),
    };
    Err(ErrorKind::Invalid.because(complaint))
}
