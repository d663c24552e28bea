//! `drainline jobs items`: a page of one job's items.

use anyhow::Result;
use reqwest::Method;
use serde::Serialize;

use super::{ids, output};
use crate::api::{ItemPage, MAX_LIMIT};
use crate::cli::client::Client;
use crate::cli::output::{Output, clipped};
use crate::cli::terminal::{one_line, printable};
use crate::engine::{ShortId, State};

#[derive(clap::Args, Serialize)]
#[group(skip)]
pub struct Args {
    /// The job's id, or enough of its start or end
    #[serde(skip)]
    id: ShortId,
    /// Only items in this state
    #[arg(long, ignore_case = true)]
    state: Option<State>,
    /// Only this stage's items
    #[arg(long)]
    stage: Option<String>,
    /// The most items to list
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_LIMIT)))]
    limit: u32,
    /// Go on from an earlier list's next_cursor
    #[arg(long)]
    cursor: Option<u32>,
}

pub async fn run(client: &Client, out: Output, args: Args) -> Result<()> {
    let id = ids::whole(client, &args.id).await?.to_string();
    let get = client.request(Method::GET, &["v1", "jobs", &id, "items"]).query(&args);
    let page: ItemPage = client.fetch(get.query(&[("emitted", out.json)])).await?;
    let items = page.items.iter().map(|item| {
        let input = one_line(item.input.as_ref().map_or("null", |input| input.text()));
        format!(
            "{}\n  item {}, with the input {}",
            output::item(item),
            printable(&item.id),
            clipped(&input)
        )
    });
    let more = page
        .next_cursor
        .iter()
        .map(|cursor| format!("for more, add --cursor {}", printable(cursor)));
    let text = Vec::from_iter(items.chain(more)).join("\n\n");
    out.print(&page, || if text.is_empty() { "no items match".into() } else { text })
}
