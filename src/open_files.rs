//! Divides the limit on open files, so that no one use of sockets can take them all.

/// For the Lease, calls to the API server, the health endpoints and the log.
const RESERVED: usize = 128;
/// Each watched namespace can have a watch for each kind.
const PER_NAMESPACE: usize = 6;
const MOST_PROBES: usize = 384;
/// The engine asks up to 64 pods at once, and each call has a stream and reads its pod.
const MOST_FOR_OPINIONS: usize = 128;

/// How many sockets each use may have open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OpenFiles {
    pub consul: usize,
    pub held_shells: usize,
    /// The exec streams that are not held between runs.
    pub script_runs: usize,
    pub probes: usize,
    pub opinions: usize,
}

impl OpenFiles {
    /// Raises this process's soft limit to its hard one, as Go programs do, and divides that.
    pub fn claim(namespaces: usize, max_held_shells: usize) -> std::io::Result<Self> {
        let limit = rlimit::increase_nofile_limit(1 << 20)?;
        let files =
            Self::divide(limit.try_into().unwrap_or(usize::MAX), namespaces, max_held_shells);
        if files.held_shells < max_held_shells || files.probes < MOST_PROBES {
            tracing::warn!(
                limit,
                held_shells = files.held_shells,
                probes = files.probes,
                "the hard limit on open files is low, so fewer checks run at once; raise it"
            );
        }
        Ok(files)
    }

    fn divide(limit: usize, namespaces: usize, max_held_shells: usize) -> Self {
        let tenth = (limit.saturating_sub(RESERVED + namespaces * PER_NAMESPACE) / 10).max(4);
        let opinions = MOST_FOR_OPINIONS.min(tenth / 2);
        Self {
            consul: tenth * 5 - opinions,
            held_shells: max_held_shells.min(tenth * 2),
            script_runs: tenth,
            probes: MOST_PROBES.min(tenth * 2),
            opinions,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parts_fit_the_limit_and_a_high_limit_takes_nothing_away() {
        for limit in [256, 1024, 4096, 1 << 20] {
            let files = OpenFiles::divide(limit, 10, 500);
            let all = files.consul
                + files.held_shells
                + files.script_runs
                + files.probes
                + files.opinions;
            assert_eq!(files.opinions == MOST_FOR_OPINIONS, limit >= 4096);
            assert!(all + RESERVED + 10 * PER_NAMESPACE <= limit, "{files:?}");
            assert_eq!((files.held_shells, files.probes) == (500, MOST_PROBES), limit >= 4096);
        }
    }
}
