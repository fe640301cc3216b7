//! Renews the Lease on a thread of its own, over a connection of its own.
//!
//! A term begins with a burst of work. Behind the tasks of 150,000 pods, a renewal would get too few
//! turns, and the next term would begin with all the same work.

use std::{sync::Arc, thread, time::Duration};

use tokio::{
    runtime,
    sync::{Notify, oneshot},
    time::timeout,
};

use super::parts::Fatal;
use crate::kubernetes::{Elector, Term};

/// An engine that takes no step for this long has hung, and must make way for a standby.
const LONGEST_STEP: Duration = Duration::from_secs(30);

/// Begins at once, and gives a future that ends with the term. Dropping that ends the renewals.
pub fn start(
    elector: Elector,
    term: Term,
    pulse: Arc<Notify>,
) -> Result<impl Future<Output = Result<(), Fatal>>, Fatal> {
    let (mut ended, end) = oneshot::channel();
    let work = move || match runtime::Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => {
            let outcome = runtime.block_on(async {
                tokio::select! {
                    outcome = renew(elector, &term, &pulse) => outcome,
                    () = ended.closed() => Ok(()),
                }
            });
            drop(ended.send(outcome));
        }
        Err(error) => drop(ended.send(Err(error.to_string()))),
    };
    let thread = thread::Builder::new().name("lease".into()).spawn(work);
    thread.map_err(|error| Fatal::CannotRenew(error.to_string()))?;
    Ok(async {
        end.await.unwrap_or_else(|_| Err("its thread died".into())).map_err(Fatal::CannotRenew)
    })
}

async fn renew(mut elector: Elector, term: &Term, pulse: &Notify) -> Result<(), String> {
    elector.reconnect().map_err(|error| error.to_string())?;
    let hung = async { while timeout(LONGEST_STEP, pulse.notified()).await.is_ok() {} };
    tokio::select! {
        () = elector.hold(term) => {}
        () = hung => tracing::error!("the engine has hung, so the Lease is left to run out"),
    }
    Ok(())
}
