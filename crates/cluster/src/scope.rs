//! The namespaces that a component serves.

use std::collections::BTreeSet;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scope {
    Only(String),
    AllBut(BTreeSet<String>),
}

impl Scope {
    pub fn contains(&self, namespace: &str) -> bool {
        match self {
            Self::Only(only) => only == namespace,
            Self::AllBut(ignored) => !ignored.contains(namespace),
        }
    }

    /// The namespace to list in, if not all of them.
    pub fn namespace(&self) -> Option<&str> {
        match self {
            Self::Only(only) => Some(only),
            Self::AllBut(_) => None,
        }
    }
}
