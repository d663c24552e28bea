//! A real PostgreSQL, PgBouncer, S3 server (MinIO) and NATS server, each on loopback in a temporary folder.
//! The host's unit tests include this file too, so it stands alone.

#![allow(dead_code, reason = "the unit and the integration tests each use a part")]

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

pub const DATABASE_PASSWORD: &str = "database-test-password";
pub const S3_KEY: &str = "test-key";
pub const S3_SECRET: &str = "s3-test-secret";
pub const BUCKET: &str = "artifacts";

const PATIENCE: Duration = Duration::from_secs(120);
/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

fn find(program: &str) -> PathBuf {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let debian = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    std::iter::once(Path::new(env!("CARGO_MANIFEST_DIR")).join("target/tools/conda/bin"))
        .chain(debian.map(|version| version.path().join("bin")))
        .chain(std::env::split_paths(&path))
        .chain(["/usr/sbin".into()])
        .find_map(|folder| folder.join(program).canonicalize().ok())
        .unwrap_or_else(|| panic!("this test needs `{program}`: run scripts/test-tools"))
}

/// Below the range of outgoing connections, which could take it while its server restarts.
fn free_port() -> u16 {
    let mut ports = std::iter::repeat_with(|| fastrand::u16(10_000..32_000));
    ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

fn output(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim_end().to_owned()
}

/// A server that may be running.
#[derive(Default)]
struct Process(Mutex<Option<Child>>);

impl Process {
    fn start(&self, command: &mut Command, log: &Path, is_ready: impl Fn() -> bool) {
        let mut slot = self.0.lock();
        assert!(slot.is_none(), "the server is already running");
        let file = File::options().create(true).append(true).open(log).unwrap();
        command.stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file);
        let child = slot.insert(command.spawn().unwrap());
        let deadline = Instant::now() + PATIENCE;
        while !is_ready() {
            let hopeful = child.try_wait().unwrap().is_none() && Instant::now() < deadline;
            assert!(hopeful, "the server did not start:\n{}", fs::read_to_string(log).unwrap());
            std::thread::sleep(Duration::from_millis(25));
        }
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(self.0.lock().as_ref().unwrap()), signal).unwrap();
    }

    fn end(&self, signal: Signal) {
        let Some(mut child) = self.0.lock().take() else { return };
        if child.try_wait().unwrap().is_none() {
            kill_process(Pid::from_child(&child), signal).unwrap();
            child.wait().unwrap();
        }
    }
}

/// Asks for a password and, if started with `with_tls`, for TLS. Its methods block.
pub struct Postgres {
    pub port: u16,
    programs: PathBuf,
    process: Process,
    databases: AtomicU32,
    frozen: Mutex<Vec<Pid>>,
    folder: TempDir,
}

impl Postgres {
    pub fn start() -> Self {
        let server = Self::create("host");
        server.start_again();
        server
    }

    /// One server for all the tests that are running and never stop it.
    pub fn shared() -> Arc<Self> {
        static SHARED: Mutex<Weak<Postgres>> = Mutex::new(Weak::new());
        let mut shared = SHARED.lock();
        let server = shared.upgrade().unwrap_or_else(|| {
            let server = Self::create("host");
            // A test of three hosts takes up to 30, and many such tests run side by side.
            server.configure("max_connections = 1000");
            server.start_again();
            Arc::new(server)
        });
        *shared = Arc::downgrade(&server);
        server
    }

    /// Its certificate is for 127.0.0.1 alone, and is signed by `ca_file`.
    pub fn with_tls() -> Self {
        Self::with_certificate(&[
            "req -x509 NEW_KEY -subj /CN=test-ca -keyout ca.key -out ca.crt",
            "req -x509 NEW_KEY -subj /CN=test-database -keyout data/server.key -out data/server.crt
             -CA ca.crt -CAkey ca.key -addext subjectAltName=IP:127.0.0.1
             -addext basicConstraints=critical,CA:FALSE",
        ])
    }

    /// These runs of `openssl`, in the folder of `ca_file`, make `data/server.crt` and its key.
    pub fn with_certificate(recipe: &[&str]) -> Self {
        let server = Self::create("hostssl");
        for step in recipe {
            let step =
                step.replace("NEW_KEY", "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes");
            output(server.as_owner(find("openssl")).args(step.split_whitespace()));
        }
        fs::set_permissions(server.path("data/server.key"), PermissionsExt::from_mode(0o600))
            .unwrap();
        server.configure("ssl = on");
        server.start_again();
        server
    }

