//! What `object_store` signs requests with. Its own choices would compile a second library beside OpenSSL.

use object_store::client::{
    CryptoProvider, DigestAlgorithm, DigestContext, HmacContext, Signer, SigningAlgorithm,
};
use object_store::{Error, Result};
use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use openssl::sha::Sha256;

#[derive(Debug)]
pub struct OpenSsl;

#[derive(Default)]
struct Digest {
    hasher: Sha256,
    result: [u8; 32],
}

#[derive(Default)]
struct Hmac {
    key: Vec<u8>,
    text: Vec<u8>,
    result: Vec<u8>,
}

fn unsupported() -> Error {
    Error::NotSupported { source: "S3 needs only SHA-256".into() }
}

impl CryptoProvider for OpenSsl {
    fn digest(&self, algorithm: DigestAlgorithm) -> Result<Box<dyn DigestContext>> {
        if algorithm == DigestAlgorithm::Sha256 {
            Ok(Box::<Digest>::default())
        } else {
            Err(unsupported())
        }
    }

    fn hmac(&self, algorithm: DigestAlgorithm, secret: &[u8]) -> Result<Box<dyn HmacContext>> {
        let hmac = Hmac { key: secret.to_vec(), ..Hmac::default() };
        if algorithm == DigestAlgorithm::Sha256 { Ok(Box::new(hmac)) } else { Err(unsupported()) }
    }

    fn sign(&self, _: SigningAlgorithm, _: &[u8]) -> Result<Box<dyn Signer>> {
        Err(unsupported())
    }
}

impl DigestContext for Digest {
    fn update(&mut self, data: &[u8]) {
        self.hasher.update(data);
    }

    fn finish(&mut self) -> Result<&[u8]> {
        self.result = self.hasher.clone().finish();
        Ok(&self.result)
    }
}

impl HmacContext for Hmac {
    fn update(&mut self, data: &[u8]) {
        self.text.extend_from_slice(data);
    }

    fn finish(&mut self) -> Result<&[u8]> {
        let sign = |key: PKey<openssl::pkey::Private>| {
            openssl::sign::Signer::new(MessageDigest::sha256(), &key)?
                .sign_oneshot_to_vec(&self.text)
        };
        self.result = PKey::hmac(&self.key)
            .and_then(sign)
            .map_err(|error| Error::Generic { store: "S3", source: error.into() })?;
        Ok(&self.result)
    }
}
