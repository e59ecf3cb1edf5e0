//! What the recommender publishes and the other components act on.

use crate::Amounts;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Recommendation {
    pub containers: Vec<ContainerRecommendation>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ContainerRecommendation {
    pub name: String,
    pub target: Amounts,
    /// A request below this is too small to leave alone.
    pub lower_bound: Amounts,
    /// A request above this is too wasteful to leave alone.
    pub upper_bound: Amounts,
    /// The target before the policy's minimum and maximum.
    pub uncapped_target: Amounts,
}

impl Recommendation {
    pub const NONE: &Self = &Self { containers: Vec::new() };

    pub fn container(&self, name: &str) -> Option<&ContainerRecommendation> {
        self.containers.iter().find(|container| container.name == name)
    }
}
