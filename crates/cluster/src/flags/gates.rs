//! The value of `--feature-gates`.

use plimsoll_api::FeatureGates;

use super::value::boolean;

/// One `Name=bool` of the list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum GateSetting {
    PerVpaConfig(bool),
    InPlace(bool),
    NoEffect,
}

pub(super) fn parse(text: &str) -> Result<GateSetting, String> {
    if text.trim().is_empty() {
        return Ok(GateSetting::NoEffect);
    }
    let (name, value) =
        text.split_once('=').ok_or("must be a list such as PerVPAConfig=true,InPlace=false")?;
    let (name, on) = (name.trim(), boolean(value.trim())?);
    match name {
        "PerVPAConfig" => Ok(GateSetting::PerVpaConfig(on)),
        "InPlace" => Ok(GateSetting::InPlace(on)),
        "CPUStartupBoost" | "AllAlpha" if on => {
            Err(format!("{name} is not supported: Plimsoll does not have the CPU startup boost"))
        }
        "CPUStartupBoost" | "AllAlpha" | "AllBeta" | "InPlaceOrRecreate" => {
            Ok(GateSetting::NoEffect)
        }
        _ => Err(format!("{name} is not a feature gate; the gates are PerVPAConfig and InPlace")),
    }
}

pub(super) fn combine(settings: &[GateSetting]) -> FeatureGates {
    settings.iter().fold(FeatureGates::default(), |gates, setting| match *setting {
        GateSetting::PerVpaConfig(per_vpa_config) => FeatureGates { per_vpa_config, ..gates },
        GateSetting::InPlace(in_place) => FeatureGates { in_place, ..gates },
        GateSetting::NoEffect => gates,
    })
}
