//! Makes the session anew when it should be recording and is not, and keeps the facts current.

use std::thread;
use std::time::Duration;

use crate::facts;
use crate::log::Complaint;
use crate::pulse::Liveness;
use crate::session::{self, Session};
use crate::shared::Shared;

const CHECK: Duration = Duration::from_secs(1);
const FACTS_EVERY: u64 = 60;
/// Listing the host's connections costs milliseconds.
const RELAY_EVERY: u64 = 2;

fn liveness(pid: u32) -> Liveness {
    let status = facts::line(format!("/proc/{pid}/stat")).unwrap_or_default();
    match status.rsplit_once(") ").and_then(|(_, fields)| fields.chars().next()) {
        None | Some('Z' | 'X') => Liveness::Gone,
        Some('T' | 't') => Liveness::Stopped,
        Some(_) => Liveness::Running,
    }
}

pub fn run(shared: &Shared, session: &Session) {
    let mut complaint = Complaint::default();
    let mut known_services = 0;
    for round in 0.. {
        let recording = session.is_wanted();
        let (services, beating, stall) = {
            let mut state = shared.lock();
            let seen =
                (state.pulse.services(), state.pulse.is_beating(), state.pulse.check(liveness));
            if !recording {
                state.pulse.forget();
            }
            seen
        };
        if round % FACTS_EVERY == 0 || services.len() > known_services {
            let facts = facts::gather(&services);
            shared.lock().facts = facts;
        }
        known_services = services.len();

        if recording && (stall.is_some() || !beating && round % RELAY_EVERY == 0) {
            let fault = || {
                stall.or_else(|| (!session::reaches_relayd()).then(|| "it has no relayd".into()))
            };
            match session.repair(fault) {
                Ok(None) => {}
                Ok(Some(fault)) => {
                    eprintln!("Made the LTTng session anew: {fault}");
                    complaint.clear();
                    let mut state = shared.lock();
                    state.pulse.forget();
                    state.outbox.count_session_restart();
                }
                Err(error) => complaint.raise(format!("Cannot repair the session: {error:#}")),
            }
        }
        thread::sleep(CHECK);
    }
}
