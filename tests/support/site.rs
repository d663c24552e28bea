//! A deployment's folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use tempfile::TempDir;
use tokio::process::Command;

use super::{Host, PATIENCE, assert_contains, source};

pub const TOKEN: &str = "test-token";

/// The pipeline `work`. A request scripts its stage: `{"steps": {"work": [...]}}`.
/// More keys of the stage may be appended.
pub const ONE_STAGE: &str = r#"
[pipelines.work]
start = "work"

[stages.work]
plugin = "scripted"
config = { name = "work" }
"#;

/// The pipeline `dump`, with the scripted stages `dump` and `notify`, which also gets failures.
/// More keys of `dump` may be appended.
pub const TWO_STAGES: &str = r#"
[pipelines.dump]
start = "dump"

[stages.notify]
plugin = "scripted"
config = { name = "notify" }

[stages.dump]
plugin = "scripted"
config = { name = "dump" }
next = ["notify"]
on_failure = "notify"
"#;

pub struct Site {
    folder: TempDir,
}

/// How a command ended.
#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Site {
    pub fn empty() -> Self {
        Self { folder: tempfile::Builder::new().prefix("drainline-test").tempdir().unwrap() }
    }

    /// With this config and `plugins/scripted.wasm`. Compiled code is shared with other tests
    /// through the symlink `data/cache`.
    pub fn new(config: &str) -> Self {
        let site = Self::empty();
        site.configure(config);
        site.write(
            "plugins/scripted.wasm",
            fs::read(source("tests/fixtures/scripted.wasm")).unwrap(),
        );
        let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("compiled");
        fs::create_dir_all(&cache).unwrap();
        fs::create_dir(site.path("data")).unwrap();
        std::os::unix::fs::symlink(cache, site.path("data/cache")).unwrap();
        site
    }

    /// Adds bundled plugins.
    pub fn with_plugins(self, names: &[&str]) -> Self {
        for path in names.iter().map(|name| format!("plugins/{name}.wasm")) {
            self.write(&path, fs::read(source(&path)).unwrap());
        }
        self
    }

    /// Replaces `scripted.wasm` with the same code under another digest.
    pub fn swap_plugin(&self) {
        let mut wasm = fs::read(self.path("plugins/scripted.wasm")).unwrap();
        wasm.extend(b"\0\x02\x01x");
        self.write("plugins/scripted.wasm", wasm);
    }

    /// Writes the config, after a line with the token and a free loopback port, unless it has its own.
    pub fn configure(&self, config: &str) {
        let unless_set =
            |key: &str, line: String| if config.contains(key) { String::new() } else { line };
        let token = unless_set("api_token =", format!("api_token = \"{TOKEN}\"\n"));
        let listen = unless_set("listen =", "listen = \"127.0.0.1:0\"\n".into());
        let space = unless_set("min_free_space =", "min_free_space = \"1MiB\"\n".into());
        self.write("drainline.toml", format!("{token}{listen}{space}{config}"));
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.folder.path().join(path)
    }

    /// Replaces a file in one step, creating its folders.
    pub fn write(&self, path: &str, bytes: impl AsRef<[u8]>) {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let staged = self.path(&format!(".staged-{}", uuid::Uuid::new_v4()));
        fs::write(&staged, bytes).unwrap();
        fs::rename(staged, path).unwrap();
    }

    /// `drainline` in this folder, with none of the machine's proxy or cloud settings.
    pub fn command(&self, args: &[&str]) -> Command {
        self.command_of(env!("CARGO_BIN_EXE_drainline"), args)
    }

    pub fn command_of(&self, program: impl AsRef<std::ffi::OsStr>, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(args).current_dir(self.folder.path()).stdin(Stdio::null()).kill_on_drop(true);
        for (name, _) in std::env::vars_os() {
            let upper = name.to_string_lossy().to_uppercase();
            if upper.ends_with("_PROXY")
                || upper.starts_with("AWS_")
                || upper.starts_with("OTEL_")
                || upper.starts_with("DRAINLINE_")
            {
                command.env_remove(name);
            }
        }
        command
    }

    /// Runs `drainline` to its end.
    pub async fn run(&self, args: &[&str]) -> Ran {
        Ran::of(&mut self.command(args)).await
    }

    /// Runs `drainline serve`, and returns once it listens.
    pub async fn start(&self) -> Host {
        Host::start(self.command(&["serve"])).await
    }
}

impl Ran {
    pub async fn of(command: &mut Command) -> Self {
        let output = tokio::time::timeout(PATIENCE * 3, command.output())
            .await
            .expect("it never ended")
            .unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    /// Asserts its exit status, and that its stderr names the cause.
    #[track_caller]
    pub fn assert_failed(&self, code: i32, cause: &str) {
        assert_eq!(self.code, Some(code), "{self:?}");
        assert_contains(&self.stderr, cause);
    }

    /// Its stdout, if it succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{}\n{}", self.stdout, self.stderr);
        self.stdout
    }
}
