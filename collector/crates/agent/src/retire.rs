//! Removes the folders of past sessions. LTTng caps each session's files, but not their number.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::session::NAME;

/// After its last change, so that relayd has surely finished with it.
pub const GRACE: Duration = Duration::from_secs(60);

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn last_change(path: &Path) -> Option<SystemTime> {
    let status = fs::symlink_metadata(path).ok()?;
    let below = status.is_dir().then(|| children(path).filter_map(|child| last_change(&child)));
    below.into_iter().flatten().chain(status.modified()).max()
}

/// relayd names it `blkkin-DATE-TIME`. Anything else belongs to someone else.
fn is_ours(session: &Path) -> bool {
    let name = session.file_name().unwrap_or_default().to_string_lossy();
    let shape: String = name.chars().map(|c| if c.is_ascii_digit() { '0' } else { c }).collect();
    shape == format!("{NAME}-00000000-000000")
}

/// Each host's latest session stays.
pub fn old_sessions(traces: &Path, grace: Duration, delivered: impl Fn(&Path) -> bool) {
    for host in children(traces) {
        let mut sessions: Vec<_> = children(&host).filter(|session| is_ours(session)).collect();
        if sessions.len() < 2 {
            continue;
        }
        sessions.sort_by_cached_key(|session| last_change(session));
        sessions.pop();
        for session in sessions {
            let idle = last_change(&session).and_then(|time| time.elapsed().ok());
            if idle.is_some_and(|idle| idle >= grace)
                && delivered(&session)
                && let Err(error) = fs::remove_dir_all(&session)
            {
                eprintln!("Cannot remove the past session {}: {error}", session.display());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;

    use super::*;

    #[test]
    fn only_our_past_idle_and_delivered_sessions_go() {
        let traces = tempfile::tempdir().unwrap();
        let sessions = [
            ("blkkin-20270101-000001", 900, false),
            ("blkkin-20270101-000002", 800, true),
            ("blkkin-20270101-000003", 20, true),
            ("blkkin-20260101-000000", 10, true),
            ("mine-20270101-000000", 900, true),
        ];
        let path = |name| traces.path().join("node").join(name);
        for (name, idle, _) in sessions {
            fs::create_dir_all(path(name)).unwrap();
            let changed = SystemTime::now() - Duration::from_secs(idle);
            File::open(path(name)).unwrap().set_modified(changed).unwrap();
        }
        old_sessions(traces.path(), GRACE, |session| session != path(sessions[1].0));
        assert_eq!(sessions.map(|(name, ..)| path(name).exists()), sessions.map(|(.., kept)| kept));
        old_sessions(traces.path(), Duration::ZERO, |_| true);
        assert_eq!(
            sessions.map(|(name, ..)| path(name).exists()),
            [false, false, false, true, true]
        );
    }
}
