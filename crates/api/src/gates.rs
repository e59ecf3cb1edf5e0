//! The optional parts of the API.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FeatureGates {
    /// `PerVPAConfig`: OOM and memory-window settings on each autoscaler.
    pub per_vpa_config: bool,
    /// `InPlace`: the update mode of that name.
    pub in_place: bool,
}
