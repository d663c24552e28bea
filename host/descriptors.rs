//! Divides the limit on open files, so that no part of the host can leave another with none.

use rustix::process::{Resource, getrlimit, setrlimit};

/// For the store's connections, the runtimes, the compiled plugins, and reading the config.
const OWN: usize = 48;

pub struct Shares {
    pub connections: usize,
    /// How many reads and writes of stored files may be under way. Each holds up to two.
    pub transfers: usize,
    /// For the folders, files and sockets that plugins have open.
    pub calls: usize,
}

/// It first raises the limit as far as it may: the usual soft one is only 1,024.
pub fn shares() -> Shares {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    let _ = setrlimit(Resource::Nofile, limit);
    divide(getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize))
}

fn divide(limit: usize) -> Shares {
    let (connections, transfers) = (limit / 2, (limit / 32).clamp(4, 64));
    let calls = (limit - connections).saturating_sub(OWN + 2 * transfers).max(8);
    Shares { connections, transfers, calls }
}

#[test]
fn the_shares_add_up_to_the_limit() {
    for limit in [128, 200, 256, 1024, 65_536] {
        let Shares { connections, transfers, calls } = divide(limit);
        assert_eq!(connections + 2 * transfers + calls + OWN, limit);
    }
}
