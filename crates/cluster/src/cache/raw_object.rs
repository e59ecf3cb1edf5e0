//! Any object, parsed only as far as a watch needs.

use serde::{Deserialize, Deserializer, de::Error};
use serde_json::value::RawValue;

pub(super) struct RawObject<'a> {
    pub(super) metadata: Identity,
    pub(super) json: &'a RawValue,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Identity {
    pub(super) name: String,
    pub(super) namespace: String,
    pub(super) resource_version: String,
}

impl<'de: 'a, 'a> Deserialize<'de> for RawObject<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Head {
            metadata: Identity,
        }

        let json = <&RawValue>::deserialize(deserializer)?;
        let Head { metadata } = serde_json::from_str(json.get()).map_err(D::Error::custom)?;
        Ok(Self { metadata, json })
    }
}
