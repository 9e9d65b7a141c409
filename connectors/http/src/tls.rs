//! TLS for `https://`, behind the feature of that name.

#[cfg(feature = "https")]
pub use with_openssl::Acceptor;
#[cfg(not(feature = "https"))]
pub use without::Acceptor;

/// The PEM files of a server.
#[derive(Clone, PartialEq)]
pub struct Identity {
    pub certificate: String,
    pub key: String,
}

#[cfg(feature = "https")]
mod with_openssl {
    use std::pin::Pin;

    use flow_core::Result;
    use flow_core::error::Place;
    use openssl::ssl::{Ssl, SslAcceptor, SslFiletype, SslMethod};
    use tokio::net::TcpStream;
    use tokio_openssl::SslStream;

    use super::Identity;

    #[derive(Clone)]
    pub struct Acceptor(SslAcceptor);

    impl Acceptor {
        pub fn new(Identity { certificate, key }: &Identity) -> Result<Self> {
            let mut builder = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls())?;
            builder
                .set_certificate_chain_file(certificate)
                .at(|| format!("cannot read the PEM certificate {certificate}"))?;
            builder
                .set_private_key_file(key, SslFiletype::PEM)
                .and_then(|()| builder.check_private_key())
                .at(|| format!("{key} is not the certificate's PEM key"))?;
            Ok(Self(builder.build()))
        }

        pub async fn accept(&self, connection: TcpStream) -> Result<SslStream<TcpStream>> {
            let mut stream = SslStream::new(Ssl::new(self.0.context())?, connection)?;
            Pin::new(&mut stream).accept().await?;
            Ok(stream)
        }
    }
}

#[cfg(not(feature = "https"))]
mod without {
    use flow_core::{Result, bail};
    use tokio::net::TcpStream;

    use super::Identity;

    #[derive(Clone)]
    pub enum Acceptor {}

    impl Acceptor {
        pub fn new(_: &Identity) -> Result<Self> {
            bail!("this needs the feature `https` of flow-runtime")
        }

        pub async fn accept(&self, _: TcpStream) -> Result<TcpStream> {
            match *self {}
        }
    }
}
