//! A queue in which no namespace can keep another waiting.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    hash::Hash,
};

/// Namespaces take turns. Within one it is first in, first out, with each item once.
#[derive(Debug)]
pub struct FairQueue<T> {
    turns: VecDeque<String>,
    lines: HashMap<String, VecDeque<T>>,
    items: HashSet<T>,
}

impl<T> Default for FairQueue<T> {
    fn default() -> Self {
        Self { turns: VecDeque::new(), lines: HashMap::new(), items: HashSet::new() }
    }
}

impl<T: Clone + Eq + Hash> FairQueue<T> {
    pub fn push(&mut self, namespace: &str, item: &T) {
        if !self.items.insert(item.clone()) {
            return;
        }
        if let Some(line) = self.lines.get_mut(namespace) {
            line.push_back(item.clone());
        } else {
            self.lines.insert(namespace.into(), [item.clone()].into());
            self.turns.push_back(namespace.into());
        }
    }

    pub fn pop(&mut self) -> Option<T> {
        let namespace = self.turns.pop_front()?;
        let line = self.lines.get_mut(&namespace)?;
        let item = line.pop_front()?;
        if line.is_empty() {
            self.lines.remove(&namespace);
        } else {
            self.turns.push_back(namespace);
        }
        let item = self.items.take(&item);
        if self.items.is_empty() {
            // A cold start queues every instance, and the room for them would otherwise stay taken.
            self.items.shrink_to(4);
        }
        item
    }

    #[cfg(test)]
    pub fn contains(&self, item: &T) -> bool {
        self.items.contains(item)
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn namespaces_take_turns_and_an_item_is_queued_once() {
        let mut queue = FairQueue::default();
        for (namespace, item) in [("a", 1), ("a", 2), ("a", 1), ("a", 3), ("b", 4), ("b", 5)] {
            queue.push(namespace, &item);
        }
        assert_eq!(std::iter::from_fn(|| queue.pop()).collect::<Vec<_>>(), [1, 4, 2, 5, 3]);
    }
}
