//! Adding a pool, changing it and removing it.

use dunlin_api::{
    ApiError, EngineTerms, ErrorKind, NewToken, PoolRemoval, PoolTerms, Role, Token, wall_clock,
};
use dunlin_core::{Affinity, Bytes, Card, Named, Pool, Resources, UserId};
use nix::unistd::geteuid;

use super::provider::Contract;
use super::{kubernetes, slurm};
use crate::state::{Fault, State};
use crate::store::{self, PoolRow};

const MAX_POOLS: usize = 100;

/// All that can be told without asking the engine.
pub(crate) fn check(terms: &PoolTerms) -> Result<(), ApiError> {
    terms.worker_settings().and(terms.time()).and(terms.idle())?;
    let checked = match &terms.engine {
        EngineTerms::Slurm(own) => slurm::check(terms, own),
        EngineTerms::Kubernetes(own) => kubernetes::check(terms, own),
    };
    checked.map_err(|complaint| ErrorKind::Invalid.because(complaint))
}

/// Fills in the defaults that could change under a pool, which would then lose its allocations.
pub(crate) async fn pin(terms: &mut PoolTerms) {
    if let EngineTerms::Kubernetes(terms) = &mut terms.engine {
        kubernetes::pin(terms).await;
    }
}

/// As the scheduler has it. Slurm runs the workers as `user`, whom the server runs as.
pub(super) fn pool_of(PoolRow { id, terms, .. }: &PoolRow, user: &str) -> Result<Pool, ApiError> {
    let worker = terms.worker_settings()?.worker;
    let is_ours = matches!(terms.engine, EngineTerms::Slurm(_)) && !geteuid().is_root();
    let user = (is_ours && !worker.serve_others).then(|| UserId::named(user));
    let card = Card {
        model: worker.gpu_model.unwrap_or_default(),
        mem: worker.gpu_mem.unwrap_or_default(),
    };
    let cards = vec![card; terms.gpus.into()];
    Ok(Pool {
        id: id.clone(),
        name: terms.name.clone(),
        shape: Resources {
            cpus: worker.cpus.unwrap_or_default(),
            mem: worker.mem.unwrap_or(Bytes::MAX),
            gpus: terms.gpus.into(),
            named: Named::new(
                worker.resources,
                Affinity { labels: worker.labels, user, cards, needs: None },
            ),
        }
        .with_gpu_reserve(worker.gpu_reserve.into()),
        learns_mem: worker.mem.is_none(),
        stay: terms.time()?.map(|time| Pool::stay_in(time, worker.grace)),
        max: terms.max,
        idle: terms.idle()?,
    })
}

impl State {
    /// For asking the engine what it would make of these terms.
    pub(crate) fn trial_of(&self, terms: PoolTerms, replaces: bool) -> Result<Contract, Fault> {
        let id = self.predecessor(&terms, replaces)?.map_or(new_id(&terms), |row| row.id.clone());
        Ok(self.contract(&PoolRow { id, terms, token: Token::generate(&[])?, is_removed: false }))
    }

    pub(crate) fn add_pool(&mut self, terms: PoolTerms, replaces: bool) -> Result<(), Fault> {
        let old = self.predecessor(&terms, replaces)?.cloned();
        self.listen_for_pools()?;
        let is_valid = |old: &PoolRow| {
            store::Result::Ok(self.store.token(&old.token)?.is_some_and(|it| it.revoked.is_none()))
        };
        let token = match &old {
            Some(old) if is_valid(old)? => old.token.clone(),
            _ => {
                let note = Some(format!("the workers of pool {}", terms.name));
                self.issue_token(&NewToken { role: Role::Worker, user: None, note })?
            }
        };
        let id = old.map_or(new_id(&terms), |old| old.id);
        if replaces {
            self.pools.start_afresh(&id, false);
        }
        self.store.put_pool(&PoolRow { id, terms, token, is_removed: false })?;
        Ok(self.restore_pools()?)
    }

    pub(crate) fn add_declared_pools(&mut self) -> store::Result<()> {
        for terms in self.pools.declared.clone() {
            match self.add_pool(terms, true) {
                Ok(()) => {}
                Err(Fault::Refused(refusal)) => tracing::error!("--pool is not added: {refusal}"),
                Err(Fault::Store(error)) => return Err(error),
            }
        }
        Ok(())
    }

    pub(crate) fn remove_pool(
        &mut self,
        PoolRemoval { name, force }: PoolRemoval,
    ) -> Result<(), Fault> {
        let row = PoolRow { is_removed: true, ..self.pool_named(&name)?.clone() };
        if force {
            return self.forget_pool(&row.id);
        }
        self.store.put_pool(&row)?;
        Ok(self.restore_pools()?)
    }

    /// Any worker that it still has is refused from now on, and exits.
    pub(super) fn forget_pool(&mut self, id: &str) -> Result<(), Fault> {
        let Some(row) = self.pools.rows.iter().find(|row| row.id == id) else { return Ok(()) };
        tracing::info!("pool {} is removed", row.terms.name);
        if let Some(token) = self.store.token(&row.token)? {
            self.store.revoke_token(token.id, wall_clock())?;
        }
        self.store.delete_pool(id)?;
        self.drop_revoked_links()?;
        Ok(self.restore_pools()?)
    }

    pub(super) fn pool_named(&self, name: &str) -> Result<&PoolRow, ApiError> {
        let found = self.pools.rows.iter().find(|row| row.terms.name == name);
        let complaint = || format!("there is no pool {name:?}; `dunlin pool list` shows them");
        found.ok_or_else(|| ErrorKind::NotFound.because(complaint()))
    }

    /// The pool whose place these terms would take.
    fn predecessor(&self, terms: &PoolTerms, replaces: bool) -> Result<Option<&PoolRow>, ApiError> {
        check(terms)?;
        let (name, old) = (&terms.name, self.pool_named(&terms.name).ok());
        let complaint = match old {
            None if self.pools.rows.len() >= MAX_POOLS => format!("the most is {MAX_POOLS} pools"),
            Some(old) if old.is_removed => {
                format!(
                    "pool {name} is still being removed; `dunlin pool list` says what it waits for"
                )
            }
            Some(old) if old.terms != *terms && !replaces => {
                format!("there is a pool {name} already; --replace changes its terms")
            }
            Some(old) if !is_same_place(&old.terms.engine, &terms.engine) => {
                format!(
                    "pool {name} has another engine, context, namespace or Secret; remove it first"
                )
            }
            _ => return Ok(old),
        };
        Err(ErrorKind::Refused.because(complaint))
    }
}

/// Otherwise the old allocations would not be found.
fn is_same_place(old: &EngineTerms, new: &EngineTerms) -> bool {
    match (old, new) {
        (EngineTerms::Kubernetes(old), EngineTerms::Kubernetes(new)) => {
            (&old.context, &old.namespace, &old.secret)
                == (&new.context, &new.namespace, &new.secret)
        }
        _ => old.kind() == new.kind(),
    }
}

fn new_id(terms: &PoolTerms) -> String {
    format!("{}-{}", terms.name, super::provider::random_suffix())
}
