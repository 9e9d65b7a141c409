//! The layers of the configuration, and handing the result on to a companion.

use std::collections::BTreeMap;
use std::path::Path;

use flow_core::definition::{Recipe, Registry};
use flow_core::error::Place;
use flow_core::settings::{Settings, variable_of};
use flow_core::wording::choices;
use flow_core::{Result, bail};
use toml::{Table, Value};

use super::cli::Layers;
use crate::cluster::launch::Environment;

/// What a launch sets for its companion: the keys in force, but for secrets, as a JSON object.
const LAUNCHED: &str = "FLOW_LAUNCH_SETTINGS";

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

    for (name, value) in std::env::vars_os() {
        let name = name.to_string_lossy();
        if let Some(key) = name.strip_prefix("FLOW_").filter(|key| key.contains("__")) {
            settings.set(
                &key.to_lowercase().replace("__", "."),
                value.to_string_lossy().into_owned(),
                &name,
            );
        }
    }
    for (key, text) in
        serde_json::from_str::<BTreeMap<String, String>>(launched.as_deref().unwrap_or("{}"))
            .at(|| LAUNCHED)?
    {
        settings.set(&key, text, "the launch");
    }
    layers.set.iter().for_each(|(key, text)| settings.set(key, text.clone(), "--set"));
    Ok(settings)
}

fn read_file(path: &Path, profile: Option<&str>, settings: &mut Settings) -> Result {
    let text = std::fs::read_to_string(path)?;
    // The parser's own report would quote the line, which may hold a secret.
    let mut table: Table = text.parse().map_err(|error: toml::de::Error| {
        let line = error
            .span()
            .and_then(|span| text.get(..span.start))
            .map_or(1, |before| before.matches('\n').count() + 1);
        format!("line {line}: {}", error.message())
    })?;
    let mut profiles = match table.remove("profile") {
        None => Table::new(),
        Some(Value::Table(profiles)) => profiles,
        Some(_) => {
            bail!("`profile` holds sections such as [profile.prod.run]; choose one with --profile")
        }
    };
    flatten("", Value::Table(table), &path.display().to_string(), settings)?;
    let Some(name) = profile else { return Ok(()) };
    let chosen = profiles.remove(name).ok_or_else(|| {
        format!(
            "there is no profile `{name}`; {}",
            choices(name, profiles.keys().map(String::as_str))
        )
    })?;
    flatten("", chosen, &format!("{}, profile `{name}`", path.display()), settings)
}

fn flatten(key: &str, value: Value, source: &str, settings: &mut Settings) -> Result {
    let text = match value {
        Value::Table(table) => {
            return table.into_iter().try_for_each(|(name, value)| {
                flatten(format!("{key}.{name}").trim_start_matches('.'), value, source, settings)
            });
        }
        Value::String(text) => text,
        Value::Datetime(time) => time.to_string(),
        other => serde_json::to_string(&other)?,
    };
    settings.set(key, text, source);
    Ok(())
}

/// Refuses a key that nothing reads.
pub fn check_sections(settings: &Settings, registry: &Registry) -> Result {
    let own = registry.components.values().filter_map(|component| {
        if let Recipe::Config(prefix, _) = component.recipe { Some(prefix) } else { None }
    });
    settings.expect_only(&Vec::from_iter(own.chain(["run", "log", "companion"])))
}

/// `settings` must have been read, so that its secrets are known.
pub fn environment(settings: &Settings) -> Result<Environment> {
    let passed = settings
        .values
        .iter()
        .filter(|(key, _)| !key.starts_with("run."))
        .map(|(key, setting)| (key, &setting.text));
    let (secret, plain): (BTreeMap<_, _>, BTreeMap<_, _>) =
        passed.partition(|(key, _)| settings.secrets.contains(*key));
    let secret = secret.into_iter().map(|(key, text)| (variable_of(key), text.clone())).collect();
    Ok(Environment {
        plain: Vec::from_iter(
            (!plain.is_empty()).then_some((LAUNCHED.to_owned(), serde_json::to_string(&plain)?)),
        ),
        secret,
    })
}
