//! Limits how many exec streams are being opened at once on one node.
//!
//! A node that is asked for streams faster than it can start them answers each too late. It has then done the
//! work for nothing, and is asked again. With this limit, the node itself sets the pace.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError, Weak},
};

use arcstr::ArcStr;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const ON_A_NODE: usize = 12;
/// So that a pod in which every exec hangs leaves room for the others.
const IN_A_POD: usize = 3;

#[derive(Default)]
pub struct Openings {
    nodes: Lines,
    pods: Lines,
}

/// The right to open one stream. It is dropped once the stream is open.
pub struct Opening {
    _permits: [Option<OwnedSemaphorePermit>; 2],
}

/// A line lasts for as long as anyone is in it.
#[derive(Default)]
struct Lines(Mutex<HashMap<ArcStr, Weak<Semaphore>>>);

impl Openings {
    pub async fn enter(&self, node: &ArcStr, pod_uid: &ArcStr) -> Opening {
        let in_pod = self.pods.line(pod_uid, IN_A_POD).acquire_owned().await.ok();
        let on_node = self.nodes.line(node, ON_A_NODE).acquire_owned().await.ok();
        Opening { _permits: [in_pod, on_node] }
    }
}

impl Lines {
    fn line(&self, name: &ArcStr, width: usize) -> Arc<Semaphore> {
        let mut lines = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        lines.get(name).and_then(Weak::upgrade).unwrap_or_else(|| {
            if lines.len() == lines.capacity() {
                lines.retain(|_, line| line.strong_count() > 0);
            }
            let line = Arc::new(Semaphore::new(width));
            lines.insert(name.clone(), Arc::downgrade(&line));
            line
        })
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn enter(openings: &Openings, node: &str, pod: usize) -> Option<Opening> {
        openings.enter(&node.into(), &pod.to_string().into()).now_or_never()
    }

    #[test]
    fn a_full_pod_holds_up_no_other_and_neither_does_a_full_node() {
        let openings = Openings::default();
        let mut held: Vec<_> = (0..9).filter_map(|_| enter(&openings, "a", 0)).collect();
        assert_eq!(held.len(), 3);
        held.extend((1..99).filter_map(|pod| enter(&openings, "a", pod)));
        assert_eq!(held.len(), 12);
        assert!(enter(&openings, "b", 99).is_some());

        held.pop();
        assert!(enter(&openings, "a", 98).is_some());
    }

    #[test]
    fn pods_that_have_gone_are_forgotten() {
        let openings = Openings::default();
        (0..1000).for_each(|pod| drop(enter(&openings, "a", pod)));
        assert!(openings.pods.0.lock().unwrap().len() < 10);
    }
}
