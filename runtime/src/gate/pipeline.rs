//! One call, from top to bottom. Every way out writes one record.

use std::panic::AssertUnwindSafe;
use std::pin::{Pin, pin};
use std::sync::Arc;

use futures::FutureExt;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::call::{CallState, EarlyAnswer};
use super::permit::Permitted;
use super::{Answer, Call, Done, Gate};
use crate::approvals::{Awaiting, Resumed};
use crate::audit::Ended;
use crate::model::{Code, Failure, Outcome, json};
use crate::store::audit::Decision;
use crate::telemetry::Subject;

impl Gate {
    /// Takes a call through the gate. Once polled, it goes on and is recorded even if this future is dropped.
    pub(crate) fn call(self: &Arc<Self>, call: Call) -> impl Future<Output = Answer> + use<> {
        let gate = self.clone();
        let span = self.services.audit.span_for(call.view.trace);
        // Boxed, so that the futures around it stay small.
        let mut state = Box::new(CallState::new(call, span));
        async move {
            let (reply, answer) = oneshot::channel();
            let tracked = gate.services.shutdown.calls.token();
            let mut passing = Box::pin(async move {
                let _tracked = tracked;
                unless_panicked(pin!(gate.pass(&mut state, reply))).await;
            });
            // Most calls end without waiting for anything, and so need no task of their own.
            if futures::poll!(&mut passing).is_pending() {
                tokio::spawn(passing);
            }
            answer.await.unwrap_or_else(|_| Answer::Done(host_failed().into()))
        }
    }

    async fn pass(&self, state: &mut CallState, reply: oneshot::Sender<Answer>) {
        let answer = loop {
            let checked = unless_panicked(pin!(self.check(state, &|| reply.is_closed()))).await;
            let permitted = match checked.unwrap_or_else(|| Err(host_failed().into())) {
                Ok(permitted) => permitted,
                Err(EarlyAnswer(answer)) => break self.record_unrun(state, *answer),
            };
            if let Some(task) = permitted.task() {
                let _ = reply.send(Answer::Task(task.clone()));
                Box::pin(self.run_and_record(permitted, state)).await;
                return;
            }
            match self.run_and_record(permitted, state).await {
                Some(done) => break Answer::Done(done),
                None => state.start_over(),
            }
        };
        let _ = reply.send(answer);
    }

    /// The stages before a call runs.
    async fn check(
        &self,
        state: &mut CallState,
        is_abandoned: &(dyn Fn() -> bool + Sync),
    ) -> Result<Permitted, EarlyAnswer> {
        let caller = self.identify(state).await?;
        if caller.page.is_some() {
            let reloading = self.services.catalog.pages.wait_for_reload(&caller).map(Ok);
            Box::pin(self.unless_stopped(&state.call.cancel, reloading)).await?;
            state.has_waited = true;
        }
        // A call that starts over has come this far before.
        if state.record.arguments_sha256.is_none() {
            self.answer_host_tools(&caller, state).await?;
            state.record.arguments_sha256 = Some(json::digest(&state.call.arguments));
        }
        loop {
            let authorized = self.authorize(&caller, state, is_abandoned).await?;
            let cleared = self.clear(authorized, state, is_abandoned).await?;
            match self.permit(cleared, state).await? {
                // The next round asks about its diff.
                Some(permitted) if state.wants_preview() => Box::pin(self.preview(permitted, state)).await?,
                Some(permitted) => return Ok(permitted),
                // The tool changed, or another call claimed the request id, while the call waited.
                None => {}
            }
        }
    }

    /// `None` if it lost a race for its keys, and has left nothing.
    async fn run_and_record(&self, permitted: Permitted, state: &mut CallState) -> Option<Done> {
        // A call that is on disk commits its record as it ends. After a panic, the housekeeping does.
        let is_on_disk = permitted.is_on_disk();
        let done = unless_panicked(pin!(self.run(permitted, state))).await;
        let done = done.unwrap_or_else(|| Some(Done { ran: true, ..host_failed().into() }))?;
        let failure = done.outcome.as_ref().err();
        if !is_on_disk {
            state.note_duration();
            state.record.conclude(&done.outcome);
            self.services.audit.queue(&state.record);
        }
        self.report(state, failure.map(|failure| failure.code));
        Some(done)
    }

