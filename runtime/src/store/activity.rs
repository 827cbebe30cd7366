//! Calls, errors, latency and spend over time.
//!
//! The audit log is counted once, into a row for each span of time, up to a cursor. An answer counts only what has been
//! added since, and a server keeps that short. The rows can always be made anew, so a backup leaves them out.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::denials::{DENIALS, Denials};
use super::interface::{Write, decode};
use super::{Link, Store, StoreError, Transaction};
use crate::model::id;

const ACTIVITY: &str = "~activity/";
const CURSOR: &str = "~activity/cursor";
/// Records in one transaction. A server lets no more than this wait, which an answer counts in a fraction of a second.
pub(crate) const STEP: u64 = 50_000;
/// Records that are in memory at once.
const PAGE: usize = 1_500;
const BUSIEST: usize = 20;

/// The spans of one chart.
#[derive(Clone, Copy)]
pub(crate) struct Scale {
    minutes: u64,
    spans: u64,
}

/// Each is a multiple of the first.
pub(crate) const SCALES: [Scale; 4] = [
    Scale { minutes: 2, spans: 30 },
    Scale { minutes: 60, spans: 24 },
    Scale { minutes: 360, spans: 28 },
    Scale { minutes: 1_440, spans: 30 },
];

impl Scale {
    pub(crate) fn hours(self) -> u64 {
        self.minutes * self.spans / 60
    }

    fn span_ms(self) -> u64 {
        self.minutes * 60_000
    }

    fn start_of(self, ms: u64) -> u64 {
        ms - ms % self.span_ms()
    }

    /// Of the chart whose last span holds the present.
    fn first_ms(self) -> u64 {
        self.start_of(id::now_ms()).saturating_sub((self.spans - 1) * self.span_ms())
    }

    fn prefix(self) -> String {
        format!("{ACTIVITY}{}/", self.minutes)
    }

    fn key(self, start: u64) -> String {
        format!("{}{start:016}", self.prefix())
    }
}

#[derive(Deserialize)]
struct Line<'a> {
    time: &'a str,
    event: &'a str,
    #[serde(borrow)]
    tool: Option<Cow<'a, str>>,
    kind: Option<&'a str>,
    decision: Option<&'a str>,
    status: Option<&'a str>,
    duration_us: Option<u64>,
    credits: Option<i64>,
    count: Option<u64>,
}

