//! The log, on stderr. It has a thread of its own and drops lines rather than wait, because some
//! clients never read a server's stderr.

use std::fmt::{Debug, Write as _};
use std::io::Write as _;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::model::{id, limits, text};

const BACKLOG: usize = 512;
const ENTRY_BYTES: usize = 32 * limits::KIB;
const FLUSH_TIME: Duration = Duration::from_millis(500);

static UNWRITTEN: AtomicUsize = AtomicUsize::new(0);
static DROPPED: AtomicUsize = AtomicUsize::new(0);

struct Stderr {
    entries: mpsc::SyncSender<String>,
    with_time: bool,
}

impl<S: Subscriber> Layer<S> for Stderr {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut entry = if self.with_time { id::timestamp(id::now_ms()) + " " } else { String::new() };
        entry += match *event.metadata().level() {
            Level::ERROR => "error: ",
            Level::WARN => "warning: ",
            _ => "",
        };
        event
            .record(&mut |_: &Field, value: &dyn Debug| entry.write_fmt(format_args!("{value:?}")).unwrap_or_default());
        UNWRITTEN.fetch_add(1, SeqCst);
        if self.entries.try_send(text::visible(&text::brief(&entry, ENTRY_BYTES)).into_owned()).is_err() {
            UNWRITTEN.fetch_sub(1, SeqCst);
            DROPPED.fetch_add(1, SeqCst);
        }
    }
}

/// Logs at the level in `TOOLCELL_LOG`. Libraries stay silent, since they may quote requests.
pub(super) fn start(with_time: bool) {
    let level =
        std::env::var("TOOLCELL_LOG").ok().filter(|level| !level.is_empty()).and_then(|level| level.parse().ok());
    let (entries, to_write) = mpsc::sync_channel::<String>(BACKLOG);
    let writing = std::thread::Builder::new().name("log".into()).spawn(move || {
        for mut entry in to_write {
            if let dropped @ 1.. = DROPPED.swap(0, SeqCst) {
                entry += &format!("\nwarning: {dropped} log entries were dropped, because stderr was not read in time");
            }
            let _ = std::io::stderr().write_all((entry + "\n").as_bytes());
            UNWRITTEN.fetch_sub(1, SeqCst);
        }
    });
    if writing.is_ok() {
        let ours = Targets::new().with_target("toolcell", level.unwrap_or(LevelFilter::INFO));
        let _ = tracing::subscriber::set_global_default(
            tracing_subscriber::registry().with(ours).with(Stderr { entries, with_time }),
        );
    }
}

/// Waits a moment for what has been logged to be written.
pub(super) fn flush() {
    let since = Instant::now();
    while UNWRITTEN.load(SeqCst) > 0 && since.elapsed() < FLUSH_TIME {
        std::thread::sleep(Duration::from_millis(1));
    }
}
