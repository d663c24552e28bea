//! The scripts that install the tests' tools.

use crate::support::*;

/// Stands in for conda's library, whose threads crash some shutdowns. This one crashes them all.
const LIBRARY: &str = "
import atexit, os, pathlib
atexit.register(os.abort)

class VirtualPackage:
    detect = list

async def solve(channels, packages, **options):
    if 'missing=1' in packages:
        raise LookupError('no candidates')
    return packages

async def install(records, folder, **options):
    pathlib.Path(folder).write_text(' '.join(records))
";

#[tokio::test]
async fn installing_from_conda_ends_with_its_own_status_whatever_the_library_does_at_exit() {
    let site = Site::empty();
    site.write("rattler.py", LIBRARY);
    let script = source("scripts/conda_packages.py");
    let install = |package: &str| {
        let mut command = site.command_of(tool("python3"), &[]);
        command.arg(&script).args(["installed", package]).env("PYTHONPATH", ".");
        command
    };

    Ran::of(&mut install("ntfy=2")).await.ok();
    assert_eq!(std::fs::read_to_string(site.path("installed")).unwrap(), "ntfy=2");
    Ran::of(&mut install("missing=1"))
        .await
        .assert_failed(1, "missing=1: LookupError: no candidates");
}
