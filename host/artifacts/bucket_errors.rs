//! What a bucket's errors mean. The library passes S3's statuses and codes on only in its messages.

use object_store::Error;

/// What may be shown of an error. Of S3's answer that is only its code and message: the rest can
/// quote the request, with its session token.
pub fn shown(error: Error) -> anyhow::Error {
    let error = anyhow::Error::from(error);
    let (text, cause) = (error.to_string(), error.root_cause().to_string());
    // The library's messages repeat their causes, except for the network's.
    let text = if text.contains(&cause) { text } else { format!("{text}: {cause}") };
    let field = |name| {
        let (open, close) = (format!("<{name}>"), format!("</{name}>"));
        Some(format!("{open}{}{close}", text.split_once(&open)?.1.split_once(&close)?.0))
    };
    let before_answer = text.split('<').next().unwrap_or_default();
    anyhow::anyhow!(
        "{before_answer}{}",
        String::from_iter(["Code", "Message"].into_iter().filter_map(field))
    )
}

pub fn has_code(error: &impl ToString, code: &str) -> bool {
    error.to_string().contains(&format!("<Code>{code}</Code>"))
}

pub fn is_missing(error: &Error) -> bool {
    matches!(error, Error::NotFound { .. }) && !has_code(error, "NoSuchBucket")
}

/// What to look at, if waiting cannot mend the error.
pub fn refusal(error: &anyhow::Error) -> Option<&'static str> {
    let text = format!("{error:#}");
    let has_any = |codes: &[&str]| codes.iter().any(|code| has_code(&text, code));
    let status = text.split_once("status code: ").and_then(|(_, rest)| rest.get(..3)?.parse().ok());
    Some(match status {
        _ if has_any(&["RequestTimeout", "OperationAborted"]) => return None,
        _ if has_any(&["ExpiredToken", "InvalidToken", "TokenRefreshRequired"]) => {
            "check AWS_SESSION_TOKEN"
        }
        _ if has_any(&["AuthorizationHeaderMalformed"]) => "check AWS_REGION",
        _ if has_any(&["NoSuchBucket", "InvalidBucketName"]) => "check the bucket's name",
        _ if text.contains("redirect without LOCATION") => "check AWS_REGION",
        _ if text.contains("invalid peer certificate") => "check AWS_ENDPOINT_URL and ca_file",
        _ if text.contains("received corrupt message") => "check that AWS_ENDPOINT_URL speaks TLS",
        Some(408u16 | 429) => return None,
        Some(401 | 403) => "check the keys, and that they may get, put, delete and list",
        Some(300..=499 | 501) => "check AWS_ENDPOINT_URL and AWS_REGION",
        _ => return None,
    })
}
