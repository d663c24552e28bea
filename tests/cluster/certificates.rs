//! `sslmode` and `sslrootcert` take and refuse what they do for `psql`.

use super::*;

/// Gives each URL to the host and to `psql`. The host's refusal holds the words that are given.
async fn assert_like_libpq(server: &Postgres, cases: &[(&str, &str, Option<&str>)]) {
    let database = server.database();
    for (name, query, refusal) in cases {
        let query = query.replace("FOLDER", server.ca_file().parent().unwrap().to_str().unwrap());
        let url = format!("{}?hostaddr=127.0.0.1&{query}", database.replace("127.0.0.1", name));
        assert_eq!(server.lets_in(&url), refusal.is_none(), "psql differs for {name} with {query}");
        let site = Site::new(&format!("database = {url:?}\n{ONE_STAGE}"));
        match refusal {
            None => drop(site.start().await.stop().await),
            Some(words) => site.run(&["serve"]).await.assert_failed(1, words),
        }
    }
}

const PINNED: &str = "sslmode=verify-full&sslrootcert=FOLDER/data/server.crt";

#[tokio::test]
async fn a_self_signed_certificate_is_trusted_where_it_is_pinned() {
    // As in PostgreSQL's manual, it is a CA, and has its name only in the CN.
    let server = Postgres::with_certificate(&[
        "req -x509 NEW_KEY -subj /CN=db.test -addext basicConstraints=critical,CA:TRUE -keyout data/server.key -out data/server.crt",
        "req -x509 NEW_KEY -subj /CN=db.test -keyout other.key -out other.crt",
    ]);
    let other = "sslrootcert=FOLDER/other.crt";
    assert_like_libpq(
        &server,
        &[
            ("db.test", PINNED, None),
            ("DB.test", PINNED, None),
            ("other.test", PINNED, Some("not valid for name")),
            ("other.test", &PINNED.replace("verify-full", "verify-ca"), None),
            ("other.test", &PINNED.replace("verify-full", "require"), None),
            ("db.test", "sslmode=allow", None),
            ("db.test", &format!("sslmode=require&{other}"), Some("give sslrootcert a file")),
            ("db.test", other, Some("certificate is refused")),
        ],
    )
    .await;

    let url = format!("{}?sslrootcert=system", server.database());
    Site::new(&format!("database = {url:?}\n{ONE_STAGE}"))
        .run(&["serve"])
        .await
        .assert_failed(1, "certificate is refused");
}

#[tokio::test]
async fn a_certificate_of_x509_v1_is_taken_over_either_version_of_tls() {
    let server = Postgres::with_certificate(&[
        "req -new NEW_KEY -subj /CN=db.test -keyout data/server.key -out server.csr",
        "x509 -req -in server.csr -signkey data/server.key -out data/server.crt",
    ]);
    for version in ["TLSv1.3", "TLSv1.2"] {
        server.restart_with(&format!("ssl_max_protocol_version = '{version}'"));
        assert_like_libpq(
            &server,
            &[("db.test", "sslmode=prefer", None), ("db.test", PINNED, None)],
        )
        .await;
    }
}

#[tokio::test]
async fn a_ca_vouches_only_within_its_dates_and_names() {
    let server = Postgres::with_certificate(&[
        "req -x509 NEW_KEY -subj /CN=ca -keyout ca.key -out ca.crt",
        "req -x509 -subj /CN=ca -key ca.key -addext nameConstraints=permitted;DNS:.dev.test -out limited.crt",
        "x509 -in ca.crt -signkey ca.key -days -1 -out expired.crt",
        "req -x509 NEW_KEY -subj /CN=db.prod.test -CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE
         -keyout data/server.key -out data/server.crt",
    ]);
    let trusting = |name| format!("sslmode=verify-full&sslrootcert=FOLDER/{name}.crt");
    assert_like_libpq(
        &server,
        &[
            ("db.prod.test", &trusting("ca"), None),
            ("db.prod.test", &trusting("limited"), Some("certificate is refused")),
            ("db.prod.test", &trusting("expired"), Some("unexpired CA")),
        ],
    )
    .await;
}

#[tokio::test]
async fn the_systems_roots_never_let_plain_text_or_a_weaker_mode_pass() {
    let cluster = Cluster::new();
    let url = format!("{}?sslrootcert=system", cluster.database);
    let serve = async |url: &str| {
        Site::new(&format!("database = {url:?}\n{ONE_STAGE}")).run(&["serve"]).await
    };
    serve(&url).await.assert_failed(1, "TLS");
    serve(&format!("{url}&sslmode=require")).await.assert_failed(2, "needs sslmode=verify-full");
}
