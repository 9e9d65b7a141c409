//! Step flows on a paused clock, against a service that follows a script.

mod confirming;
mod handles;
mod resuming;
mod retrying;

use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;

use flow_runtime::prelude::*;
use flow_runtime::steps::*;

const SECOND: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
enum Reply {
    Fail(ErrorKind),
    Say(Confirmation),
    Hang,
    Panic,
}

const BUSY: Reply = Reply::Fail(ErrorKind::Transient);
const REFUSE: Reply = Reply::Fail(ErrorKind::Permanent);
const REVERT: Reply = Reply::Say(Confirmation::Reverted);
const PENDING: Reply = Reply::Say(Confirmation::Pending);
const FINE: Reply = Reply::Say(Confirmation::Confirmed);

/// Calls are named by stage and step: `p`repare, `s`ubmit, `c`onfirm or `u`ndo, then `a`, `b` or `c`.
#[derive(Default)]
struct Service {
    script: Mutex<HashMap<&'static str, VecDeque<Reply>>>,
    calls: Mutex<Vec<(String, String)>>,
}

impl Service {
    fn new(script: &[(&'static str, &[Reply])]) -> Arc<Self> {
        let script = script
            .iter()
            .map(|(call, replies)| (*call, replies.iter().copied().collect()))
            .collect();
        Arc::new(Self { script: Mutex::new(script), ..Self::default() })
    }

    fn executor(self: &Arc<Self>) -> FlowExecutor {
        FlowExecutor::new().component("service", Arc::clone(self))
    }

    fn calls(&self) -> String {
        Vec::from_iter(self.calls.lock().unwrap().iter().map(|(call, _)| call.as_str())).join(" ")
    }

    fn keys(&self, wanted: &str) -> Vec<String> {
        self.calls
            .lock()
            .unwrap()
            .iter()
            .filter(|(call, _)| call == wanted)
            .map(|(_, key)| key.clone())
            .collect()
    }
}

/// Its output is 1 more than that of the step that it reads.
#[derive(Default)]
struct Scripted {
    name: char,
    reads: Option<&'static str>,
    prediction_is_off: bool,
    policy: Option<RetryPolicy>,
}

impl Scripted {
    async fn call(&self, stage: char, cx: &StepContext) -> Result<Confirmation> {
        let (service, call) =
            (cx.component::<Service>("service")?, format!("{stage}{}", self.name));
        let reply =
            service.script.lock().unwrap().get_mut(call.as_str()).and_then(VecDeque::pop_front);
        service.calls.lock().unwrap().push((call, cx.idempotency_key().into()));
        match reply.unwrap_or(FINE) {
            Reply::Fail(kind) => Err(Error::new(kind, "scripted")),
            Reply::Say(confirmation) => Ok(confirmation),
            Reply::Hang => std::future::pending().await,
            Reply::Panic => panic!("scripted panic"),
        }
    }
}

impl Step for Scripted {
    type Request = u64;
    type Output = u64;

    async fn prepare(&self, cx: &StepContext) -> Result<u64> {
        self.call('p', cx).await?;
        self.reads.map_or(Ok(0), |step| cx.output(step))
    }

    async fn submit(&self, request: &u64, cx: &StepContext) -> Result<Submission<u64>> {
        self.call('s', cx).await.map(|_| Submission::new(self.name, request + 1))
    }

    async fn confirm(&self, _: &str, cx: &StepContext) -> Result<Confirmation> {
        self.call('c', cx).await
    }

    async fn compensate(&self, _: &str, cx: &StepContext) -> Result {
        self.call('u', cx).await.map(drop)
    }

    fn predict(&self, request: &u64) -> Option<u64> {
        Some(request + 1 + u64::from(self.prediction_is_off))
    }

    fn retry_policy(&self) -> Option<RetryPolicy> {
        self.policy
    }
}

fn step(name: char) -> Scripted {
    Scripted { name, ..Scripted::default() }
}

/// Three steps, of which `c` reads `a`.
fn flow() -> Flow {
    Flow::new("f")
        .step("a", step('a'))
        .step("b", step('b'))
        .step("c", Scripted { reads: Some("a"), ..step('c') })
}

fn statuses(result: &FlowResult) -> Vec<StepStatus> {
    result.steps().iter().map(FlowStepResult::status).collect()
}

const MODES: [ChainingMode; 3] =
    [ChainingMode::Sequential, ChainingMode::Pipelined, ChainingMode::Batch];

/// An executor's listener, and what it has heard.
fn listen(executor: FlowExecutor) -> (FlowExecutor, impl Fn() -> String) {
    let heard = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&heard);
    let listener = move |_: &str, step: Option<&str>, event: &FlowEvent| {
        log.lock().unwrap().push(format!("{}{event:?}", step.unwrap_or("")))
    };
    (executor.listener(listener), move || heard.lock().unwrap().join(" "))
}
