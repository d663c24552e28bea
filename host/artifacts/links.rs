//! Signed links: `/files/ID/EXPIRY/SIGNATURE/NAME`, `/signals/ITEM/NAME/EXPIRY/SIGNATURE`,
//! `/signals/callbacks/ITEM/ATTEMPT/SIGNATURE` and `/status/JOB/SIGNATURE`.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::Timestamp;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use ring::hmac;

use crate::config::YEAR;
use crate::engine::{ArtifactId, ItemId, JobId};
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
        let signature = self.signature(&signed);
        let name = utf8_percent_encode(&artifact.output.name, ESCAPED);
        Link {
            url: format!("{base}/files/{signed}/{signature}/{name}"),
            expires_at: Timestamp::from_second(seconds).unwrap_or(end),
        }
    }

    /// For a name that `check_signal_name` allows, and at most a year.
    pub fn sign_signal(&self, base: &str, (item, name): (ItemId, &str), lasts: Duration) -> String {
        let seconds = Timestamp::now().as_second() + 1 + lasts.min(YEAR).as_secs() as i64;
        let signed = format!("signals/{item}/{name}/{seconds}");
        format!("{base}/{signed}/{}", self.signature(&signed))
    }

    /// It needs no expiry, since it ends with its attempt.
    pub fn sign_callback(&self, base: &str, item: ItemId, serial: u32) -> String {
        let signed = format!("callbacks/{item}/{serial}");
        format!("{base}/signals/{signed}/{}", self.signature(&signed))
    }

    /// It lasts as long as its job.
    pub fn sign_status(&self, base: &str, job: JobId) -> String {
        let signed = format!("status/{job}");
        format!("{base}/{signed}/{}", self.signature(&signed))
    }

    /// `path` is what follows `/status/`.
    pub fn verify_status(&self, path: &str) -> Result<JobId, LinkError> {
        let (job, signature) = path.split_once('/').ok_or(LinkError::Forged)?;
        let is_genuine = self.is_genuine(&format!("status/{job}"), signature);
        job.parse().ok().filter(|_| is_genuine).ok_or(LinkError::Forged)
    }

    /// `path` is what follows `/signals/callbacks/`.
    pub fn verify_callback(&self, path: &str) -> Result<(ItemId, u32), LinkError> {
        let genuine = || {
            let (named, signature) = path.rsplit_once('/')?;
            let (item, serial) = named.split_once('/')?;
            self.is_genuine(&format!("callbacks/{named}"), signature).then_some(())?;
            Some((item.parse().ok()?, serial.parse().ok()?))
        };
        genuine().ok_or(LinkError::Forged)
    }

    /// Checks a link's first three segments.
    pub fn verify(&self, id: &str, expiry: &str, signature: &str) -> Result<ArtifactId, LinkError> {
        self.check(id.parse().ok(), &format!("{id}/{expiry}"), expiry, signature)
    }

    /// `path` is what follows `/signals/`. No artifact's id begins as what is signed here does.
    pub fn verify_signal<'a>(&self, path: &'a str) -> Result<(ItemId, &'a str), LinkError> {
        let [item, name, expiry, signature] = Vec::from_iter(path.split('/'))[..] else {
            return Err(LinkError::Forged);
        };
        let named = item.parse().ok().map(|item| (item, name));
        self.check(named, &format!("signals/{item}/{name}/{expiry}"), expiry, signature)
    }

    fn signature(&self, signed: &str) -> String {
        URL_SAFE_NO_PAD.encode(hmac::sign(&self.0, signed.as_bytes()))
    }

    /// In constant time.
    fn is_genuine(&self, signed: &str, signature: &str) -> bool {
        let signature = URL_SAFE_NO_PAD.decode(signature);
        signature.is_ok_and(|it| hmac::verify(&self.0, signed.as_bytes(), &it).is_ok())
    }

    fn check<T>(
        &self,
        named: Option<T>,
        signed: &str,
        expiry: &str,
        signature: &str,
    ) -> Result<T, LinkError> {
        let genuine = || {
            self.is_genuine(signed, signature).then_some(())?;
            Some((named?, Timestamp::from_second(expiry.parse().ok()?).ok()?))
        };
        match genuine() {
            None => Err(LinkError::Forged),
            Some((_, end)) if end <= Timestamp::now() => Err(LinkError::Expired(end)),
            Some((named, _)) => Ok(named),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::engine::Output;

    fn artifact(numbers: (u128, u32, u32), name: String, seconds_left: i64) -> Artifact {
        let (media_type, size, sha256, parts) = Default::default();
        let item = ItemId { job: uuid::Uuid::from_u128(numbers.0), number: numbers.1 };
        Artifact {
            id: ArtifactId { item, number: numbers.2 },
            output: Output { name, media_type, size, sha256, parts },
            published: true,
            ttl: Duration::ZERO,
            expires_at: Some(Timestamp::now() + jiff::SignedDuration::from_secs(seconds_left)),
        }
    }

    fn follow(links: &Links, path: &str) -> Result<ArtifactId, LinkError> {
        let [id, expiry, signature, _] = Vec::from_iter(path.split('/'))[..] else {
            return Err(LinkError::Forged);
        };
        links.verify(id, expiry, signature)
    }

    proptest! {
        #![proptest_config(crate::seeded(300))]

        #[test]
        fn a_link_works_only_unchanged_in_time_and_under_its_key(
            numbers in any::<(u128, u32, u32)>(),
            name in "\\PC{1,12}",
            seconds_left in prop_oneof![-99_999_999..0i64, 3600..99_999_999i64],
            (place, other) in (any::<prop::sample::Index>(), "[0-9a-zA-Z_+=/-]{0,2}"),
        ) {
            let (links, artifact) = (Links::new(b"key"), artifact(numbers, name.clone(), seconds_left));
            let link = links.sign("", &artifact);
            let path = link.url.strip_prefix("/files/").unwrap();
            let expected = if seconds_left > 0 { Ok(artifact.id) } else { Err(LinkError::Expired(link.expires_at)) };
            prop_assert_eq!(follow(&links, path), expected);
            prop_assert_eq!(follow(&Links::new(b"other"), path), Err(LinkError::Forged));
            let (signed, shown) = path.rsplit_once('/').unwrap();
            prop_assert_eq!(percent_encoding::percent_decode_str(shown).decode_utf8_lossy(), name);

            let (mut changed, place) = (path.to_owned(), place.index(signed.len()));
            changed.replace_range(place..=place, &other);
            prop_assert!(changed == path || follow(&links, &changed) == Err(LinkError::Forged));
        }
    }
}
