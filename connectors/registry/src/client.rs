//! The registry's HTTP API. An error that is not permanent is an outage.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use flow_core::error::Place;
use flow_core::settings::Secret;
use flow_core::wording::{choices, shorten};
use flow_core::{Error, ErrorKind, Result, bail};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use ureq::Agent;
use ureq::http::{HeaderValue, Request, Uri};
use ureq::tls::{Certificate, ClientCert, PemItem, PrivateKey, RootCerts, TlsConfig, TlsProvider};

use crate::framing::SchemaId;

/// What the registry's keys begin with, among those of the section `[kafka]`.
pub const SETTINGS_PREFIX: &str = "registry.";
const SETTINGS: [&str; 6] = ["user", "password", "token", "ca", "certificate", "key"];
const REQUEST_TIME: Duration = Duration::from_secs(10);
const MOST_REFERENCES: usize = 1000;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

#[derive(Clone)]
pub struct Registry {
    url: String,
    agent: Agent,
    authorization: Option<HeaderValue>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, serde::Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum SchemaKind {
    #[default]
    Avro,
    Protobuf,
    Json,
}

/// A schema as the registry has it.
pub struct Source {
    pub kind: SchemaKind,
    pub text: String,
    /// Each with the name that it is imported by, and after those that it imports.
    pub imports: Vec<(String, String)>,
}

#[derive(Deserialize)]
struct Stored {
    schema: String,
    #[serde(rename = "schemaType")]
    kind: Option<SchemaKind>,
    references: Option<Vec<Reference>>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
struct Reference {
    name: String,
    subject: String,
    version: i64,
}

#[derive(Deserialize)]
struct Registered {
    id: u32,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Refusal {
    error_code: Option<u32>,
    message: String,
}

fn subject_path(subject: &str) -> String {
    format!("subjects/{}", utf8_percent_encode(subject, ESCAPED))
}

fn certificates(path: &str) -> Result<Vec<Certificate<'static>>> {
    let mut found = Vec::new();
    for item in ureq::tls::parse_pem(&std::fs::read(path).at(|| path)?) {
        if let PemItem::Certificate(certificate) = item.at(|| path)? {
            found.push(certificate);
        }
    }
    if found.is_empty() {
        bail!("{path} has no certificate in PEM");
    }
    Ok(found)
}

fn tls<'s>(setting: impl Fn(&str) -> Option<&'s str>) -> Result<TlsConfig> {
    let roots = setting("ca").map(certificates).transpose()?;
    let own = match (setting("certificate"), setting("key")) {
        (Some(certificate), Some(key)) => {
            let key = PrivateKey::from_pem(&std::fs::read(key).at(|| key)?).at(|| key)?;
            Some(ClientCert::new_with_certs(&certificates(certificate)?, key))
        }
        (None, None) => None,
        _ => bail!("set both `registry.certificate` and `registry.key`"),
    };
    let roots =
        roots.map_or(RootCerts::PlatformVerifier, |roots| RootCerts::new_with_certs(&roots));
    Ok(TlsConfig::builder()
        .provider(TlsProvider::NativeTls)
        .root_certs(roots)
        .client_cert(own)
        .build())
}

impl Registry {
    /// `settings` are those of the section `[kafka]`.
    pub fn new(url: &str, settings: &BTreeMap<String, Secret>) -> Result<Self> {
        let own = settings.keys().filter_map(|key| key.strip_prefix(SETTINGS_PREFIX));
        if let Some(key) = own.into_iter().find(|key| !SETTINGS.contains(key)) {
            bail!("there is no setting `{SETTINGS_PREFIX}{key}`; {}", choices(key, SETTINGS));
        }
        if url.contains('@') {
            bail!(
                "the registry's URL takes no user or password; set `registry.user` and `registry.password` in [kafka]"
            );
        }
        if !url.parse::<Uri>().is_ok_and(|url| {
            matches!(url.scheme_str(), Some("http" | "https")) && url.query().is_none()
        }) {
            bail!("write `registry` like http://localhost:8081");
        }
        let setting =
            |name: &str| settings.get(&format!("{SETTINGS_PREFIX}{name}")).map(Secret::expose);
        let authorization = match (setting("user"), setting("password"), setting("token")) {
            (None, None, None) => None,
            (Some(user), Some(password), None) => {
                Some(format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))))
            }
            (None, None, Some(token)) => Some(format!("Bearer {}", token.trim())),
            _ => bail!("set `registry.user` and `registry.password`, or else `registry.token`"),
        };
        let config =
            Agent::config_builder().http_status_as_error(false).timeout_global(Some(REQUEST_TIME));
        Ok(Self {
            url: url.trim_end_matches('/').to_owned(),
            agent: config.tls_config(tls(setting)?).build().into(),
            authorization: authorization
                .map(HeaderValue::try_from)
                .transpose()
                .at(|| "`registry.token`")?,
        })
    }

    /// `None` if the registry says that it has no such thing.
    fn call<T: DeserializeOwned>(
        &self,
        path: &str,
        body: Option<&serde_json::Value>,
    ) -> Result<Option<T>> {
        let attempt = || {
            let mut request = Request::builder().uri(format!("{}/{path}", self.url));
            request = request
                .header("Accept", "application/vnd.schemaregistry.v1+json, application/json");
            if let Some(authorization) = &self.authorization {
                request = request.header("Authorization", authorization);
            }
            let reply = match body {
                None => self.agent.run(request.body(())?),
                Some(body) => {
                    let request = request
                        .method("POST")
                        .header("Content-Type", "application/vnd.schemaregistry.v1+json");
                    self.agent.run(request.body(body.to_string())?)
                }
            };
            let mut reply = reply.map_err(unreached)?;
            let text = reply.body_mut().read_to_vec().map_err(unreached)?;
            understood(reply.status().as_u16(), &text)
        };
        attempt().at(|| format!("the registry {}", self.url))
    }

    pub(crate) fn by_id(&self, id: SchemaId) -> Result<Option<Source>> {
        self.source(&id.path())
    }

    pub(crate) fn latest(&self, subject: &str) -> Result<Option<Source>> {
        self.source(&format!("{}/versions/latest", subject_path(subject)))
    }

    fn source(&self, path: &str) -> Result<Option<Source>> {
        let Some(Stored { schema, kind, references }) = self.call(path, None)? else {
            return Ok(None);
        };
        let mut imports = Vec::new();
        self.fetch_imports(references.unwrap_or_default(), &mut BTreeSet::new(), &mut imports)?;
        Ok(Some(Source { kind: kind.unwrap_or_default(), text: schema, imports }))
    }

    fn fetch_imports(
        &self,
        references: Vec<Reference>,
        seen: &mut BTreeSet<Reference>,
        imports: &mut Vec<(String, String)>,
    ) -> Result {
        for reference in references {
            if !seen.insert(reference.clone()) {
                continue;
            }
            if seen.len() > MOST_REFERENCES {
                bail!("a schema is past the limit of {MOST_REFERENCES} references");
            }
            let Reference { name, subject, version } = reference;
            // A schema goes on using a version that has been deleted since.
            let path = format!("{}/versions/{version}?deleted=true", subject_path(&subject));
            let Some(Stored { schema, references, .. }) = self.call(&path, None)? else {
                bail!(
                    "a schema refers to version {version} of `{subject}`, which the registry lacks; register it again"
                );
            };
            self.fetch_imports(references.unwrap_or_default(), seen, imports)?;
            imports.push((name, schema));
        }
        Ok(())
    }

    /// Looks a schema up under a subject, and registers it if it is not there and `may_register`.
    pub(crate) fn id_of(
        &self,
        subject: &str,
        kind: SchemaKind,
        text: &str,
        may_register: bool,
    ) -> Result<u32> {
        let path = subject_path(subject);
        let body = json!({ "schema": text, "schemaType": kind });
        let found = match self.call::<Registered>(&path, Some(&body))? {
            None if may_register => self.call(&format!("{path}/versions"), Some(&body))?,
            found => found,
        };
        let Some(Registered { id }) = found else {
            bail!(
                "the registry lacks this schema; register it, or take `register=false` out:\n{text}"
            );
        };
        Ok(id)
    }
}

