//! Asks an unreliable HTTP service about each request, with durable retries by declaration.
//!
//! The service is a component behind a trait. The retry policy is configuration: try
//! `--profile patient` and `--profile impatient`.

mod flaky_server;

use std::process::ExitCode;

use async_trait::async_trait;
use flow_runtime::prelude::*;
use serde::Deserialize;

#[flow_message(streams = ["request"])]
struct Request {
    request_id: u64,
    request: String,
}

#[flow_message(streams = ["response"])]
struct Response {
    request_id: u64,
    length: u64,
}

#[flow_config(prefix = "service")]
#[derive(Default, Deserialize)]
#[serde(default)]
struct ServiceConfig {
    /// Without one, a flaky server is started on loopback.
    url: Option<String>,
    token: Secret,
    retry: RetryPolicy,
}

#[async_trait]
trait Service: Send + Sync {
    async fn measure(&self, request: &Request) -> Result<u64>;
}

#[flow_computation(
    id = "enricher",
    key = ["request_id"],
    retry = config.retry,
    dead_letters = "failed",
    timeout = "1s"
)]
async fn enrich(
    request: Request,
    service: &Arc<dyn Service>,
    #[expect(unused_variables, reason = "only `retry` reads it")] config: &Arc<ServiceConfig>,
    responses: Stream<Response>,
    out: &mut Output<'_>,
) -> Result {
    let length = service.measure(&request).await?;
    out.emit(responses, &Response { request_id: request.request_id, length });
    Ok(())
}

struct HttpService {
    client: reqwest::Client,
    url: String,
    token: Secret,
}

#[flow_component]
async fn http_service(config: Arc<ServiceConfig>) -> Result<Arc<dyn Service>> {
    let url = match &config.url {
        Some(url) => url.clone(),
        None => flaky_server::start().await?,
    };
    let client = reqwest::Client::builder().no_proxy().build()?;
    Ok(Arc::new(HttpService { client, url, token: config.token.clone() }))
}

#[async_trait]
impl Service for HttpService {
    async fn measure(&self, request: &Request) -> Result<u64> {
        let post = self.client.post(format!("{}/{}", self.url, request.request_id));
        let post = post.bearer_auth(self.token.expose()).body(request.request.clone());
        let reply =
            post.send().await.and_then(|reply| reply.error_for_status()).map_err(classify)?;
        Ok(reply.text().await.map_err(classify)?.parse()?)
    }
}

/// Any error is retried unless its kind says otherwise, and only we know what a status means here.
fn classify(error: reqwest::Error) -> Error {
    let kind = match error.status() {
        None => ErrorKind::Network,
        Some(status) if status.is_server_error() => ErrorKind::Transient,
        Some(_) => ErrorKind::Permanent,
    };
    Error::new(kind, error.without_url())
}

fn main() -> ExitCode {
    App::scan()
        .settings_file(concat!(env!("CARGO_MANIFEST_DIR"), "/src/bin/http_enrich/flow.toml"))
        .sample("request", concat!(env!("CARGO_MANIFEST_DIR"), "/samples/requests.jsonl"))
        .run()
}

#[cfg(test)]
mod tests {
    use flow_runtime::testing::TestPipeline;

    use super::*;

    struct Down;

    #[async_trait]
    impl Service for Down {
        async fn measure(&self, _: &Request) -> Result<u64> {
            Err(Error::new(ErrorKind::Transient, "down for maintenance"))
        }
    }

    #[test]
    fn a_request_is_given_up_after_three_attempts() -> Result {
        let mut pipeline = TestPipeline::new(App::scan().provide::<dyn Service>(Arc::new(Down)))?;
        pipeline.send(&Request { request_id: 1, request: "abc".into() })?;
        pipeline.advance(Duration::from_secs(2))?;
        assert!(pipeline.output_of::<DeadLetter>("failed")?.is_empty());
        pipeline.crash_and_restart()?;
        pipeline.advance(Duration::from_secs(1))?;
        let letters = pipeline.output_of::<DeadLetter>("failed")?;
        assert_eq!((letters[0].attempts, letters[0].cause.as_str()), (3, "down for maintenance"));
        Ok(())
    }
}
