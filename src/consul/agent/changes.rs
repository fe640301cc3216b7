//! Finds the instances whose checks differ from those in an agent's last list, and decodes only those.

use std::collections::{BTreeSet, HashSet};

use crate::{
    consul::client::{
        ConsulClient, Digest, Error, Undecoded,
        endpoints::{rows::CheckRow, values::Values},
    },
    model::{instance::ServiceId, registry::Extent},
};

/// What is kept of a list of checks. There are as many rows as checks in the cluster, so it has no text.
pub struct Listed {
    whole: Digest,
    /// The digest of each row, with that of its service's ID. They are sorted.
    rows: Vec<(Digest, Digest)>,
}

pub struct Changes {
    pub extent: Extent,
    pub rows: Vec<CheckRow>,
    /// Unset if the last one still stands.
    pub listed: Option<Listed>,
}

impl Changes {
    /// Gives the checks of the instances that have changed or are `asked` for. It gives all if `asked`
    /// is unset, if the node's own checks have changed, or if an instance that it cannot name has lost one.
    pub fn find(
        client: &ConsulClient<'_>,
        list: &Undecoded<Values<CheckRow>>,
        earlier: Option<&Listed>,
        asked: Option<&[ServiceId]>,
    ) -> Result<Self, Error> {
        let whole = list.digest();
        if earlier.is_some_and(|it| it.whole == whole) {
            match asked {
                None => return Ok(Self::of(Extent::All, client.decode(list)?.0)),
                Some([]) => return Ok(Self::of(Extent::Only(BTreeSet::new()), Vec::new())),
                Some(_) => {}
            }
        }
        let old = earlier.map_or(&[][..], |it| &it.rows);
        let (mut rows, mut same, mut digests) = (Vec::new(), Vec::new(), Vec::new());
        for text in client.split(list)? {
            let digest = text.digest();
            let service = if let Some(service) = service_of(old, digest) {
                same.push((service, text));
                service
            } else {
                let row = client.decode(&text)?;
                let service = Digest::of(&row.service_id);
                rows.push(row);
                service
            };
            digests.push((digest, service));
        }
        digests.sort_unstable();
        digests.shrink_to_fit();

        let changed = rows.iter().map(|row| ServiceId::from(&*row.service_id));
        let named: BTreeSet<_> = changed.chain(asked.into_iter().flatten().cloned()).collect();
        let wanted: HashSet<_> = named.iter().map(|id| Digest::of(id.as_str())).collect();
        let mut gone = old.iter().filter(|(row, _)| service_of(&digests, *row).is_none());
        let is_partial = asked.is_some()
            && earlier.is_some()
            && !wanted.contains(&Digest::of(""))
            && gone.all(|(_, service)| wanted.contains(service));
        for (_, text) in same.iter().filter(|(service, _)| !is_partial || wanted.contains(service))
        {
            rows.push(client.decode(text)?);
        }
        let extent = if is_partial { Extent::Only(named) } else { Extent::All };
        Ok(Self { extent, rows, listed: Some(Listed { whole, rows: digests }) })
    }

    fn of(extent: Extent, rows: Vec<CheckRow>) -> Self {
        Self { extent, rows, listed: None }
    }
}

fn service_of(rows: &[(Digest, Digest)], row: Digest) -> Option<Digest> {
    rows.binary_search_by_key(&row, |(row, _)| *row).ok().map(|at| rows[at].1)
}
