use flow_core::Result;

use super::assemble::launch;
use super::handle::Handle;
use super::host::Host;
use super::options::Options;
use crate::pipeline::app::App;
use crate::pipeline::configured::Configured;
use crate::pipeline::settings;

impl App {
    /// Starts the pipeline inside this program, and returns once its data folder is open.
    ///
    /// It takes no arguments, signals, logger, panic hook or standard output from the program.
    /// Async handlers and components run on the caller's tokio runtime, and all else on threads of
    /// the pipeline's own. A source that nothing else feeds takes what a [`Sender`](crate::Sender)
    /// sends.
    ///
    /// ```
    /// use flow_runtime::Options;
    /// use flow_runtime::prelude::*;
    ///
    /// #[flow_message(streams = ["orders"])]
    /// struct Order {
    ///     customer: String,
    ///     cents: u64,
    /// }
    ///
    /// #[flow_computation(id = "spending", key = ["customer"])]
    /// fn add(order: Order, #[state("spent")] spent: &mut u64) {
    ///     *spent += order.cents;
    /// }
    ///
    /// # #[tokio::main] async fn main() -> Result {
    /// let pipeline = App::new().computation::<add>().start(Options::new()).await?;
    /// pipeline.sender::<Order>()?.send(&Order { customer: "ada".into(), cents: 250 }).await?;
    /// assert_eq!(pipeline.state::<u64>("spending", "spent", "ada").await?, Some(250));
    /// pipeline.shutdown().await
    /// # }
    /// ```
    pub async fn start(self, options: Options) -> Result<Handle> {
        let runtime = tokio::runtime::Handle::try_current()?;
        let host = Host::Service(runtime.clone());
        let started = runtime.spawn_blocking(move || {
            let settings = settings::load(&options.layers, self.settings_file.as_deref())?;
            let mut configured = Configured::new(self, settings)?;
            configured.options.apply(options.run);
            launch(configured, host)
        });
        Ok(Handle::new(started.await??))
    }
}
