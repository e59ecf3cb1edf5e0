//! The reduced objects of one kind, by namespace, name and workload.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use parking_lot::RwLock;
use plimsoll_core::WorkloadRef;

type WorkloadOf<T> = fn(&T) -> Option<&WorkloadRef>;
/// The objects of one workload, in order of name. Most are too few to fill a node of a B-tree.
type Members<T> = Vec<(Arc<str>, Arc<T>)>;

pub struct Store<T> {
    workload_of: WorkloadOf<T>,
    contents: RwLock<Contents<T>>,
}

struct Contents<T> {
    namespaces: HashMap<String, Namespace<T>>,
    /// Counts lists. An object from an earlier list than the last is gone, so a relist needs no second copy.
    listing: u32,
    /// Counts changes.
    revision: u64,
}

struct Namespace<T> {
    objects: BTreeMap<Arc<str>, (Arc<T>, u32)>,
    by_workload: HashMap<WorkloadRef, Members<T>>,
}

impl<T> Default for Store<T> {
    fn default() -> Self {
        Self::indexed_by(|_| None)
    }
}

impl<T> Store<T> {
    pub fn indexed_by(workload_of: WorkloadOf<T>) -> Self {
        Self {
            workload_of,
            contents: RwLock::new(Contents { namespaces: HashMap::new(), listing: 0, revision: 0 }),
        }
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<Arc<T>> {
        let contents = self.contents.read();
        contents.namespaces.get(namespace)?.objects.get(name).map(|(object, _)| Arc::clone(object))
    }

    pub fn all(&self) -> Vec<Arc<T>> {
        self.contents.read().namespaces.values().flat_map(Namespace::all).collect()
    }

    /// In order of name.
    pub fn in_namespace(&self, namespace: &str) -> Vec<Arc<T>> {
        let contents = self.contents.read();
        contents.namespaces.get(namespace).into_iter().flat_map(Namespace::all).collect()
    }

    /// Visits each object with its namespace and name.
    pub(super) fn for_each(&self, mut visit: impl FnMut(&str, &str, &T)) {
        for (namespace, contents) in &self.contents.read().namespaces {
            contents.objects.iter().for_each(|(name, (object, _))| visit(namespace, name, object));
        }
    }

    /// Visits one object of each workload.
    pub(super) fn for_each_workload(&self, mut visit: impl FnMut(&T)) {
        let contents = self.contents.read();
        let groups = contents.namespaces.values().flat_map(|each| each.by_workload.values());
        groups.filter_map(|members| members.first()).for_each(|(_, object)| visit(object));
    }

    pub(super) fn has_any_in(&self, namespace: &str) -> bool {
        self.contents.read().namespaces.contains_key(namespace)
    }

    pub(super) fn of_workload(&self, namespace: &str, workload: &WorkloadRef) -> Vec<Arc<T>> {
        let contents = self.contents.read();
        contents.members(namespace, workload).map(objects_of).unwrap_or_default()
    }

    pub fn count_of_workload(&self, namespace: &str, workload: &WorkloadRef) -> usize {
        self.contents.read().members(namespace, workload).map_or(0, Vec::len)
    }

    pub fn first_of_workload(&self, namespace: &str, workload: &WorkloadRef) -> Option<Arc<T>> {
        Some(Arc::clone(&self.contents.read().members(namespace, workload)?.first()?.1))
    }

    pub fn find(&self, namespace: &str, wanted: impl Fn(&T) -> bool) -> Option<Arc<T>> {
        let contents = self.contents.read();
        let mut objects = contents.namespaces.get(namespace)?.objects.values();
        objects.find(|(object, _)| wanted(object)).map(|(object, _)| Arc::clone(object))
    }

    pub(super) fn find_name(&self, namespace: &str, wanted: impl Fn(&T) -> bool) -> Option<String> {
        let contents = self.contents.read();
        let mut objects = contents.namespaces.get(namespace)?.objects.iter();
        objects.find(|(_, (object, _))| wanted(object)).map(|(name, _)| name.to_string())
    }

    /// Differs whenever the contents may.
    pub(super) fn revision(&self) -> u64 {
        self.contents.read().revision
    }

    /// The objects of each workload, in the namespaces that are `wanted`.
    pub(super) fn grouped(&self, wanted: impl Fn(&str) -> bool) -> Vec<Vec<Arc<T>>> {
        let contents = self.contents.read();
        let namespaces = contents.namespaces.iter().filter(|(namespace, _)| wanted(namespace));
        let groups = namespaces.flat_map(|(_, objects)| objects.by_workload.values());
        groups.map(objects_of).collect()
    }

    /// Stores an object, or with `None` removes it.
    pub(super) fn set(&self, namespace: &str, name: &str, object: Option<T>) {
        let mut contents = self.contents.write();
        contents.revision += 1;
        let listing = contents.listing;
        let empty = || Namespace { objects: BTreeMap::new(), by_workload: HashMap::new() };
        let objects = contents.namespaces.entry(namespace.to_owned()).or_insert_with(empty);
        objects.remove(name, self.workload_of);
        if let Some(object) = object {
            let (name, object) = (Arc::<str>::from(name), Arc::new(object));
            if let Some(workload) = (self.workload_of)(&object) {
                let members = objects.by_workload.entry(workload.clone()).or_default();
                let index = members.partition_point(|(other, _)| *other < name);
                members.reserve_exact(1);
                members.insert(index, (Arc::clone(&name), Arc::clone(&object)));
            }
            objects.objects.insert(name, (object, listing));
        } else if objects.objects.is_empty() {
            contents.namespaces.remove(namespace);
        }
    }

    pub(super) fn begin_list(&self) {
        let mut contents = self.contents.write();
        contents.listing = contents.listing.wrapping_add(1);
    }

    /// Removes what was not in the list: objects deleted while nobody watched.
    pub(super) fn end_list(&self) {
        let mut contents = self.contents.write();
        contents.revision += 1;
        let latest = contents.listing;
        contents.namespaces.retain(|_, namespace| {
            let unlisted = namespace.objects.iter().filter(|(_, (_, listing))| *listing != latest);
            for name in unlisted.map(|(name, _)| Arc::clone(name)).collect::<Vec<_>>() {
                namespace.remove(&name, self.workload_of);
            }
            !namespace.objects.is_empty()
        });
    }
}

impl<T> Contents<T> {
    fn members(&self, namespace: &str, workload: &WorkloadRef) -> Option<&Members<T>> {
        self.namespaces.get(namespace)?.by_workload.get(workload)
    }
}

impl<T> Namespace<T> {
    fn all(&self) -> impl Iterator<Item = Arc<T>> {
        self.objects.values().map(|(object, _)| Arc::clone(object))
    }

