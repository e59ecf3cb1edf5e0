//! The value of `--feature-gates`.

use plimsoll_api::FeatureGates;

use super::value::boolean;

const ALL_ALPHA: &str = "AllAlpha";
const GATES: [&str; 3] = ["CPUStartupBoost", "InPlace", "PerVPAConfig"];
const WITHOUT_EFFECT: [&str; 2] = ["AllBeta", "InPlaceOrRecreate"];

/// One `Name=bool` of the list, unless it is blank.
pub(super) type GateSetting = Option<(String, bool)>;

pub(super) fn parse(text: &str) -> Result<GateSetting, String> {
    if text.trim().is_empty() {
        return Ok(None);
    }
    let (name, value) =
        text.split_once('=').ok_or("must be a list such as PerVPAConfig=true,InPlace=false")?;
    let (name, on) = (name.trim(), boolean(value.trim())?);
    if name == ALL_ALPHA || GATES.contains(&name) || WITHOUT_EFFECT.contains(&name) {
        Ok(Some((name.to_owned(), on)))
    } else {
        Err(format!("{name} is not a feature gate; the gates are {}", GATES.join(", ")))
    }
}

/// `AllAlpha` sets the gates that are not named.
pub(super) fn combine(settings: &[GateSetting]) -> FeatureGates {
    let last = |gate| settings.iter().flatten().rfind(|(name, _)| name == gate).map(|&(_, on)| on);
    let [cpu_startup_boost, in_place, per_vpa_config] =
        GATES.map(|gate| last(gate).or(last(ALL_ALPHA)).unwrap_or(false));
    FeatureGates { per_vpa_config, in_place, cpu_startup_boost }
}
