//! Opens one connection: to whichever of the URL's servers takes writes, and never through a pooler
//! that would share its session with others.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use parking_lot::Mutex;
use tokio::time::timeout;
use tokio_postgres::config::LoadBalanceHosts;
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{Client, SimpleQueryMessage, Socket};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::address::Address;
use super::errors::{NO_ANSWER, is_about_tls, is_outage};

/// For a whole login, unless the URL has `connect_timeout`. It is shorter where another server waits.
const ONLY_SERVER: Duration = Duration::from_secs(5);
const ONE_OF_SEVERAL: Duration = Duration::from_secs(2);

pub type Connection =
    tokio_postgres::Connection<Socket, <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream>;

/// What a host's connections have learnt of the servers.
#[derive(Default)]
pub struct Memory {
    /// The one to try first.
    favourite: AtomicUsize,
    /// Those that are known to give each connection a session of its own.
    vetted: Mutex<BTreeSet<usize>>,
}

impl Address {
    fn patience_each(&self) -> Duration {
        let usual = if self.servers() == 1 { ONLY_SERVER } else { ONE_OF_SEVERAL };
        self.config.get_connect_timeout().copied().unwrap_or(usual)
    }

    /// Long enough for every server to have its turn.
    pub fn patience(&self) -> Duration {
        self.patience_each().saturating_mul(self.servers() as u32)
    }

    /// If none will do, a refusal is reported rather than an outage, since waiting would not mend it.
    pub async fn connect(&self) -> Result<(Client, Connection)> {
        let first = match self.config.get_load_balance_hosts() {
            LoadBalanceHosts::Random => fastrand::usize(..self.servers()),
            _ => self.memory.favourite.load(Relaxed),
        };
        let mut failure = None;
        for server in (first..).take(self.servers()).map(|number| number % self.servers()) {
            let outcome = async {
                let opened = self.log_in(server).await?;
                self.vet(server).await.map(|()| opened)
            };
            let outcome = outcome.await;
            self.memory.favourite.store(server + usize::from(outcome.is_err()), Relaxed);
            match outcome {
                Ok(opened) => return Ok(opened),
                Err(error) if failure.as_ref().is_none_or(is_outage) => failure = Some(error),
                Err(_) => {}
            }
        }
        Err(failure.unwrap_or_else(|| anyhow!("the URL names no server")))
    }

    async fn log_in(&self, server: usize) -> Result<(Client, Connection)> {
        let with = async |mode| {
            // One name may stand for several addresses, and a dead one must leave time for the next.
            let mut config = self.of_server(server, mode);
            anyhow::Ok(
                config.connect_timeout(self.patience_each() / 2).connect(self.tls.clone()).await?,
            )
        };
        let attempts = async {
            match (with(self.modes[0]).await, self.modes.get(1)) {
                (Err(first), Some(other)) if is_about_tls(&first) => {
                    with(*other).await.map_err(|second| {
                        if is_about_tls(&second) {
                            first.context(format!("{second:#}; and before that"))
                        } else {
                            second
                        }
                    })
                }
                (outcome, _) => outcome,
            }
        };
        timeout(self.patience_each(), attempts).await.context(NO_ANSWER)?
    }

    /// Two connections take turns to ask which server process is theirs. A pooler that lends those by
    /// the transaction gives both the same one, or one of them another each time. Nothing is set or
    /// prepared, so nothing is left behind.
    async fn vet(&self, server: usize) -> Result<()> {
        if self.memory.vetted.lock().contains(&server) {
            return Ok(());
        }
        let mut clients = Vec::new();
        for _ in 0..2 {
            let (client, connection) = self.log_in(server).await?;
            // It ends when the client is dropped.
            tokio::spawn(connection);
            clients.push(client);
        }
        let mut seen = [BTreeSet::new(), BTreeSet::new()];
        for turn in [0, 0, 1, 0, 1, 1, 0, 1] {
            let answer =
                timeout(ONLY_SERVER, clients[turn].simple_query("SELECT pg_backend_pid()"));
            for message in answer.await.context(NO_ANSWER)?? {
                if let SimpleQueryMessage::Row(row) = message {
                    seen[turn].extend(row.try_get(0)?.map(String::from));
                }
            }
        }
        ensure!(
            seen.iter().all(|own| own.len() == 1) && seen[0] != seen[1],
            "it is behind a pooler in transaction or statement mode, where a host's session settings \
             would reach other clients: use PgBouncer's pool_mode = session, or connect directly"
        );
        self.memory.vetted.lock().insert(server);
        Ok(())
    }
}
