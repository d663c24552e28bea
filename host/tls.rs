//! Whom the host trusts when it is a TLS client.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};

#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but builds with a C compiler alone"
)]
pub fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// The system's roots and those in `ca_file`. It blocks.
pub fn all_roots(ca_file: Option<&Path>) -> Result<Vec<CertificateDer<'static>>> {
    // A system with no roots can still reach plain HTTP and a private CA.
    let mut roots = rustls_native_certs::load_native_certs().certs;
    roots.extend(ca_file.map(read_roots).transpose()?.into_iter().flatten());
    Ok(roots)
}

/// Trusts `all_roots`. It blocks.
pub fn client_config(ca_file: Option<&Path>) -> Result<ClientConfig> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(all_roots(ca_file)?);
    Ok(ClientConfig::builder_with_provider(Arc::new(provider()))
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth())
}

/// The certificates of a PEM file: at least one, and each fit to be a root.
pub fn read_roots(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let read = || {
        let text = std::fs::read(path)?;
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
        let roots = CertificateDer::pem_slice_iter(text).collect::<Result<Vec<_>, _>>()?;
        ensure!(!roots.is_empty(), "it holds no PEM certificate");
        roots.iter().try_for_each(|root| RootCertStore::empty().add(root.clone()))?;
        Ok(roots)
    };
    read().with_context(|| format!("cannot read the CA file {}", path.display()))
}