    fn remove(&mut self, name: &str, workload_of: WorkloadOf<T>) {
        if let Some((object, _)) = self.objects.remove(name)
            && let Some(workload) = workload_of(&object)
            && let Some(members) = self.by_workload.get_mut(workload)
            && let Ok(index) = members.binary_search_by(|(other, _)| (**other).cmp(name))
        {
            members.remove(index);
            if members.is_empty() {
                self.by_workload.remove(workload);
            }
        }
    }
}

fn objects_of<T>(members: &Members<T>) -> Vec<Arc<T>> {
    members.iter().map(|(_, object)| Arc::clone(object)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn owner(name: &str) -> WorkloadRef {
        WorkloadRef { name: name.into(), ..WorkloadRef::default() }
    }

    fn store() -> Store<WorkloadRef> {
        Store::indexed_by(|owner| Some(owner))
    }

    #[test]
    fn an_object_moves_when_its_workload_changes() {
        let store = store();
        store.set("team", "pod", Some(owner("old")));
        store.set("team", "pod", Some(owner("new")));
        assert!(store.of_workload("team", &owner("old")).is_empty());
        assert_eq!(store.grouped(|_| true), [[Arc::new(owner("new"))]]);
        store.set("team", "pod", None);
        assert!(!store.has_any_in("team"));
    }

    #[test]
    fn a_workloads_objects_are_in_order_of_name_each_once() {
        let store = Store::indexed_by(|(owner, _): &(WorkloadRef, &str)| Some(owner));
        for name in ["c", "a", "d", "b", "a"] {
            store.set("team", name, Some((owner("web"), name)));
        }
        store.set("team", "c", None);
        let members = store.of_workload("team", &owner("web"));
        assert_eq!(Vec::from_iter(members.iter().map(|member| member.1)), ["a", "b", "d"]);
    }

    #[test]
    fn a_relist_removes_what_vanished_even_if_it_had_to_start_again() {
        let store = store();
        for name in ["stays", "goes-early", "goes-late"] {
            store.set("team", name, Some(owner(name)));
        }
        store.begin_list();
        store.set("team", "goes-late", Some(owner("goes-late")));
        store.begin_list();
        store.set("team", "stays", Some(owner("stays")));
        assert_eq!(store.all().len(), 3, "nothing goes before the list is complete");
        store.end_list();
        assert_eq!(store.grouped(|_| true), [[Arc::new(owner("stays"))]]);
    }
}