impl Line<'_> {
    /// How many calls it stands for. One that waits for a person is counted when it runs, and the host's own tools never.
    fn calls(&self) -> u64 {
        match self.event {
            _ if self.decision == Some("pending")
                || self.tool.as_ref().is_some_and(|tool| tool.starts_with("toolcell_")) =>
            {
                0
            }
            "call" => 1,
            "refusals" | "repeats" if self.tool.is_some() || self.status == Some("not_found") => {
                self.count.unwrap_or(0)
            }
            _ => 0,
        }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Tally {
    calls: u64,
    errors: u64,
    credits: i64,
    /// How many took each time, of the calls that ran, since a refusal takes no time.
    durations_us: BTreeMap<u64, u64>,
}

/// To two significant digits. Rounding keeps the order, so a percentile of rounded times is the true one, rounded.
fn rounded(us: u64) -> u64 {
    let unit = 10_u64.pow(us.max(1).ilog10().saturating_sub(1));
    us.saturating_add(unit / 2) / unit * unit
}

impl Tally {
    fn add(&mut self, other: &Self) {
        self.calls += other.calls;
        self.errors += other.errors;
        self.credits += other.credits;
        other.durations_us.iter().for_each(|(us, count)| *self.durations_us.entry(*us).or_default() += count);
    }

    fn fields(&self, key: &str, label: String) -> Value {
        let percentile = |rank: u64| {
            let mut left = (self.durations_us.values().sum::<u64>() * rank).div_ceil(100);
            let (us, _) = self.durations_us.iter().find(|(_, count)| {
                left = left.saturating_sub(**count);
                left == 0
            })?;
            Some(*us as f64 / 1e3)
        };
        json!({
            key: label, "calls": self.calls, "errors": self.errors,
            "p50_ms": percentile(50), "p95_ms": percentile(95), "credits": self.credits,
        })
    }
}

/// One span, by tool. Those that do not exist share the empty name.
type ByTool = BTreeMap<String, Tally>;

fn merge(into: &mut ByTool, more: &ByTool) {
    more.iter().for_each(|(tool, tally)| into.entry(tool.clone()).or_default().add(tally));
}

#[derive(Default)]
struct Counted {
    /// By the start of each span of the finest scale.
    spans: BTreeMap<u64, ByTool>,
    denials: Denials,
}

impl Counted {
    fn add(&mut self, text: &str) -> Option<()> {
        self.denials.add(text);
        let line: Line<'_> = serde_json::from_str(text).ok()?;
        let calls = Some(line.calls()).filter(|calls| *calls > 0)?;
        let time = line.time.parse::<jiff::Timestamp>().ok()?.as_millisecond().try_into().ok()?;
        let span = self.spans.entry(SCALES[0].start_of(time)).or_default();
        // Only a tool that exists has a kind, or is told apart in a count.
        let tool = line.tool.as_deref().filter(|_| line.kind.is_some() || line.count.is_some()).unwrap_or_default();
        if !span.contains_key(tool) {
            span.insert(tool.into(), Tally::default());
        }
        let tally = span.get_mut(tool)?;
        tally.calls += calls;
        tally.errors += if line.status == Some("ok") { 0 } else { calls };
        tally.credits += line.credits.unwrap_or(0);
        *tally
            .durations_us
            .entry(rounded(line.duration_us.filter(|_| line.decision == Some("allowed"))?))
            .or_default() += 1;
        Some(())
    }
}

impl Store {
    /// Counts the records that the log has now, until fewer than `slack` of them are left.
    pub(crate) async fn count_activity(&self, slack: u64) -> Result<(), StoreError> {
        let end = self.span().await?.head.seq;
        loop {
            let (cursor, seen) = self.row::<Link>(CURSOR).await?;
            let span = self.span().await?;
            let at = cursor.as_ref().unwrap_or(&span.base);
            if slack > 0 && end.abs_diff(at.seq) < slack {
                return Ok(());
            }
            let mut transaction = Transaction { durable: false, urgent: true, ..Transaction::new() };
            transaction.check(CURSOR, seen);
            if *at != span.base && !self.is_in_log(at).await? {
                // The log has been replaced, or pruned past it.
                for (key, _) in self.scan_all(ACTIVITY, false).await? {
                    transaction.write(key, Write::Delete);
                }
            } else if at.seq >= end {
                return Ok(());
            } else {
                let (counted, reached) = self.count_after(at.clone(), end.min(at.seq + STEP)).await?;
                self.stage_counted(counted, transaction.put(CURSOR, &reached)).await?;
            }
            // If another process was first, its cursor is the next round's.
            self.commit(transaction).await?;
        }
    }

    async fn is_in_log(&self, link: &Link) -> Result<bool, StoreError> {
        let lines = self.read_log(link.seq, 1).await?;
        Ok(lines.first().and_then(|line| Link::claimed(line)).is_some_and(|(found, _)| found == *link))
    }

    async fn count_after(&self, mut at: Link, last: u64) -> Result<(Counted, Link), StoreError> {
        let mut counted = Counted::default();
        while at.seq < last {
            let lines = self.read_log(at.seq + 1, PAGE.min((last - at.seq) as usize)).await?;
            let expected = at.seq + lines.len() as u64;
            let reached = lines.last().and_then(|line| Link::claimed(line)).filter(|(link, _)| link.seq == expected);
            let damaged =
                || StoreError(format!("the log is damaged after record {}; run `toolcell audit verify`", at.seq));
            at = reached.ok_or_else(damaged)?.0;
            let counting = tokio::task::spawn_blocking(move || {
                lines.iter().for_each(|line| _ = counted.add(line));
                counted
            });
            counted = counting.await.map_err(std::io::Error::other)?;
        }
        Ok((counted, at))
    }

    async fn stage_counted(
        &self,
        Counted { spans, denials }: Counted,
        transaction: &mut Transaction,
    ) -> Result<(), StoreError> {
        for scale in SCALES {
            let first = scale.first_ms();
            let mut rows = BTreeMap::<String, ByTool>::new();
            spans
                .range(first..)
                .for_each(|(start, span)| merge(rows.entry(scale.key(scale.start_of(*start))).or_default(), span));
            for (key, mut row) in rows {
                merge(&mut row, &self.row(&key).await?.0.unwrap_or_default());
                transaction.put(key, &row);
            }
            for (old, _) in
                self.scan_all(&scale.prefix(), false).await?.into_iter().filter(|(key, _)| *key < scale.key(first))
            {
                transaction.write(old, Write::Delete);
            }
        }
        if !denials.is_empty() {
            transaction.put(DENIALS, &denials.after(self.row(DENIALS).await?.0.unwrap_or_default()));
        }
        Ok(())
    }

    pub(crate) async fn activity(&self, scale: Scale) -> Result<Value, StoreError> {
        self.count_activity(0).await?;
        let first = scale.first_ms();
        let rows: BTreeMap<_, _> = self.scan_all(&scale.prefix(), true).await?.into_iter().collect();
        let mut tools = ByTool::new();
        let mut total = Tally::default();
        let mut buckets = Vec::new();
        for start in (0..scale.spans).map(|n| first + n * scale.span_ms()) {
            let key = scale.key(start);
            let span: ByTool = rows.get(&key).map(|row| decode(&key, row)).transpose()?.unwrap_or_default();
            let mut bucket = Tally::default();
            span.values().for_each(|tally| bucket.add(tally));
            merge(&mut tools, &span);
            total.add(&bucket);
            buckets.push(bucket.fields("start", id::timestamp(start)));
        }
        let mut tools: Vec<_> = tools.into_iter().filter(|(tool, _)| !tool.is_empty()).collect();
        tools.sort_by_key(|(_, tally)| std::cmp::Reverse(tally.calls));
        Ok(json!({
            "bucket_seconds": scale.span_ms() / 1_000,
            "total": total.fields("start", id::timestamp(first)),
            "buckets": buckets,
            "tools": tools.into_iter().take(BUSIEST).map(|(tool, tally)| tally.fields("tool", tool)).collect::<Value>(),
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::audit::{Decision, Record};
    use crate::store::{Batch, with_store};

    #[tokio::test]
    async fn every_record_is_counted_once_however_many_count_at_once_and_in_whatever_order_it_stands() {
        with_store(async |store| {
            let call = |us: u64| Record {
                tool: Some("a_b".into()),
                kind: Some(crate::model::Kind::Query),
                decision: Some(Decision::Allowed),
                status: Some("ok".into()),
                duration_us: Some(us),
                credits: Some(2),
                ..Record::event("call")
            };
            let began_earlier = Record { time: id::timestamp(id::now_ms() - 2 * 3_600_000), ..call(1) };
            for round in 1..=3 {
                let records = (1..=1_000).map(|n| call(n * 123)).chain([began_earlier.clone()]);
                store
                    .append(&Batch::new(
                        records.map(|record| crate::model::json::to_text(&record)).collect(),
                        &mut None,
                    ))
                    .await
                    .unwrap();
                let answers = futures::future::try_join_all(SCALES.map(|scale| store.activity(scale))).await.unwrap();
                let [hour, day] = [&answers[0]["total"], &answers[1]["total"]];
                assert_eq!(
                    json!([hour["calls"], hour["credits"], day["calls"]]),
                    json!([1_000 * round, 2_000 * round, 1_001 * round])
                );
                assert_eq!(json!([hour["p50_ms"], hour["p95_ms"]]), json!([62.0, 120.0]));
            }
            let mut of_another_log = Transaction::new();
            of_another_log.put(CURSOR, &Link { seq: 5, ..Link::default() });
            store.commit(of_another_log).await.unwrap();
            assert_eq!(store.activity(SCALES[0]).await.unwrap()["total"]["calls"], 3_000);
        })
        .await;
    }
}
