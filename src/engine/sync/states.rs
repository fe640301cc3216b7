//! The state of every registry that is in use: each node's agent, or the one that serves them all.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
};

use arcstr::ArcStr;

use super::{
    registry::{Entry, RegistryState},
    timers::Timers,
};
use crate::{
    engine::{
        context::Context,
        desired::DesiredInstance,
        io::{Effect, Effects},
        map::Map,
    },
    model::{
        instance::ServiceId,
        key::Key,
        origin::Origin,
        pod::Node,
        registry_key::{RegistryKey, RegistryTemplate, RegistryTemplates},
        time::Timestamp,
    },
};

#[derive(Default)]
pub struct States {
    by_key: Map<RegistryKey, Box<Slot>>,
    schedule: Schedule,
    /// How many registries of each Consul cluster are open.
    open_in: BTreeMap<ArcStr, u64>,
    /// The registries that some node leads to now, each with the template that leads there.
    served: BTreeMap<RegistryKey, Arc<RegistryTemplate>>,
    /// Entries that have changed, and that the other components have yet to hear of.
    changes: VecDeque<(ServiceId, Arc<Origin>)>,
    /// By the registration, the entries that it does not want. Some may have left, or be wanted again.
    strays: BTreeMap<Key, BTreeSet<(RegistryKey, ServiceId)>>,
    /// Those that are one synthetic node with a name of its own.
    named_nodes: BTreeSet<RegistryKey>,
}

struct Slot {
    state: RegistryState,
    /// Its times in the [`Schedule`].
    call_at: Option<Timestamp>,
    catalog_read_at: Option<Timestamp>,
}

#[derive(Default)]
pub struct Schedule {
    /// Polls and writes.
    pub calls: Timers,
    pub catalog_reads: Timers,
}

impl Schedule {
    fn follow(&mut self, key: &RegistryKey, Slot { state, call_at, catalog_read_at }: &mut Slot) {
        let next_call = state.next_read_at().into_iter().chain(state.next_write_at()).min();
        self.calls.reset(key, call_at, next_call);
        self.catalog_reads.reset(key, catalog_read_at, state.next_catalog_read_at());
    }
}

impl States {
    pub fn schedule(&self) -> &Schedule {
        &self.schedule
    }

    pub fn get(&self, key: &RegistryKey) -> Option<&RegistryState> {
        self.by_key.get(key).map(|slot| &slot.state)
    }

    /// In no particular order.
    pub fn all(&self) -> impl Iterator<Item = (&RegistryKey, &RegistryState)> {
        self.by_key.iter().map(|(key, slot)| (key, &slot.state))
    }

    /// For calls, which change nothing that another component reads.
    pub fn call<T>(
        &mut self,
        key: &RegistryKey,
        begin: impl FnOnce(&mut RegistryState) -> T,
    ) -> Option<T> {
        let slot = self.by_key.get_mut(key)?;
        let result = begin(&mut slot.state);
        self.schedule.follow(key, slot);
        Some(result)
    }

    pub fn count(&self) -> usize {
        self.by_key.len()
    }

    pub fn named_nodes(&self) -> impl Iterator<Item = &RegistryState> {
        self.named_nodes.iter().filter_map(|key| self.get(key))
    }