    fn create(connection_type: &str) -> Self {
        let server = Self {
            port: free_port(),
            programs: find("initdb").parent().unwrap().to_owned(),
            process: Process::default(),
            databases: AtomicU32::new(0),
            frozen: Mutex::default(),
            folder: tempfile::tempdir().unwrap(),
        };
        fs::write(server.path("password"), DATABASE_PASSWORD).unwrap();
        if geteuid().is_root() {
            chown(server.path(""), Some(NOBODY), Some(NOBODY)).unwrap();
            chown(server.path("password"), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let arguments =
            "-D data -U drainline --pwfile password -A scram-sha-256 -E UTF8 --locale C -N";
        output(server.as_owner(server.programs.join("initdb")).args(arguments.split(' ')));
        let access = format!("{connection_type} all all 127.0.0.1/32 scram-sha-256\n");
        fs::write(server.path("data/pg_hba.conf"), access).unwrap();
        server.configure(&format!("port = {}\nlisten_addresses = '127.0.0.1'", server.port));
        // Tests end processes, never the machine, so nothing depends on reaching the disk.
        server.configure("unix_socket_directories = ''\nfsync = off");
        server
    }

    fn configure(&self, lines: &str) {
        let file = File::options().append(true).open(self.path("data/postgresql.conf"));
        writeln!(file.unwrap(), "{lines}").unwrap();
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn as_owner(&self, program: PathBuf) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.folder.path());
        if geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    /// Returns once it takes connections, on the same port as before.
    pub fn start_again(&self) {
        let mut command = self.as_owner(self.programs.join("postgres"));
        let is_ready = || {
            let status = fs::read_to_string(self.path("data/postmaster.pid")).unwrap_or_default();
            status.lines().any(|line| line.trim() == "ready")
        };
        self.process.start(command.args(["-D", "data"]), &self.path("log"), is_ready);
    }

    pub fn restart_with(&self, settings: &str) {
        self.stop();
        self.configure(settings);
        self.start_again();
    }

    /// A fast shutdown: open transactions are rolled back.
    pub fn stop(&self) {
        self.process.end(Signal::INT);
    }

    /// An immediate shutdown: the next start recovers from the log.
    pub fn crash(&self) {
        self.process.end(Signal::QUIT);
    }

    /// It keeps its connections open and answers nothing, until `thaw`.
    pub fn freeze(&self) {
        let sql = "SELECT pid FROM pg_stat_activity WHERE pid <> pg_backend_pid()";
        let children = self.sql(&self.url("postgres"), sql);
        let mut frozen = self.frozen.lock();
        frozen.extend(self.process.0.lock().as_ref().map(Pid::from_child));
        frozen.extend(children.lines().filter_map(|pid| Pid::from_raw(pid.parse().unwrap())));
        // A connection may have ended since it was listed.
        frozen.retain(|pid| kill_process(*pid, Signal::STOP).is_ok());
    }

    pub fn thaw(&self) {
        for pid in self.frozen.lock().drain(..).rev() {
            let _ = kill_process(pid, Signal::CONT);
        }
    }

    /// Makes an empty database and returns its URL.
    pub fn database(&self) -> String {
        let name = format!("test{}", self.databases.fetch_add(1, Ordering::Relaxed));
        self.sql(&self.url("postgres"), &format!("CREATE DATABASE {name}"));
        self.url(&name)
    }

    pub fn url(&self, database: &str) -> String {
        format!("postgres://drainline:{DATABASE_PASSWORD}@127.0.0.1:{}/{database}", self.port)
    }

    /// The result's rows, one a line, with `|` between columns.
    pub fn sql(&self, url: &str, sql: &str) -> String {
        output(Command::new(self.programs.join("psql")).args(["-XAtq", "-d", url, "-c", sql]))
    }

    /// Whether libpq can log in.
    pub fn lets_in(&self, url: &str) -> bool {
        let mut psql = Command::new(self.programs.join("psql"));
        psql.args(["-X", "-d", url, "-c", "SELECT"]).output().unwrap().status.success()
    }

    pub fn ca_file(&self) -> PathBuf {
        self.path("ca.crt")
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.thaw();
        self.crash();
    }
}

/// PgBouncer, before all the databases of one server.
pub struct Pooler {
    port: u16,
    server_port: u16,
    process: Process,
}

impl Pooler {
    pub fn start(server: &Postgres, settings: &str) -> Self {
        let pooler =
            Self { port: free_port(), server_port: server.port, process: Process::default() };
        let file = |kind: &str| server.path(&format!("pooler-{}.{kind}", pooler.port));
        fs::write(file("users"), format!("\"drainline\" \"{DATABASE_PASSWORD}\"\n")).unwrap();
        let config = format!(
            "[databases]\n* = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
             listen_port = {}\nunix_socket_dir =\nauth_type = scram-sha-256\nauth_file = {}\n{settings}\n",
            server.port,
            pooler.port,
            file("users").display(),
        );
        fs::write(file("ini"), config).unwrap();
        let is_ready =
            || fs::read_to_string(file("log")).is_ok_and(|log| log.contains("process up"));
        pooler.process.start(
            server.as_owner(find("pgbouncer")).arg(file("ini")),
            &file("log"),
            is_ready,
        );
        pooler
    }

    /// The way through it to one of the server's URLs.
    pub fn url(&self, direct: &str) -> String {
        direct.replace(&format!(":{}/", self.server_port), &format!(":{}/", self.port))
    }
}

impl Drop for Pooler {
    fn drop(&mut self) {
        self.process.end(Signal::KILL);
    }
}

/// Holds the empty bucket `BUCKET`. Its methods block.
pub struct S3 {
    pub port: u16,
    process: Process,
    folder: TempDir,
}

impl S3 {
    pub fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir_all(folder.path().join("data").join(BUCKET)).unwrap();
        let server = Self { port: free_port(), process: Process::default(), folder };
        server.start_again();
        server
    }

    /// Returns once it serves, on the same port as before.
    pub fn start_again(&self) {
        let mut command = Command::new(find("minio"));
        command
            .args(["server", "data", "--quiet", "--address", &format!("127.0.0.1:{}", self.port)])
            .current_dir(self.folder.path())
            .env_clear()
            .env("HOME", self.folder.path())
            .envs([("MINIO_ROOT_USER", S3_KEY), ("MINIO_ROOT_PASSWORD", S3_SECRET)])
            .envs([("MINIO_UPDATE", "off"), ("MINIO_BROWSER", "off")])
            .envs([("MINIO_CALLHOME_ENABLE", "off"), ("MINIO_CI_CD", "on")]);
        let health = || {
            let mut stream = TcpStream::connect(("127.0.0.1", self.port))?;
            stream.set_read_timeout(Some(PATIENCE))?;
            stream.write_all(b"GET /minio/health/cluster HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n")?;
            let mut status = [0; 12];
            stream.read_exact(&mut status).map(|()| status.ends_with(b"200"))
        };
        let log = self.folder.path().join("log");
        self.process.start(&mut command, &log, || health().unwrap_or(false));
    }

    pub fn stop(&self) {
        self.process.end(Signal::KILL);
    }

    /// It keeps its connections open and answers nothing, until `thaw`.
    pub fn freeze(&self) {
        self.process.signal(Signal::STOP);
    }

    pub fn thaw(&self) {
        self.process.signal(Signal::CONT);
    }

    /// The value for `artifacts` in a config.
    pub fn url(&self) -> String {
        format!("s3://{BUCKET}/drainline")
    }

    /// What a host needs in its environment. With static keys it looks for no others.
    pub fn env(&self) -> Vec<(&'static str, String)> {
        let endpoint = format!("http://127.0.0.1:{}", self.port);
        vec![
            ("AWS_ACCESS_KEY_ID", S3_KEY.into()),
            ("AWS_SECRET_ACCESS_KEY", S3_SECRET.into()),
            ("AWS_REGION", "us-east-1".into()),
            ("AWS_ALLOW_HTTP", "true".into()),
            // The most specific name, which no variable of the developer's overrides.
            ("AWS_ENDPOINT_URL_S3", endpoint),
        ]
    }

    /// How many objects the bucket holds.
    pub fn objects(&self) -> usize {
        fn count(folder: &Path) -> usize {
            let entries = fs::read_dir(folder).into_iter().flatten().flatten();
            entries.map(|e| if e.file_name() == "xl.meta" { 1 } else { count(&e.path()) }).sum()
        }
        count(&self.folder.path().join("data").join(BUCKET))
    }
}

impl Drop for S3 {
    fn drop(&mut self) {
        self.stop();
    }
}

/// `nats-server`, with JetStream. Its methods block.
pub struct Nats {
    pub url: String,
    process: Process,
    folder: TempDir,
}

impl Nats {
    /// `settings` go into its config file.
    pub fn start(settings: &str) -> Self {
        let (port, folder) = (free_port(), tempfile::tempdir().unwrap());
        let config =
            format!("listen: \"127.0.0.1:{port}\"\njetstream {{ store_dir: data }}\n{settings}\n");
        fs::write(folder.path().join("nats.conf"), config).unwrap();
        let server =
            Self { url: format!("nats://127.0.0.1:{port}"), process: Process::default(), folder };
        server.start_again();
        server
    }

    /// Returns once it serves, on the same port as before.
    pub fn start_again(&self) {
        let (mut command, log) =
            (Command::new(find("nats-server")), self.folder.path().join("log"));
        fs::write(&log, "").unwrap();
        let is_ready = || fs::read_to_string(&log).unwrap().contains("Server is ready");
        self.process.start(
            command.args(["-c", "nats.conf"]).current_dir(self.folder.path()),
            &log,
            is_ready,
        );
    }

    pub fn stop(&self) {
        self.process.end(Signal::INT);
    }

    /// It keeps its connections open and answers nothing.
    pub fn freeze(&self) {
        self.process.signal(Signal::STOP);
    }
}

impl Drop for Nats {
    fn drop(&mut self) {
        self.process.end(Signal::KILL);
    }
}
