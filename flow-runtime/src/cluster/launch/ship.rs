//! What a launch adds to the config, so that a worker can start this binary.

use flow_core::Result;
use flow_core::assembly::Pipeline;
use flow_core::spec::section;
use flow_core::yson::{Map, Yson};

use super::config::{is_vanilla, manager};
use super::environment::Environment;

/// This binary's name in a worker's sandbox.
const SHIPPED: &str = "rust_companion";
/// The worker's own two, and the companion's. A fourth is for its monitoring.
const LEAST_PORTS: i64 = 3;

/// Tells the config how to start this binary as the companion, and with vanilla jobs to ship it.
pub fn ship(pipeline: &mut Pipeline, environment: &Environment) -> Result {
    let Some(id) = manager(pipeline) else { return Ok(()) };
    let is_vanilla = is_vanilla(pipeline);
    let document = &mut pipeline.document;
    let entrypoint = ["spec", "resources", &id, "parameters", "entrypoint"];
    let env = [&entrypoint[..], &["env"]].concat();

    for (name, value) in &environment.plain {
        set_default(document, &env, name, value.as_str().into());
    }
    if !is_vanilla {
        return Ok(());
    }

    let mut is_shipped = false;
    section(document, &entrypoint, |entrypoint| is_shipped = claim_executable(entrypoint));
    if is_shipped {
        let binary = std::env::current_exe()?.into_os_string().into_encoded_bytes();
        set_default(document, &["vanilla", "worker", "local_files"], SHIPPED, Yson::String(binary));
    }

    section(document, &["vanilla", "worker"], reserve_ports);
    for (name, _) in &environment.secret {
        section(document, &["vanilla"], |vanilla| list_secret(vanilla, name));
    }
    Ok(())
}

fn set_default(document: &mut Yson, path: &[&str], key: &str, value: Yson) {
    section(document, path, |map| {
        map.get_or_insert(key, value);
    });
}

/// Makes the shipped binary the executable, unless the config names another. Says whether it did.
fn claim_executable(entrypoint: &mut Map) -> bool {
    let ours = format!("./{SHIPPED}");
    let given = entrypoint.get("executable").and_then(Yson::as_str);
    let is_ours = given.is_none_or(|given| given.trim().is_empty() || given == ours);
    if is_ours {
        entrypoint.insert("executable", ours.as_str());
    }
    is_ours
}

fn reserve_ports(worker: &mut Map) {
    let given = worker.get("port_count").and_then(|count| count.parse::<i64>().ok());
    if given.is_none_or(|count| count < LEAST_PORTS) {
        worker.insert("port_count", LEAST_PORTS + 1);
    }
}

fn list_secret(vanilla: &mut Map, variable: &str) {
    let variable = Yson::from(variable);
    if let Yson::List(listed) = vanilla.get_or_insert("secret_env", Yson::List(Vec::new()))
        && !listed.contains(&variable)
    {
        listed.push(variable);
    }
}
