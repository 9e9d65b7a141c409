//! What a launch adds to the config, so that a worker can start this binary.

use flow_core::Result;
use flow_core::spec::{Pipeline, section};
use flow_core::yson::{Map, Yson};

use super::config::{is_vanilla, manager};
use super::environment::Environment;

/// This binary's name in a worker's sandbox.
const SHIPPED: &str = "rust_companion";
/// The worker's own two, the companion's, and its monitoring.
const PORTS: i64 = 4;

/// Tells the config how to start this binary as the companion, and with vanilla jobs to ship it.
pub fn ship(pipeline: &mut Pipeline, environment: &Environment) -> Result {
    let (Some(id), is_vanilla) = (manager(pipeline), is_vanilla(pipeline)) else { return Ok(()) };
    let (document, entrypoint) =
        (&mut pipeline.document, ["spec", "resources", &id, "parameters", "entrypoint"]);
    for (name, value) in &environment.plain {
        section(document, &[&entrypoint[..], &["env"]].concat(), |env| {
            _ = env.get_or_insert(name.as_str(), value.as_str())
        });
    }
    if !is_vanilla {
        return Ok(());
    }
    let (ours, mut is_shipped) = (format!("./{SHIPPED}"), false);
    section(document, &entrypoint, |entrypoint| {
        is_shipped = entrypoint
            .get("executable")
            .and_then(Yson::as_str)
            .is_none_or(|given| given.trim().is_empty() || given == ours);
        if is_shipped {
            entrypoint.insert("executable", ours.as_str());
        }
    });
    if is_shipped {
        let binary = std::env::current_exe()?.into_os_string().into_encoded_bytes();
        section(document, &["vanilla", "worker", "local_files"], |files| {
            _ = files.get_or_insert(SHIPPED, Yson::String(binary))
        });
    }
    // Older workers start no process without this; newer ones do not know it.
    section(document, &entrypoint[..4], |parameters| {
        _ = parameters.get_or_insert("run_process", true)
    });
    section(document, &["vanilla", "worker"], |worker| {
        if worker
            .get("port_count")
            .and_then(|count| count.parse::<i64>().ok())
            .is_none_or(|count| count < PORTS)
        {
            worker.insert("port_count", PORTS);
        }
    });
    for (name, _) in &environment.secret {
        section(document, &["vanilla"], |vanilla: &mut Map| {
            match vanilla.get_or_insert("secret_env", Yson::List(Vec::new())) {
                Yson::List(names) if !names.contains(&name.as_str().into()) => {
                    names.push(name.as_str().into())
                }
                _ => {}
            }
        });
    }
    Ok(())
}
