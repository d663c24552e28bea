use drainline_notifier::Audience::{Requester, Shared};
use drainline_notifier::{
    Audience, Download, Facts, Medium, SignalLinks, Templates, without_signal_links,
};
use drainline_sdk::{Failure, Notice};
use serde_json::{Value, json};

const URL: &str = "https://example.org/files/a_b?e=1&s=2";

fn facts(event: &str, data: Value) -> Facts<'static> {
    Facts {
        notice: Notice::new(event, data),
        input: json!({"event": "asked"}),
        signals: SignalLinks::new(|name| Ok(format!("https://example.org/signals/{name}?a_b&c"))),
        job_id: "J1".into(),
        request: json!({"user": "alice"}),
        artifacts: vec![Download {
            name: "alice.zip".into(),
            media_type: "application/zip".into(),
            size: 48_213,
            sha256: "00".into(),
            url: Some(URL.into()),
            expires_at: "2030-01-02T03:04:05.678Z".into(),
        }],
    }
}

fn dump() -> Facts<'static> {
    facts("dump.ready", json!({"articles": 19, "attachments": 1, "skipped": 2}))
}

fn templates(config: Value) -> Templates {
    serde_json::from_value(config).unwrap()
}

#[test]
fn the_requester_is_told_the_size_the_expiry_and_the_link() {
    let message = Templates::default().render(&dump(), Requester, Medium::Plain).unwrap();
    assert_eq!(message.subject, "Your wiki export is ready");
    assert_eq!(
        message.text,
        format!(
            "The export that you asked for is ready.\n\n\
             It holds 19 pages and 1 attachment.\n\
             2 files were left out; manifest.json in the archive says why.\n\n\
             alice.zip (48.2 kB), available until 2030-01-02 03:04 UTC:\n{URL}\n\n\
             Anyone who has the link can download the export, so keep it to yourself."
        )
    );
}

#[test]
fn a_channel_is_told_whose_export_it_is() {
    let mut facts = facts("dump.ready", json!({"articles": 1, "attachments": 0, "skipped": 0}));
    facts.artifacts[0].url = None;
    let message = Templates::default().render(&facts, Shared, Medium::Slack).unwrap();
    assert_eq!(message.subject, "The wiki export for alice is ready");
    assert_eq!(
        message.text,
        "It holds 1 page.\n\nalice.zip (48.2 kB), available until 2030-01-02 03:04 UTC.\n\nJob: J1"
    );
}

#[test]
fn a_failure_gives_the_reference_and_not_the_error() {
    let facts =
        facts("item.failed", json!({"stage": "dump", "reason": "timeout", "error": "private"}));
    for audience in [Requester, Shared] {
        let text = Templates::default().render(&facts, audience, Medium::Plain).unwrap().text;
        assert!(text.contains("J1") && !text.contains("private"), "{text}");
        assert_eq!(text.contains("\"dump\" ran out of time"), audience == Shared);
    }
}

#[test]
fn an_unknown_notice_shows_its_data_and_files() {
    let facts = facts("video.done", json!({"frames": 3, "title": "a"}));
    let message = Templates::default().render(&facts, Requester, Medium::Plain).unwrap();
    assert_eq!(message.subject, "News of your request: video.done");
    assert!(message.text.ends_with(&format!("{URL}\n\nframes: 3\ntitle: a\n\nReference: J1")));
}

#[test]
fn the_bundled_wording_takes_data_of_any_shape() {
    let shapes =
        [json!(null), json!(7), json!("a"), json!([1]), json!({}), json!({"a": {"b": null}})];
    for event in
        ["dump.ready", "item.failed", "items.joined", "job.ended", "signal.", "wait.timeout", ""]
    {
        for shape in &shapes {
            let fields =
                ["articles", "skipped", "stage", "reason", "files", "count", "failed", "state"];
            let fields = Value::from_iter(fields.map(|field| (field, shape.clone())));
            for (data, request) in [(shape.clone(), json!({})), (fields, json!({"user": shape}))] {
                let facts = Facts { request, ..facts(event, data) };
                for audience in [Requester, Shared] {
                    let message =
                        Templates::default().render(&facts, audience, Medium::Discord).unwrap();
                    assert!(!message.subject.is_empty() && !message.text.is_empty());
                }
            }
        }
    }
}

#[test]
fn values_are_escaped_once_and_the_operators_markup_is_kept() {
    let facts = Facts { request: json!({"user": "<!a_b>"}), ..dump() };
    let text = "{% set who %}{{ request.user }}{% endset %}<*{{ who }} {{ [request.user]|join }} {{ artifacts[0].url }}";
    let templates = templates(json!({"default": {"text": text}}));
    let render = |medium| templates.render(&facts, Shared, medium).unwrap().text;
    let slack_url = URL.replace('&', "&amp;");
    assert_eq!(render(Medium::Slack), format!("<*&lt;!a_b&gt; &lt;!a_b&gt; {slack_url}"));
    assert_eq!(render(Medium::Discord), format!(r"<*\<!a\_b\> \<!a\_b\> {URL}"));
}

