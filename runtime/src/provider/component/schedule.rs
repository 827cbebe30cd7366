//! Sharing the processor, so that a busy guest starves nobody.
//!
//! A call starts on the thread that received it, which costs no hand-off. A clock makes running
//! guests yield, and one that has used up its welcome moves to threads of lower priority.

use std::pin::Pin;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::task::Poll;
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use tokio::runtime::Runtime;
use tokio_util::task::AbortOnDropHandle;
use wasmtime::Engine;

use crate::model::limits;
use crate::platform;

/// How long a guest runs before it yields.
const TICK: Duration = Duration::from_millis(2);
/// Time on the receiving thread after which a call counts as busy.
const INLINE_TIME_LIMIT: Duration = Duration::from_millis(1);
/// Ticks without a call before the clock sleeps, so that an idle server wakes nobody.
const IDLE_TICKS: u32 = 100;
const BUSY_THREADS: &str = "busy-guests";

#[derive(Default)]
struct Clock {
    calls: AtomicUsize,
    asleep: AtomicBool,
    stopped: AtomicBool,
}

pub(super) struct Scheduler {
    clock: Arc<Clock>,
    ticker: Thread,
    busy: OnceLock<Option<Runtime>>,
}

struct Counted<'a>(&'a Clock);

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.calls.fetch_sub(1, SeqCst);
    }
}

impl Scheduler {
    pub(super) fn new(engine: &Engine) -> std::io::Result<Self> {
        let clock = Arc::new(Clock::default());
        let shared = clock.clone();
        let engine = engine.clone();
        let ticker = thread::Builder::new().name("epoch".into()).spawn(move || tick(&shared, &engine))?;
        Ok(Self { clock, ticker: ticker.thread().clone(), busy: OnceLock::new() })
    }

    /// Drives one call. `None` if the host's own code panicked in it.
    pub(super) async fn run<T: Send + 'static>(&self, mut call: Pin<Box<dyn Future<Output = T> + Send>>) -> Option<T> {
        self.clock.calls.fetch_add(1, SeqCst);
        let _counted = Counted(&self.clock);
        if self.clock.asleep.load(SeqCst) {
            self.ticker.unpark();
        }
        let mut used = Duration::ZERO;
        let quick = std::future::poll_fn(|cx| {
            let started = Instant::now();
            let polled = call.as_mut().poll(cx);
            used += started.elapsed();
            match polled {
                Poll::Pending if used > INLINE_TIME_LIMIT => Poll::Ready(None),
                polled => polled.map(Some),
            }
        });
        match quick.await {
            Some(done) => Some(done),
            None => match self.busy.get_or_init(busy_threads) {
                Some(threads) => AbortOnDropHandle::new(threads.spawn(call)).await.ok(),
                None => Some(call.await),
            },
        }
    }
}

impl Drop for Scheduler {
    fn drop(&mut self) {
        self.clock.stopped.store(true, SeqCst);
        self.ticker.unpark();
        if let Some(threads) = self.busy.take().flatten() {
            threads.shutdown_background();
        }
    }
}

pub(super) fn is_on_busy_thread() -> bool {
    thread::current().name() == Some(BUSY_THREADS)
}

fn busy_threads() -> Option<Runtime> {
    let mut threads = tokio::runtime::Builder::new_multi_thread();
    // A poll here lasts a whole tick, so new work and timers are looked for after each.
    threads.enable_all().event_interval(1).global_queue_interval(2).thread_keep_alive(limits::IDLE_THREAD_TIME);
    threads.thread_name(BUSY_THREADS).on_thread_start(platform::lower_thread_priority).build().ok()
}

fn tick(clock: &Clock, engine: &Engine) {
    let mut idle = IDLE_TICKS;
    loop {
        if clock.calls.load(SeqCst) > 0 {
            idle = 0;
        } else if clock.stopped.load(SeqCst) {
            // A guest that is still being dropped must reach a yield.
            return engine.increment_epoch();
        } else if idle >= IDLE_TICKS {
            clock.asleep.store(true, SeqCst);
            if clock.calls.load(SeqCst) == 0 {
                thread::park();
            }
            clock.asleep.store(false, SeqCst);
            idle = 0;
        }
        idle += 1;
        thread::sleep(TICK);
        engine.increment_epoch();
    }
}
