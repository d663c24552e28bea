//! A site on either store, with a way to its rows and files.

use std::path::PathBuf;

use super::cluster::Cluster;
use super::gates::gated_site;
use super::{Host, Site};

#[derive(Clone, Copy, PartialEq)]
pub enum Store {
    Sqlite,
    Postgres,
}

/// Makes the tests `sqlite::NAME` and `postgres::NAME` of each `async fn NAME(Store)`.
macro_rules! on_both_stores {
    ($($test:ident),+ $(,)?) => {
        on_both_stores!(@ sqlite, Sqlite, $($test),+);
        on_both_stores!(@ postgres, Postgres, $($test),+);
    };
    (@ $module:ident, $store:ident, $($test:ident),+) => {
        mod $module {$(
            #[tokio::test]
            async fn $test() {
                super::$test(crate::support::deployment::Store::$store).await;
            }
        )+}
    };
}
pub(crate) use on_both_stores;

pub struct Deployment {
    pub site: Site,
    /// None on SQLite.
    pub cluster: Option<Cluster>,
}

impl Deployment {
    /// `config` ends in a stage, which is granted the site's `gates`.
    pub fn new(store: Store, config: &str) -> Self {
        let cluster = (store == Store::Postgres).then(Cluster::new);
        let site = cluster.as_ref().map_or_else(|| gated_site(config), |it| it.site(config));
        Self { site, cluster }
    }

    pub async fn start(&self) -> Host {
        self.site.start().await
    }

    pub fn open_gate(&self, name: &str) {
        self.site.write(&format!("gates/{name}"), "");
    }

    /// The one of the two that fits its store.
    pub fn either<T>(&self, sqlite: T, postgres: T) -> T {
        if self.cluster.is_none() { sqlite } else { postgres }
    }

    pub fn sqlite(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.site.path("data/drainline.db")).unwrap()
    }

    /// Runs statements with a host's right to change rows.
    pub fn execute(&self, sql: &str) {
        match &self.cluster {
            None => self.sqlite().execute_batch(sql).unwrap(),
            Some(cluster) => drop(cluster.sql(&format!("SET drainline.schema = '2'; {sql}"))),
        }
    }

    /// The answer to a query for one integer.
    pub fn number(&self, sql: &str) -> i64 {
        match &self.cluster {
            None => self.sqlite().query_row(sql, (), |row| row.get(0)).unwrap(),
            Some(cluster) => cluster.sql(sql).parse().unwrap(),
        }
    }

    /// The condition that picks a job's rows of `queue` or `items`.
    pub fn rows_of(&self, job: &str) -> String {
        let (key, id) = self
            .either(("key", format!("x'{}'", job.replace('-', ""))), ("id", format!("'{job}'")));
        format!("{key} >> 24 = (SELECT seq FROM jobs WHERE jobs.id = {id})")
    }

    /// Until `stop_refusing`, an insert or update fails if `condition` holds of the row `new`.
    pub fn refuse(&self, table: &str, condition: &str) {
        self.refuse_each(&["insert", "update"], table, condition);
    }

    /// Likewise a delete, if `condition` holds of the row `old`.
    pub fn refuse_deletes(&self, table: &str, condition: &str) {
        self.refuse_each(&["delete"], table, condition);
    }

    fn refuse_each(&self, events: &[&str], table: &str, condition: &str) {
        if self.cluster.is_some() {
            self.execute(
                "CREATE FUNCTION test_refusal() RETURNS trigger LANGUAGE plpgsql
                 AS $$ BEGIN RAISE 'refused by the test'; END $$",
            );
        }
        let (condition, action) = (
            format!("FOR EACH ROW WHEN ({condition})"),
            self.either(
                "BEGIN SELECT raise(ABORT, 'refused by the test'); END",
                "EXECUTE FUNCTION test_refusal()",
            ),
        );
        for event in events {
            self.execute(&format!(
                "CREATE TRIGGER test_{event} AFTER {event} ON {table} {condition} {action}"
            ));
        }
    }

    pub fn stop_refusing(&self) {
        self.execute(self.either(
            "DROP TRIGGER IF EXISTS test_insert; DROP TRIGGER IF EXISTS test_update;
             DROP TRIGGER IF EXISTS test_delete",
            "DROP FUNCTION test_refusal CASCADE",
        ));
    }

    /// Where the host keeps artifacts.
    pub fn files(&self) -> PathBuf {
        let shared = self.cluster.as_ref().map(|cluster| cluster.shared.path("files"));
        shared.unwrap_or_else(|| self.site.path("data/artifacts"))
    }
}
