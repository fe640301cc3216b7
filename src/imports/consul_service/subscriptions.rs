//! Which service each `ConsulService` follows in Consul. A change there wakes its reconciler.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use futures::{
    FutureExt,
    channel::mpsc,
    future::{AbortHandle, abortable},
};
use kube::runtime::reflector::ObjectRef;

use crate::{
    consul::{Discovery, Jobs, Subscription},
    imports::objects::Import,
    model::{
        discovery::{ListedInstance, Subject},
        key::Key,
    },
};

pub struct Subscriptions {
    all: Mutex<HashMap<ObjectRef<Import>, Entry>>,
    wake: mpsc::UnboundedSender<ObjectRef<Import>>,
}

struct Entry {
    subject: Subject,
    is_by_tag: bool,
    subscription: Subscription,
    waker: AbortHandle,
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.waker.abort();
    }
}

impl Subscriptions {
    pub fn new(wake: mpsc::UnboundedSender<ObjectRef<Import>>) -> Self {
        Self { all: Mutex::default(), wake }
    }

    /// Gives the subscription that the import has, or replaces it if the import now wants another.
    pub fn follow(
        &self,
        import: &Import,
        subject: &Subject,
        discovery: &Discovery,
        jobs: &Jobs,
    ) -> Subscription {
        let (key, is_by_tag) = (ObjectRef::from_obj(import), !import.spec.tags.is_empty());
        let mut all = self.all();
        if let Some(it) =
            all.get(&key).filter(|it| it.subject == *subject && it.is_by_tag == is_by_tag)
        {
            return it.subscription.clone();
        }
        let subscription = discovery.follow(subject, is_by_tag);
        let (mut changes, wake, woken) = (subscription.clone(), self.wake.clone(), key.clone());
        let (waking, waker) = abortable(async move {
            changes.changed().await;
            while wake.unbounded_send(woken.clone()).is_ok() {
                changes.changed().await;
            }
        });
        drop(jobs.unbounded_send(waking.map(drop).boxed()));
        let subject = subject.clone();
        all.insert(key, Entry { subject, is_by_tag, subscription: subscription.clone(), waker });
        subscription
    }

    /// Wakes each `ConsulService` whose service has an instance that names such a pod.
    pub fn wake_for(&self, is_meant: impl Fn(&Key) -> bool) {
        let names = |it: &ListedInstance| it.pod.as_ref().is_some_and(|pod| is_meant(&pod.key));
        for (import, entry) in &*self.all() {
            if let Some(Ok(listing)) = entry.subscription.latest()
                && listing.instances.iter().any(names)
            {
                self.wake.unbounded_send(import.clone()).ok();
            }
        }
    }

    pub fn end(&self, import: &Import) {
        self.all().remove(&ObjectRef::from_obj(import));
    }

    pub fn retain(&self, exists: impl Fn(&ObjectRef<Import>) -> bool) {
        self.all().retain(|import, _| exists(import));
    }

    fn all(&self) -> MutexGuard<'_, HashMap<ObjectRef<Import>, Entry>> {
        self.all.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
