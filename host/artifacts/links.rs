//! Signed, expiring download links: `/files/ID/EXPIRY/SIGNATURE/NAME`.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::Timestamp;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use ring::hmac;

use crate::engine::ArtifactId;
use crate::store::Artifact;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

pub struct Link {
    pub url: String,
    pub expires_at: Timestamp,
}

#[derive(Debug, PartialEq)]
pub enum LinkError {
    Forged,
    Expired(Timestamp),
}

pub struct Links(hmac::Key);

impl Links {
    pub fn new(key: &[u8]) -> Self {
        Self(hmac::Key::new(hmac::HMAC_SHA256, key))
    }

    /// `base` has no trailing slash. An unfinished job ends later than now, so its links
    /// expire ahead of its files.
    pub fn sign(&self, base: &str, artifact: &Artifact) -> Link {
        let end = artifact.expires_at.unwrap_or_else(|| Timestamp::now() + artifact.ttl);
        let seconds = end.as_second();
        let signed = format!("{}/{seconds}", artifact.id);
        let signature = URL_SAFE_NO_PAD.encode(hmac::sign(&self.0, signed.as_bytes()));
        let name = utf8_percent_encode(&artifact.output.name, ESCAPED);
        Link {
            url: format!("{base}/files/{signed}/{signature}/{name}"),
            expires_at: Timestamp::from_second(seconds).unwrap_or(end),
        }
    }

    /// Checks a link's first three segments, in constant time.
    pub fn verify(&self, id: &str, expiry: &str, signature: &str) -> Result<ArtifactId, LinkError> {
        let genuine = || {
            let signature = URL_SAFE_NO_PAD.decode(signature).ok()?;
            hmac::verify(&self.0, format!("{id}/{expiry}").as_bytes(), &signature).ok()?;
            Some((id.parse().ok()?, Timestamp::from_second(expiry.parse().ok()?).ok()?))
        };
        match genuine() {
            None => Err(LinkError::Forged),
            Some((_, end)) if end <= Timestamp::now() => Err(LinkError::Expired(end)),
            Some((id, _)) => Ok(id),
        }
    }
}
