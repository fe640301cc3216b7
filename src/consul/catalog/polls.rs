//! Finds what has changed in our checks, at a cost that follows the change.
//!
//! 1. One small read gives the index of all checks in the datacenter. If that has not moved, no check has.
//! 2. If it has, each of our services is asked for its own index, which others' checks do not move.
//! 3. The services that have changed are read.
//!
//! If that would be more work than to read every check, or anything is in doubt, every check is read.
//!
//! No query blocks. One that waited on all checks would run again at each change of anyone's, and one for
//! each node or service would use up the connections that Consul allows. Nor would its silence prove
//! anything, since a dead connection and a server that has lost its leader are silent too. Each poll
//! here is a new answer from the leader.

use std::{collections::BTreeSet, time::Duration};

use futures::{StreamExt, TryStreamExt, stream};
use tokio::time::Instant;

use super::{
    followed::{Name, Version},
    listing::{Listing, Witness},
    pace::Pace,
    state::{Baseline, Catalog},
};
use crate::{
    consul::client::{
        Connection, ConsulClient, Error, ErrorKind, Filter,
        endpoints::{
            catalog,
            health::{self, CatalogCheckRow, InstanceChecks},
        },
    },
    model::{
        instance::ServiceId,
        registry::{Extent, Snapshot},
    },
};

/// Tries under a rate limit, which take a second at most.
pub const POLL_TRIES: u32 = 4;
/// Every check is read this often, in case some version of Consul changes one and moves no index.
const SCAN_EVERY: Duration = Duration::from_mins(5);
/// For this long after Consul's rate limit has refused one of them, no service is asked by itself.
const REST_AT_RATE_LIMIT: Duration = Duration::from_mins(1);
const READS_IN_FLIGHT: usize = 4;

impl Catalog {
    /// Lists the instances that have changed since the last poll, and those that are `asked` for.
    pub(super) async fn poll(
        &self,
        client: &ConsulClient<'_>,
        asked: &[ServiceId],
    ) -> Result<Snapshot, Error> {
        // It is put back only once this poll has passed on what it found.
        let baseline = {
            let mut memory = self.memory();
            memory.baseline.take().filter(|_| !memory.has_other_homes)
        };
        if let Some(baseline) = baseline.filter(|it| it.scanned_at.elapsed() < SCAN_EVERY)
            && let Some(index) = self.index_since(client, &baseline).await?
        {
            match self.changes(client, asked, index, baseline).await {
                Ok(Some(snapshot)) => return Ok(snapshot),
                Ok(None) => {}
                Err(error) if error.kind == ErrorKind::RateLimited => {
                    self.memory().refused_at = Some(Instant::now());
                }
                Err(error) => return Err(error),
            }
        }
        self.scan(client, POLL_TRIES).await
    }

    /// Lists every check on our nodes, for which the server goes through every check that it has.
    pub(super) async fn scan(
        &self,
        client: &ConsulClient<'_>,
        tries: u32,
    ) -> Result<Snapshot, Error> {
        let all = health::all_checks().of_leader().over(Connection::Poll);
        let all = all.filtered(Filter::node_prefix(&self.prefix));
        let read = || async {
            let mut listing = Listing::default();
            let take = |row: CatalogCheckRow| {
                if row.service_id.is_empty() {
                    return listing.add_node_check(row);
                }
                let (id, mut memory) = (ServiceId::from(&*row.service_id), self.memory());
                if memory.is_at_home(&id, &row.node) {
                    let id = memory.followed.known_id(&id).clone();
                    memory.followed.expect(&id, &row.service_name);
                    memory.followed.note_scanned(&id, row.modify_index);
                    listing.add(id, row);
                }
            };
            let index = client.get_rows(&all, take).await?.index;
            Ok((listing, index))
        };
        {
            let mut memory = self.memory();
            (memory.baseline, memory.has_other_homes) = (None, false);
            memory.followed.begin_scan();
        }
        let (listing, index) = Pace::default().read(tries, read).await?;
        let mut memory = self.memory();
        memory.followed.end_scan(index.unwrap_or(0));
        let (witness, scanned_at) = (listing.witness(), Instant::now());
        memory.baseline = index.map(|index| Baseline { index, witness, scanned_at });
        Ok(listing.finish())
    }