    /// For a run of registrations, the entries that are not wanted and that may still be somewhere.
    pub fn strays<F: Fn(&Key) -> bool>(
        &self,
        first: Key,
        goes_on: F,
    ) -> impl Iterator<Item = (&RegistryState, &Entry)> + use<'_, F> {
        let listed = self.strays.range(first..).take_while(move |(key, _)| goes_on(key));
        listed.flat_map(|(_, strays)| strays).filter_map(|stray| find_stray(&self.by_key, stray))
    }

    pub fn forget_former_strays(&mut self) {
        self.strays.retain(|_, strays| {
            strays.retain(|stray| find_stray(&self.by_key, stray).is_some());
            !strays.is_empty()
        });
    }

    /// Takes a registry off the schedule of calls, until it is next edited or called.
    pub fn set_aside(&mut self, key: &RegistryKey) {
        if let Some(slot) = self.by_key.get_mut(key) {
            self.schedule.calls.reset(key, &mut slot.call_at, None);
        }
    }

    /// The registries that a template leads to.
    pub fn of(&self, template: &RegistryTemplate) -> impl Iterator<Item = &RegistryState> {
        let served = self.served.iter().filter(move |(_, of)| ***of == *template);
        served.filter_map(|(key, _)| self.get(key))
    }

    pub fn template_of(&self, key: &RegistryKey) -> Option<&RegistryTemplate> {
        self.served.get(key).map(Arc::as_ref)
    }

    pub fn entry_of(
        &self,
        id: &ServiceId,
        instance: &DesiredInstance,
    ) -> Option<(&RegistryState, &Entry)> {
        let state = self.get(instance.registry.as_ref()?)?;
        Some((state, state.entry(id)?))
    }

    /// Changes a registry's state, and collects the entries that this has changed.
    pub fn edit<T>(
        &mut self,
        key: &RegistryKey,
        edit: impl FnOnce(&mut RegistryState) -> T,
    ) -> Option<T> {
        let slot = self.by_key.get_mut(key)?;
        let result = edit(&mut slot.state);
        self.schedule.follow(key, slot);
        let state = &mut slot.state;
        for id in state.take_changed() {
            let Some(entry) = state.entry(&id) else { continue };
            if let Some(registration) =
                entry.origin.source.registration().filter(|_| is_stray(entry))
            {
                let strays = self.strays.entry(registration.clone()).or_default();
                strays.insert((key.clone(), id.clone()));
            }
            self.changes.push_back((id, entry.origin.clone()));
        }
        Some(result)
    }

    pub fn poll_change(&mut self) -> Option<(ServiceId, Arc<Origin>)> {
        self.changes.pop_front()
    }

    pub fn open(&mut self, context: &Context, key: &RegistryKey) {
        if !self.by_key.contains_key(key) {
            let turn = self.open_in.entry(key.cluster.clone()).or_default();
            let state = RegistryState::new(context.settings.clone(), key.kind, *turn, context.now);
            *turn += 1;
            let mut slot = Box::new(Slot { state, call_at: None, catalog_read_at: None });
            self.schedule.follow(key, &mut slot);
            self.by_key.insert(key.clone(), slot);
            self.named_nodes.extend(key.kind.needs_no_polls().then(|| key.clone()));
        }
    }

    /// Opens the registries to which the configuration leads from one node.
    pub fn open_for(&mut self, context: &Context, node: &Node) {
        for template in context.settings.registries().into_iter().filter(|it| it.node.is_none()) {
            if let Ok(key) = template.of(node) {
                self.open(context, &key);
                self.served.entry(key).or_insert_with(|| template.into());
            }
        }
    }

    /// Opens the registry of every node. One without pods of ours may still hold orphans. The node of
    /// a cluster's load balancers is opened only if the Lease has `recorded` it, or once it is needed.
    pub fn open_all(
        &mut self,
        context: &Context,
        former: &RegistryTemplates,
        recorded: &RegistryTemplates,
    ) {
        self.served.clear();
        let (settings, configured) = (&context.settings, context.settings.registries());
        let former = former.iter().filter_map(|old| {
            let address = &settings.clusters.get(&*old.cluster)?.address;
            // A node that has only lost its name is still at an address that may have the token.
            Some((old, old.node.is_none() || old.url != address.url))
        });
        for (template, is_former) in configured.iter().map(|it| (it, false)).chain(former) {
            let nodes = context.cache.nodes.all().filter(|_| template.node.is_none());
            let of_nodes = nodes.filter_map(|node| template.of(node).ok());
            let shared = Arc::new(template.clone());
            for key in template.fixed().into_iter().chain(of_nodes) {
                // Two templates may lead to one agent, which needs only one state.
                if !self.served.contains_key(&key) {
                    self.served.insert(RegistryKey { is_former, ..key }, shared.clone());
                }
            }
        }
        let sync_node = settings.sync_node();
        let is_needed = |template: &RegistryTemplate| {
            template.node.is_none()
                || sync_node.as_ref() == Some(template)
                || recorded.iter().any(|it| it.node == template.node)
        };
        let needed = self.served.iter().filter(|(_, template)| is_needed(template));
        for key in needed.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            self.open(context, &key);
        }
    }

    /// Closes each registry that no node leads to, once nothing of ours is left in it. A former one
    /// is also closed if it holds only copies of instances that belong elsewhere.
    pub fn close_unused(&mut self, effects: &mut Effects) {
        let unused = self.by_key.extract_if(|key, slot| {
            let state = &slot.state;
            let is_spent = key.is_former && state.entries().all(|(_, entry)| entry.is_unclaimed());
            !self.served.contains_key(key) && (is_spent || state.is_at_rest())
        });
        for (key, mut slot) in unused {
            self.schedule.calls.reset(&key, &mut slot.call_at, None);
            self.schedule.catalog_reads.reset(&key, &mut slot.catalog_read_at, None);
            self.open_in.entry(key.cluster.clone()).and_modify(|count| *count -= 1);
            self.named_nodes.remove(&key);
            effects.push(Effect::Disconnect(key));
        }
    }

    /// Whether a registry that no node leads to is empty, and waits only for an answer to be closed.
    pub fn is_closing(&self) -> bool {
        self.all().any(|(key, state)| {
            !self.served.contains_key(key) && !key.kind.routes_by_gate() && state.is_empty()
        })
    }
}

pub fn is_stray(entry: &Entry) -> bool {
    !entry.is_wanted() && !entry.has_left()
}

fn find_stray<'a>(
    slots: &'a Map<RegistryKey, Box<Slot>>,
    (key, id): &(RegistryKey, ServiceId),
) -> Option<(&'a RegistryState, &'a Entry)> {
    let state = &slots.get(key)?.state;
    Some((state, state.entry(id).filter(|entry| is_stray(entry))?))
}
