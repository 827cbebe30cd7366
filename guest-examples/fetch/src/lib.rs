//! A web page as readable text.

use schemars::JsonSchema;
use serde::Serialize;
use toolcell_guest::http::{Request, Response};
use toolcell_guest::{Failure, Need, Result, capability, tool};
use url::Url;

const REDIRECTS: usize = 8;
/// Turning HTML into text takes some thirty times its size in memory.
const BODY_BYTES: usize = 2 << 20;
/// Beside `text/*`.
const TEXT_SUBTYPES: &str = "json jsonl ndjson xml javascript ecmascript yaml toml sh sql csv graphql tex subrip";

#[derive(Serialize, JsonSchema)]
struct Page {
    /// Where any redirects led.
    url: String,
    content_type: String,
    text: String,
    /// The `start` to ask for next, if there is more.
    #[serde(skip_serializing_if = "Option::is_none")]
    next_start: Option<usize>,
}

/// Fetches a URL and returns its text. HTML becomes readable text, with its links as footnotes.
/// Only the first 2 MiB of a page are read.
#[tool(query)]
fn get(
    url: String,
    /// Characters to skip.
    start: Option<usize>,
    /// The most characters to return. The default is 20,000.
    #[schemars(range(min = 1, max = 500_000))]
    limit: Option<usize>,
    /// Returns HTML as it is.
    #[serde(default)]
    raw: bool,
) -> Result<Page> {
    let (url, response) = follow(
        Url::parse(url.trim())
            .map_err(|error| Failure::new("invalid_url", format!("{error}; give a whole https:// URL")))?,
    )?;
    if response.status >= 400 {
        let failure = Failure::new("http_status", format!("{url} answered with status {}", response.status));
        return Err(if response.status >= 500 || response.status == 429 { failure.retryable() } else { failure });
    }
    if let Some(coding) = response.header("content-encoding").filter(|coding| *coding != "identity") {
        return Err(Failure::new("binary", format!("{url} is compressed with {coding}, which cannot be read here")));
    }
    let content_type = response.header("content-type").unwrap_or("text/plain").to_ascii_lowercase();
    let not_text = || Failure::new("binary", format!("{url} is {content_type}, which is not text"));
    let decoded = is_text(&content_type).then(|| decode(&response.body, &content_type));
    let mut text = decoded.filter(|text| !text.contains('\0')).ok_or_else(not_text)?;
    if content_type.contains("html") && !raw {
        text = html2text::config::plain()
            .allow_width_overflow()
            .raw_mode(true)
            .string_from_read(text.as_bytes(), 10_000)?;
    }
    if response.body.len() == BODY_BYTES {
        text += "\n[The page goes on past 2 MiB.]";
    }
    let (start, limit) = (start.unwrap_or(0), limit.unwrap_or(20_000));
    let mut rest = text.chars().skip(start);
    let text = rest.by_ref().take(limit).collect();
    Ok(Page { url: url.into(), content_type, text, next_start: rest.next().map(|_| start + limit) })
}

fn is_text(content_type: &str) -> bool {
    let essence = content_type.split(';').next().unwrap_or_default().trim();
    let subtype = essence.rsplit(['/', '+']).next().unwrap_or_default().trim_start_matches("x-");
    essence.starts_with("text/") || TEXT_SUBTYPES.split(' ').any(|known| known == subtype)
}

/// The host checks each hop against the policy, like any other request.
fn follow(mut url: Url) -> Result<(Url, Response)> {
    for _ in 0..=REDIRECTS {
        let response = Request::new("GET", url.as_str())
            .header("accept", "text/markdown, text/html, */*;q=0.5")
            .limit(BODY_BYTES)
            .send()?;
        match response.header("location").filter(|_| (300..400).contains(&response.status)) {
            Some(location) => url = url.join(location)?,
            None => return Ok((url, response)),
        }
    }
    Err(Failure::new("too_many_redirects", format!("{url} is more than {REDIRECTS} redirects away")))
}

/// Decodes by a byte order mark, else the header's charset, else a `<meta>` tag's, else as UTF-8.
fn decode(body: &[u8], content_type: &str) -> String {
    let head = String::from_utf8_lossy(&body[..body.len().min(1_024)]).to_ascii_lowercase();
    let declared =
        [content_type, if content_type.contains("html") { &head } else { "" }].into_iter().find_map(|text| {
            let label = text
                .split_once("charset=")?
                .1
                .trim_start_matches(['"', '\''])
                .split(['"', '\'', ';', ' ', '>', '/'])
                .next()?;
            encoding_rs::Encoding::for_label(label.as_bytes())
        });
    declared.unwrap_or(encoding_rs::UTF_8).decode(body).0.into_owned()
}

capability! {
    description: "Reads web pages as text.",
    tools: [get],
    needs: [Need::url("https://*", "to read the pages that it is asked for")],
}