fn unreached(error: ureq::Error) -> Error {
    let is_refused = error.to_string().contains("certificate verify failed");
    match is_refused {
        true => Error::new(ErrorKind::Permanent, format!("{error}; set `registry.ca` in [kafka]")),
        false => Error::new(ErrorKind::Network, error.to_string()),
    }
}

fn understood<T: DeserializeOwned>(status: u16, text: &[u8]) -> Result<Option<T>> {
    const NO_REGISTRY: &str = "it does not answer as a schema registry does; check its URL";
    if status == 200 {
        return serde_json::from_slice(text)
            .map_err(|error| Error::new(ErrorKind::Permanent, format!("{NO_REGISTRY} ({error})")));
    }
    let Refusal { error_code, message } = serde_json::from_slice(text).unwrap_or_default();
    let message = shorten(message, 2000);
    match (status, error_code) {
        (404, Some(40400..40500)) => Ok(None),
        (404, _) => bail!("{NO_REGISTRY}"),
        (401 | 403, _) => bail!(
            "it refuses the credentials ({status}); set `registry.user` and `registry.password`, or `registry.token`, in [kafka]"
        ),
        (409, _) => bail!(
            "the schema is incompatible with the subject's; make each new field an `Option`, or write to another topic ({message})"
        ),
        (408 | 429 | 500.., _) => {
            Err(Error::new(ErrorKind::Transient, format!("it answers {status} {message}")))
        }
        _ => bail!("it answers {status} {message}"),
    }
}
