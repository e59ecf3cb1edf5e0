//! The CRDs in the chart are the ones that the types give.

use std::{env, fs, path::Path};

const HEADER: &str = "# Generated from the types in crates/api. To regenerate:\n#   PLIMSOLL_UPDATE_CRDS=1 cargo test -p plimsoll-api --test crds\n";

#[test]
fn the_charts_crds_match_the_types() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../charts/plimsoll/crds");
    let crds = plimsoll_api::custom_resource_definitions();
    for crd in &crds {
        let path =
            folder.join(format!("{}.yaml", crd["spec"]["names"]["plural"].as_str().unwrap()));
        let yaml = format!("{HEADER}{}", serde_saphyr::to_string(crd).unwrap());
        if env::var_os("PLIMSOLL_UPDATE_CRDS").is_some() {
            fs::write(&path, &yaml).unwrap();
        }
        let stored = fs::read_to_string(&path).unwrap();
        assert!(
            stored == yaml,
            "{} has drifted from the types; see its first lines",
            path.display()
        );
    }
    assert_eq!(fs::read_dir(folder).unwrap().count(), crds.len(), "a CRD has no type");
}
