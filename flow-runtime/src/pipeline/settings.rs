//! The layers of the configuration, and handing the result on to a companion.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use flow_core::definition::{Recipe, Registry};
use flow_core::error::Place;
use flow_core::settings::{Secret, Settings, variable_of};
use flow_core::wording::choices;
use flow_core::{Result, bail};
use toml::{Table, Value};

use crate::cluster::launch::Environment;

/// What a launch sets for its companion: the keys in force, but for secrets, as a JSON object.
const LAUNCHED: &str = "FLOW_LAUNCH_SETTINGS";

/// Which layers there are, besides the variables.
#[derive(Clone, Debug, Default)]
pub struct Layers {
    /// In place of `flow.toml`.
    pub settings: Option<PathBuf>,
    pub profile: Option<String>,
    pub set: Vec<(String, String)>,
}

/// Lowest first: the file, its profile, variables, `--set`. A launch's settings replace the file's,
/// and win over inherited variables, which they have already taken into account.
pub fn load(layers: &Layers, default_file: Option<&Path>) -> Result<Settings> {
    let mut settings = Settings::default();
    let path = layers.settings.as_deref().or(default_file).unwrap_or(Path::new("flow.toml"));
    let launched = std::env::var(LAUNCHED).ok();
    if launched.is_none() {
        let profile = layers.profile.clone().or(std::env::var("FLOW_PROFILE").ok());
        if layers.settings.is_some() || profile.is_some() || path.exists() {
            read_file(path, profile.as_deref(), &mut settings).at(|| path.display())?;
        }
    }

    read_variables(&mut settings);
    if let Some(launched) = launched {
        read_launched(&launched, &mut settings)?;
    }
    for (key, text) in &layers.set {
        settings.set(key, text.clone(), "--set");
    }
    Ok(settings)
}

fn read_variables(settings: &mut Settings) {
    for (name, value) in std::env::vars_os() {
        let name = name.to_string_lossy();
        if let Some(key) = name.strip_prefix("FLOW_").filter(|key| key.contains("__")) {
            let key = key.to_lowercase().replace("__", ".");
            settings.set(&key, value.to_string_lossy().into_owned(), &name);
        }
    }
}

fn read_launched(json: &str, settings: &mut Settings) -> Result {
    let launched: BTreeMap<String, String> = serde_json::from_str(json).at(|| LAUNCHED)?;
    for (key, text) in launched {
        settings.set(&key, text, "the launch");
    }
    Ok(())
}

fn parse_toml(text: &str) -> Result<Table> {
    // The parser's own report would quote the line, which may hold a secret.
    text.parse().map_err(|error: toml::de::Error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        let line = before.matches('\n').count() + 1;
        format!("line {line}: {}", error.message()).into()
    })
}

fn read_file(path: &Path, profile: Option<&str>, settings: &mut Settings) -> Result {
    let mut table = parse_toml(&std::fs::read_to_string(path)?)?;
    let mut profiles = match table.remove("profile") {
        None => Table::new(),
        Some(Value::Table(profiles)) => profiles,
        Some(_) => {
            bail!("`profile` holds sections such as [profile.prod.run]; choose one with --profile")
        }
    };
    flatten("", Value::Table(table), &path.display().to_string(), settings)?;

    let Some(name) = profile else { return Ok(()) };
    let Some(chosen) = profiles.remove(name) else {
        let names = profiles.keys().map(String::as_str);
        bail!("there is no profile `{name}`; {}", choices(name, names));
    };
    flatten("", chosen, &format!("{}, profile `{name}`", path.display()), settings)
}

fn flatten(key: &str, value: Value, source: &str, settings: &mut Settings) -> Result {
    let text = match value {
        Value::Table(table) => {
            for (name, value) in table {
                flatten(format!("{key}.{name}").trim_start_matches('.'), value, source, settings)?;
            }
            return Ok(());
        }
        Value::String(text) => text,
        Value::Datetime(time) => time.to_string(),
        other => serde_json::to_string(&other)?,
    };
    settings.set(key, text, source);
    Ok(())
}

/// The sections that the application's own types read.
fn own_sections(registry: &Registry) -> impl Iterator<Item = &'static str> {
    registry.components.values().filter_map(|component| {
        if let Recipe::Config(prefix, _) = component.recipe { Some(prefix) } else { None }
    })
}

/// Refuses a key that nothing reads.
pub fn check_sections(settings: &Settings, registry: &Registry) -> Result {
    let known = own_sections(registry).chain(["run", "log", "companion", "kafka"]);
    settings.expect_only(&Vec::from_iter(known))
}

/// Takes librdkafka's keys out, so that no launch passes them on, unless the application has a
/// section of that name. A binary with no code cannot tell, and leaves them for its companion.
pub fn take_kafka(settings: &mut Settings, registry: &Registry) -> BTreeMap<String, Secret> {
    let is_under = |key: &str, section: &str| {
        key.strip_prefix(section).is_some_and(|rest| rest.starts_with('.'))
    };
    let mut taken = BTreeMap::new();
    settings.values.retain(|key, setting| {
        let is_own = own_sections(registry).any(|section| is_under(key, section));
        let Some(name) = key.strip_prefix("kafka.").filter(|_| !is_own) else { return true };
        taken.insert(name.to_owned(), setting.text.as_str().into());
        registry.computations.is_empty()
    });
    taken
}

/// `settings` must have been read, so that its secrets are known.
pub fn environment(settings: &Settings) -> Result<Environment> {
    let mut environment = Environment::default();
    let mut plain = BTreeMap::new();
    for (key, setting) in &settings.values {
        if key.starts_with("run.") {
            continue;
        }
        if settings.secrets.contains(key) {
            environment.secret.push((variable_of(key), setting.text.clone()));
        } else {
            plain.insert(key, &setting.text);
        }
    }

    environment
        .secret
        .extend(settings.unset_secrets().map(|key| (variable_of(key), String::new())));
    environment.secret.sort();

    if !plain.is_empty() {
        environment.plain.push((LAUNCHED.to_owned(), serde_json::to_string(&plain)?));
    }
    Ok(environment)
}
