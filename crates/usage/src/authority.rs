//! Files of CA certificates.

use std::path::Path;

use anyhow::{Context, ensure};
use rustls::pki_types::{CertificateDer, pem::PemObject};

/// Each certificate of a PEM file, as DER.
pub(crate) fn read(path: &Path) -> anyhow::Result<Vec<Vec<u8>>> {
    let certificates = CertificateDer::pem_file_iter(path)
        .and_then(|certificates| {
            certificates.map(|each| Ok(each?.to_vec())).collect::<Result<Vec<_>, _>>()
        })
        .with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(!certificates.is_empty(), "{} holds no certificate", path.display());
    Ok(certificates)
}
