//! JSON in an annotation, with the version of its format.

use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// Every such format is at its first version.
const VERSION: u32 = 1;

#[derive(Deserialize, Serialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    body: T,
}

pub(crate) fn write<T: Serialize>(body: T) -> Option<String> {
    serde_json::to_string(&Versioned { version: VERSION, body }).ok()
}

/// `None` if it is unreadable, or of another version.
pub(crate) fn read<T: DeserializeOwned>(json: &str) -> Option<T> {
    let Versioned { version, body } = serde_json::from_str(json).ok()?;
    (version == VERSION).then_some(body)
}
