//! Signed links: ranges, conditions, names and forgeries.

use super::*;

/// What the scripted plugin writes for `bytes`.
pub fn pattern(range: std::ops::Range<usize>) -> Vec<u8> {
    let period = Vec::from_iter(0..251);
    period.repeat(range.len() / 251 + 2)[range.start % 251..][..range.len()].to_vec()
}

async fn fetch(host: &Host, url: &str, headers: &[(&str, &str)]) -> Reply {
    let get = host.client.get(url);
    Reply::to(headers.iter().fold(get, |get, (name, value)| get.header(*name, *value))).await
}

#[tokio::test]
async fn head_ranges_and_conditions_follow_http() {
    const PART: usize = 8 << 20;
    const SIZE: usize = PART + 1000;
    let site = Site::new(ONE_STAGE);
    let host = site.start().await;
    let steps =
        json!([{"do": "write", "name": "big", "bytes": SIZE}, {"do": "write", "name": "empty"}]);
    let job = host.run("work", work(steps)).await;
    let url = text(&job["artifacts"][0]["url"]);
    let etag = format!("\"{}\"", text(&job["artifacts"][0]["sha256"]));

    let (mut whole, mut head) =
        (fetch(&host, url, &[]).await, Reply::to(host.client.head(url)).await);
    assert!(whole.bytes == pattern(0..SIZE) && head.bytes.is_empty());
    assert_eq!(whole.headers["etag"], etag);
    assert_eq!(whole.headers["accept-ranges"], "bytes");
    for reply in [&mut whole, &mut head] {
        reply.headers.remove("date");
    }
    assert_eq!(head.headers, whole.headers);

    for (asked, given) in [
        ("0-0".into(), 0..1),
        (format!("{}-{}", PART - 5, PART + 5), PART - 5..PART + 6),
        (format!("{PART}-"), PART..SIZE),
        (format!("{}-99999999999", SIZE - 1), SIZE - 1..SIZE),
        ("-10".into(), SIZE - 10..SIZE),
        ("-99999999999".into(), 0..SIZE),
    ] {
        let part =
            fetch(&host, url, &[("range", &format!("bytes={asked}")), ("if-range", &etag)]).await;
        let described = format!("bytes {}-{}/{SIZE}", given.start, given.end - 1);
        assert_eq!(
            (part.status, part.headers["content-range"].to_str().unwrap()),
            (206, &*described)
        );
        assert!(part.bytes == pattern(given), "{asked}");
    }
    let beyond = fetch(&host, url, &[("range", &format!("bytes={SIZE}-"))]).await;
    assert_problem(&beyond, 416, "outside the file");
    assert_eq!(beyond.headers["content-range"], format!("bytes */{SIZE}"));

    for (headers, status, size) in [
        (&[("range", "bytes=0-1,5-6")][..], 200, SIZE),
        (&[("range", "pages=1")], 200, SIZE),
        (&[("range", "bytes=0-1"), ("if-range", "\"other\"")], 200, SIZE),
        (&[("if-none-match", &format!("\"other\", W/{etag}"))], 304, 0),
        (&[("if-none-match", "\"other\""), ("if-match", &etag), ("range", "bytes=0-1")], 206, 2),
    ] {
        let reply = fetch(&host, url, headers).await;
        assert_eq!((reply.status, reply.bytes.len()), (status, size), "{headers:?}");
    }
    assert_problem(&fetch(&host, url, &[("if-match", "\"other\"")]).await, 412, "If-Match");
    assert_eq!(host.download(&job["artifacts"][1]).await, b"");
}

#[tokio::test]
async fn a_download_is_streamed_not_held_in_memory() {
    const SIZE: u64 = 64 << 20;
    let site = Site::new(ONE_STAGE);
    let host = site.start().await;
    let job = host.run("work", work(json!([{"do": "write", "name": "big", "bytes": SIZE}]))).await;
    let (before, mut unread) = (host.resident(), Vec::new());
    for _ in 0..8 {
        let mut response = host.client.get(text(&job["artifacts"][0]["url"])).send().await.unwrap();
        response.chunk().await.unwrap();
        unread.push(response);
    }
    assert!(host.resident() < before + SIZE, "from {before} to {} bytes", host.resident());
}

#[tokio::test]
async fn a_file_keeps_its_name_and_is_never_a_page() {
    let site = Site::new(ONE_STAGE);
    let host = site.start().await;
    let write = json!({"do": "write", "name": "Zoé \"日本\"; 5%?#.html", "media_type": "text/html", "text": "<p>"});
    let job = host.run("work", work(json!([write]))).await;
    let file = fetch(&host, text(&job["artifacts"][0]["url"]), &[("accept", "text/html")]).await;
    assert_eq!(file.bytes, b"<p>");
    for (name, value) in [
        ("content-type", "text/html"),
        ("content-security-policy", "default-src 'none'; sandbox"),
        ("x-content-type-options", "nosniff"),
        (
            "content-disposition",
            "attachment; filename=\"Zo_ _____ 5___.html\"; \
             filename*=UTF-8''Zo%C3%A9%20%22%E6%97%A5%E6%9C%AC%22%3B%205%25%3F%23.html",
        ),
    ] {
        assert_eq!(file.headers[name], value);
    }
}

#[tokio::test]
async fn a_link_with_any_part_changed_or_from_another_deployment_is_refused() {
    let (site, elsewhere) = (Site::new(ONE_STAGE), Site::new(ONE_STAGE));
    let (host, stranger) = tokio::join!(site.start(), elsewhere.start());
    let steps = json!([{"do": "write", "name": "mine"}, {"do": "write", "name": "theirs"}]);
    let job = host.run("work", work(steps)).await;
    let [mine, theirs] =
        [0, 1].map(|n| Vec::from_iter(text(&job["artifacts"][n]["url"]).split('/')));
    let later = (mine[5].parse::<u64>().unwrap() + 1).to_string();

    for (place, other) in
        [(4, theirs[4]), (5, &later), (6, theirs[6]), (6, &mine[6][1..]), (7, "mine.exe")]
    {
        let mut forged = mine.clone();
        forged[place] = other;
        assert_problem(&fetch(&host, &forged.join("/"), &[]).await, 403, "not valid");
    }
    let moved = mine.join("/").replace(&host.url, &stranger.url);
    assert_problem(&fetch(&host, &moved, &[]).await, 403, "not valid");

    // As a mail program that wraps lines leaves it.
    for kept in 5..8 {
        let page = fetch(&host, &mine[..kept].join("/"), &[("accept", "text/html")]).await;
        assert_eq!(page.headers["content-type"], "text/html; charset=utf-8");
        assert_contains(page.text(), "Was all of it copied?");
    }
}

#[tokio::test]
async fn a_file_lost_from_storage_is_an_error_that_names_no_path() {
    let site = Site::new(ONE_STAGE);
    let host = site.start().await;
    let job = host.run("work", work(json!([{"do": "write", "name": "a", "bytes": 10}]))).await;
    std::fs::remove_dir_all(site.path("data/artifacts")).unwrap();
    let reply = fetch(&host, text(&job["artifacts"][0]["url"]), &[]).await;
    assert_problem(&reply, 503, "cannot be read");
    assert!(!reply.text().contains("data/"));
    host.logged("/0/1-0 is missing").await;
}