    /// The index of all checks, if it can be compared with the baseline's. It cannot if it has fallen,
    /// as after a restore. And a token's loss of its rights moves no index, so the read that gives the
    /// index must also show a check that the token could see before.
    async fn index_since(
        &self,
        client: &ConsulClient<'_>,
        Baseline { index, witness, .. }: &Baseline,
    ) -> Result<Option<u64>, Error> {
        let get = match witness {
            Some(Witness { node, check }) => {
                health::node_check_count(node).filtered(Filter::check_ids(&[check]))
            }
            None => health::node_check_count(&self.prefix),
        };
        let get = get.of_leader().over(Connection::Poll);
        let reply = Pace::default().read(POLL_TRIES, || client.get(&get)).await?;
        let is_in_sight = witness.is_none() || reply.content.is_some_and(|rows| !rows.is_empty());
        Ok(reply.headers.index.filter(|now| is_in_sight && now >= index))
    }

    /// Gives nothing if every check is to be read.
    async fn changes(
        &self,
        client: &ConsulClient<'_>,
        asked: &[ServiceId],
        index: u64,
        baseline: Baseline,
    ) -> Result<Option<Snapshot>, Error> {
        let Some(mut names) = self.changed_services(client, asked, index != baseline.index).await?
        else {
            return Ok(None);
        };
        names.append(&mut self.memory().followed.take_disputed());
        let reads = stream::iter(names).map(|name| self.read_service(client, name));
        let services: Vec<_> = reads.buffered(READS_IN_FLIGHT).try_collect().await?;

        let (mut memory, mut listing) = (self.memory(), Listing::default());
        let mut names = Vec::new();
        for (name, index, instances) in services {
            for InstanceChecks { node, service, checks } in instances {
                let id = ServiceId::from(&*service.id);
                if !memory.is_at_home(&id, &node.node) {
                    continue;
                }
                memory.followed.place(&id, &name);
                for row in checks.into_iter().flatten() {
                    if row.service_id.is_empty() {
                        listing.add_node_check(row);
                    } else {
                        listing.add(id.clone(), row);
                    }
                }
            }
            memory.followed.note_read(&name, index);
            names.push(name);
        }
        let members = names.iter().flat_map(|name| memory.followed.members(name));
        let extent = Extent::Only(members.chain(asked).cloned().collect());
        let witness = baseline.witness.or_else(|| listing.witness());
        memory.baseline = Some(Baseline { index, witness, ..baseline });
        Ok(Some(Snapshot { extent, ..listing.finish() }))
    }

    /// The services to read, unless reading every check is less work.
    async fn changed_services(
        &self,
        client: &ConsulClient<'_>,
        asked: &[ServiceId],
        has_any_check_changed: bool,
    ) -> Result<Option<BTreeSet<Name>>, Error> {
        let (mut changed, others) = {
            let memory = self.memory();
            let Some(changed) = memory.followed.services_of(asked) else { return Ok(None) };
            let mut others = Vec::new();
            if has_any_check_changed {
                others.extend(memory.followed.versions().filter(|it| !changed.contains(&it.0)));
            }
            let is_resting = memory.refused_at.is_some_and(|at| at.elapsed() < REST_AT_RATE_LIMIT);
            if !memory.followed.is_cheaper(others.len(), &changed)
                || (is_resting && others.len() + changed.len() > 1)
            {
                return Ok(None);
            }
            (changed, others)
        };
        let asks = stream::iter(others).map(|(name, known)| self.if_changed(client, name, known));
        let found: Vec<_> = asks.buffer_unordered(READS_IN_FLIGHT).try_collect().await?;
        changed.extend(found.into_iter().flatten());
        Ok(self.memory().followed.is_cheaper(0, &changed).then_some(changed))
    }

    /// Gives the service's name, its index and its instances on nodes with our prefix.
    async fn read_service(
        &self,
        client: &ConsulClient<'_>,
        name: Name,
    ) -> Result<(Name, u64, Vec<InstanceChecks>), Error> {
        let ours = Filter::instances_on_node_prefix(&self.prefix);
        let (get, mut instances) =
            (health::service_checks(&name).of_leader().filtered(ours), Vec::new());
        let headers = client.get_rows(&get, |instance| instances.push(instance)).await?;
        Ok((name, headers.index.unwrap_or(0), instances))
    }

    async fn if_changed(
        &self,
        client: &ConsulClient<'_>,
        name: Name,
        known: Version,
    ) -> Result<Option<Name>, Error> {
        let index = client.get(&catalog::service_index(&name).of_leader()).await?.headers.index;
        let Some(index) = index.filter(|index| known.admits(*index)) else { return Ok(Some(name)) };
        self.memory().followed.note_read(&name, index);
        Ok(None)
    }
}
