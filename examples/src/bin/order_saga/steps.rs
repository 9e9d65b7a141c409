//! The three steps, and the client that they share.

use flow_runtime::prelude::*;
use flow_runtime::steps::{Confirmation, Step, StepContext, Submission};

pub struct Client {
    http: reqwest::Client,
    url: String,
}

impl Client {
    pub fn new(url: String) -> Result<Self> {
        Ok(Self { http: reqwest::Client::builder().no_proxy().build()?, url })
    }
}

async fn call(action: &str, body: &str, cx: &StepContext) -> Result<String> {
    let shop = cx.component::<Client>("shop")?;
    let request = shop
        .http
        .post(format!("{}/{action}", shop.url))
        .header("idempotency-key", cx.idempotency_key());
    let reply = request
        .body(body.to_owned())
        .send()
        .await
        .map_err(|error| Error::new(ErrorKind::Network, error))?;
    match reply.status() {
        status if status.is_success() => Ok(reply.text().await?),
        status if status.is_server_error() => {
            Err(Error::new(ErrorKind::Transient, status.to_string()))
        }
        _ => Err(reply.text().await?.into()),
    }
}

pub struct Reserve {
    pub item: String,
}

impl Step for Reserve {
    type Request = String;
    /// The reservation, which shipping needs.
    type Output = String;

    async fn prepare(&self, _: &StepContext) -> Result<String> {
        Ok(self.item.clone())
    }

    async fn submit(&self, item: &String, cx: &StepContext) -> Result<Submission<String>> {
        let reservation = call("reserve", item, cx).await?;
        Ok(Submission::new(&reservation, reservation.clone()))
    }

    async fn compensate(&self, reservation: &str, cx: &StepContext) -> Result {
        call("release", reservation, cx).await.map(drop)
    }
}

pub struct Charge {
    pub cents: u64,
}

impl Step for Charge {
    type Request = u64;
    type Output = ();

    async fn prepare(&self, _: &StepContext) -> Result<u64> {
        Ok(self.cents)
    }

    async fn submit(&self, cents: &u64, cx: &StepContext) -> Result<Submission<()>> {
        Ok(Submission::new(call("charge", &cents.to_string(), cx).await?, ()))
    }

    async fn confirm(&self, payment: &str, cx: &StepContext) -> Result<Confirmation> {
        let is_settled = call("status", payment, cx).await? == "settled";
        Ok(if is_settled { Confirmation::Confirmed } else { Confirmation::Pending })
    }

    async fn compensate(&self, payment: &str, cx: &StepContext) -> Result {
        call("refund", payment, cx).await.map(drop)
    }
}

pub struct Ship {
    pub address: String,
}

impl Step for Ship {
    type Request = String;
    type Output = ();

    async fn prepare(&self, cx: &StepContext) -> Result<String> {
        Ok(format!("{} to {}", cx.output::<String>("reserve")?, self.address))
    }

    async fn submit(&self, parcel: &String, cx: &StepContext) -> Result<Submission<()>> {
        Ok(Submission::new(call("ship", parcel, cx).await?, ()))
    }
}
