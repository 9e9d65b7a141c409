//! Step flows: an operation of several steps against outside services.
//!
//! Each [`Step`] prepares a request, submits it and may wait for its confirmation. A
//! [`FlowExecutor`] retries it, keeps the progress in a [`FlowStore`], and compensates the earlier
//! steps if it fails for good.
//!
//! ```
//! use flow_runtime::Result;
//! use flow_runtime::steps::{Flow, FlowExecutor, Step, StepContext, Submission};
//!
//! struct Charge {
//!     cents: u64,
//! }
//!
//! impl Step for Charge {
//!     type Request = u64;
//!     type Output = ();
//!
//!     async fn prepare(&self, _: &StepContext) -> Result<u64> {
//!         Ok(self.cents)
//!     }
//!
//!     async fn submit(&self, cents: &u64, cx: &StepContext) -> Result<Submission<()>> {
//!         println!("charging {cents} under the key {}", cx.idempotency_key());
//!         Ok(Submission::new("payment-1", ()))
//!     }
//! }
//!
//! let flow = Flow::new("order-7").step("charge", Charge { cents: 1250 });
//! let result = FlowExecutor::new().run_blocking(flow)?;
//! assert_eq!(result.receipts(), ["payment-1"]);
//! # Ok::<(), flow_runtime::Error>(())
//! ```

mod config;
mod context;
mod event;
mod executor;
mod flow;
mod handle;
mod result;
mod run;
mod step;
mod store;

pub use config::{ChainingMode, RollbackStrategy};
pub use context::StepContext;
pub use event::FlowEvent;
pub use executor::FlowExecutor;
pub use flow::Flow;
pub use handle::{FlowHandle, FlowRegistry};
pub use result::{FlowResult, FlowStatus, FlowStepResult, StepStatus};
pub use step::{Confirmation, Step, Submission};
pub use store::{FileStore, FlowStore, MemoryStore};