#[test]
fn an_events_own_template_beats_the_default() {
    let templates = templates(json!({
        "default": {"subject": "other", "html": "other"},
        "dump.ready": {"subject": "{{ artifacts[0].expires_at|date('%Y年%m月%d日') }}まで"},
    }));
    let message = templates.render(&dump(), Requester, Medium::Plain).unwrap();
    assert_eq!(message.subject, "2030年01月02日まで");
    assert!(message.text.contains(URL));
    assert_eq!(templates.render_html(&dump(), Requester), Ok(None));
    let other = facts("other", json!(null));
    assert_eq!(templates.render_html(&other, Requester), Ok(Some("other".into())));
}

#[test]
fn a_subject_is_one_short_line() {
    let templates = templates(json!({"default": {"subject": "{{ data }}"}}));
    let subject = |data: &str| {
        templates.render(&facts("e", json!(data)), Requester, Medium::Plain).unwrap().subject
    };
    assert_eq!(subject("a\r\nBcc: b@example.org"), "a Bcc: b@example.org");
    assert_eq!(subject(&"東".repeat(999)).chars().count(), 200);
}

#[test]
fn a_bom_and_any_line_ending_give_the_same_text() {
    for end in ["\n", "\r\n", "\r"] {
        let text = "\u{feff}a\n{% if true %}\nb\n{% endif %}\n".replace('\n', end);
        let templates = templates(json!({"default": {"text": text}}));
        assert_eq!(templates.render(&dump(), Requester, Medium::Plain).unwrap().text, "a\nb");
    }
}

#[test]
fn a_mistake_names_the_template_and_the_line() {
    for text in ["a\n{{ data.articels }}", "a\n{% if %}", "a\n{{ 1|nope }}"] {
        let templates = templates(json!({"dump.ready": {"text": text}}));
        let failure = templates.render(&dump(), Requester, Medium::Plain).unwrap_err();
        assert!(
            matches!(&failure, Failure::Permanent(why) if why.contains("dump.ready text:2")),
            "{failure}"
        );
    }
}

fn worded(event: &str, data: Value, audience: Audience) -> String {
    let message =
        Templates::default().render(&facts(event, data), audience, Medium::Plain).unwrap();
    format!("{}\n{}", message.subject, message.text)
}

#[test]
fn a_bundle_is_no_wiki_export() {
    let data = json!({"files": 3, "articles": 0, "attachments": 3, "skipped": 1});
    assert_eq!(
        worded("dump.ready", data, Requester),
        format!(
            "Your download is ready\nThe download that you asked for is ready.\n\n\
             It holds 3 files.\n1 part failed and is missing.\n\n\
             alice.zip (48.2 kB), available until 2030-01-02 03:04 UTC:\n{URL}\n\n\
             Anyone who has the link can download it, so keep it to yourself."
        )
    );
}

#[test]
fn the_end_of_a_job_or_of_its_parts_is_told_in_words() {
    let ended = |state| json!({"job": "J1", "pipeline": "site", "state": state});
    assert_eq!(
        worded("job.ended", ended("cancelled"), Requester),
        "Your request was cancelled\nReference: J1"
    );
    assert_eq!(
        worded("job.ended", ended("failed"), Shared),
        "A job for alice has failed\nPipeline: site\nFor the cause, run: drainline jobs show J1"
    );
    let joined = worded("items.joined", json!({"count": 7, "failed": 1}), Requester);
    assert!(joined.contains("\n7 results came in, and 1 part failed.\n\nalice.zip"), "{joined}");
}

#[test]
fn only_an_approval_hands_over_the_files() {
    let approved = worded("signal.approved", json!({}), Requester);
    assert!(approved.starts_with("Your request was approved\n") && approved.contains(URL));
    assert_eq!(
        worded("signal.rejected", json!({"why": "late"}), Requester),
        "Your request was rejected\nwhy: late\n\nReference: J1"
    );
    assert_eq!(
        worded("signal.no", json!({}), Shared),
        "A job for alice got the answer \"no\"\nJob: J1"
    );
    assert!(!worded("wait.timeout", json!({}), Requester).contains(URL));
}

#[test]
fn a_template_makes_links_that_send_signals() {
    let text = "{{ input.event }} {% for it in ['a', 'b', 'a'] %}{{ signal_url(it) }} {% endfor %}";
    let facts = dump();
    let message =
        templates(json!({"default": {"text": text}})).render(&facts, Shared, Medium::Slack);
    let link = |name| format!("https://example.org/signals/{name}?a_b&amp;c");
    assert_eq!(message.unwrap().text, format!("asked {} {} {}", link("a"), link("b"), link("a")));
    assert_eq!(facts.signals.made().len(), 2);

    let endless = "{% for n in range(999) %}{{ signal_url(n|string) }}{% endfor %}";
    let templates = templates(json!({"default": {"text": endless}}));
    assert!(templates.render(&facts, Shared, Medium::Plain).is_err());
}

#[test]
fn an_error_quotes_no_signals_link() {
    assert_eq!(
        without_signal_links(Failure::permanent("554 <https://a.example/signals/b?c> is spam")),
        Failure::permanent("554 [link] is spam")
    );
}