    fn record_unrun(&self, state: &mut CallState, mut answer: Answer) -> Answer {
        state.note_duration();
        let record = &mut state.record;
        let error = match &mut answer {
            Answer::Task(task) => task.error,
            Answer::AwaitingApproval(Awaiting { notice, .. }) => Some(notice.code),
            Answer::Done(Done { outcome: Ok(_), .. }) => None,
            Answer::Done(Done { outcome: Err(failure), hidden, .. }) => {
                record.tool_code = failure.tool_code.clone();
                if record.decision == Some(Decision::Refused) {
                    record.reason = Some(match hidden {
                        Some(hidden) => hidden.to_string(),
                        // Its message quotes the arguments, which the policy may not want recorded.
                        None if failure.code == Code::InvalidInput => "the input is not valid".into(),
                        None => failure.reason().into(),
                    });
                    if failure.code == Code::Unavailable && state.call.request_id.is_some() {
                        failure.message += " An earlier attempt with this request id may have run, so keep the id.";
                    }
                }
                Some(failure.code)
            }
        };
        record.status = Some(error.map_or("ok", Code::as_str).into());
        self.services.audit.queue(record);
        self.report(state, error);
        answer
    }

    fn report(&self, CallState { call, record, served, started, span, .. }: &CallState, error: Option<Code>) {
        let subject =
            served.as_ref().map(|served| Subject { feature: served.tool.role.feature(), name: &served.listed_name });
        self.services.audit.report(Ended {
            record,
            door: call.view.door,
            error,
            started: *started,
            subject,
            span: *span,
            parent: call.view.trace,
        });
    }

    /// Makes a call that a person has approved. Returns its outcome, and whether its tool was started.
    pub(crate) async fn resume(
        self: Arc<Self>,
        Resumed { view, tool, arguments, request_id, approved, task }: Resumed,
    ) -> (Outcome, bool) {
        let mut call =
            Call { feature: None, request_id, approved: Some(approved), ..Call::new(view, tool, Some(arguments)) };
        // The task that waited shows the call's progress, and can cancel it.
        let _tracking = task.map(|(owner, task)| {
            let cancelled = self.services.tasks.track(owner, task, &mut call.progress, None);
            let cancel = call.cancel.clone();
            AbortOnDropHandle::new(tokio::spawn(cancelled.map(move |()| cancel.cancel())))
        });
        let Done { outcome, ran, .. } = self.call(call).await.inline();
        (outcome, ran)
    }

    /// Waits for something before a call runs, unless it is cancelled or the server stops first.
    pub(super) async fn unless_stopped<T>(
        &self,
        cancel: &CancellationToken,
        wait: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        tokio::select! {
            biased;
            done = wait => done,
            () = cancel.cancelled() => Err(Failure::cancelled()),
            () = self.services.shutdown.halt.cancelled() => Err(stopping()),
        }
    }
}

/// The work is pinned, here and below, since a future that is passed by value is copied at each step.
fn unless_panicked<T>(work: Pin<&mut impl Future<Output = T>>) -> impl Future<Output = Option<T>> {
    AssertUnwindSafe(work).catch_unwind().map(Result::ok)
}

/// The work's result, and whether it had to wait for anything.
pub(super) async fn noting_waits<T>(mut work: Pin<&mut impl Future<Output = T>>) -> (T, bool) {
    match futures::poll!(&mut work) {
        std::task::Poll::Ready(result) => (result, false),
        std::task::Poll::Pending => (work.await, true),
    }
}

fn host_failed() -> Failure {
    Failure::new(Code::Internal, "the host failed while it handled the call, so its effect is unknown")
        .advice("Check before calling again.")
}

pub(super) fn stopping() -> Failure {
    Failure::new(Code::Unavailable, "the server is stopping, and this attempt was not run")
        .advice("Call again once it is back.")
}
