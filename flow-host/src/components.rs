//! Building components in the order of their needs, and shutting them down in reverse.

use std::sync::Arc;

use flow_core::Result;
use flow_core::definition::{ComponentDefinition, ComponentType, Components, Recipe, Registry};
use flow_core::error::Place;
use flow_core::seam::{Wiring, catch_panic};
use flow_core::settings::Settings;
use flow_core::spec::Problems;

use super::reactor::Reactor;

/// A walk along the dependencies.
struct Order<'a> {
    registry: &'a Registry,
    given: &'a Components,
    chain: Vec<String>,
    sorted: Vec<&'static ComponentDefinition>,
}

impl Order<'_> {
    fn visit(&mut self, wanted: ComponentType) -> Result {
        if self.given.0.contains_key(&wanted.id)
            || self.sorted.iter().any(|done| done.provides.id == wanted.id)
        {
            return Ok(());
        }
        let name = format!("`{}`", (wanted.name)());
        let is_cycle = self.chain.contains(&name);
        self.chain.push(name.clone());
        let chain = self.chain.join(" -> ");
        let mut providers = self
            .registry
            .components
            .values()
            .filter(|component| component.provides.id == wanted.id);
        let component = match (providers.next(), providers.next()) {
            _ if is_cycle => {
                Err(format!("components need each other: {chain}; take one dependency out"))
            }
            (Some(&only), None) => Ok(only),
            (Some(a), Some(b)) => Err(format!(
                "{name} is provided twice, at {} and at {}: {chain}; keep one, or choose with `App::provide`",
                a.location, b.location
            )),
            (None, _) => Err(format!(
                "nothing provides {name}: {chain}; mark it, or a function that returns it, `#[flow_component]`"
            )),
        }?;
        for &need in component.needs {
            self.visit(need)?;
        }
        self.chain.pop();
        self.sorted.push(component);
        Ok(())
    }
}

/// What to build, in order. A component that only a replaced one needs is left out.
fn order(
    registry: &Registry,
    given: &Components,
    only: Option<&str>,
    problems: &mut Problems,
) -> Vec<&'static ComponentDefinition> {
    let mut order = Order { registry, given, chain: Vec::new(), sorted: Vec::new() };
    let computations = registry
        .computations
        .values()
        .filter(|computation| only.is_none_or(|id| id == computation.id));
    let needed = computations.flat_map(|computation| {
        computation
            .components
            .iter()
            .map(|&need| (vec![format!("computation `{}`", computation.id)], need))
    });
    let all = || {
        registry.components.values().map(|component| component.provides).filter(|_| only.is_none())
    };
    let is_needed = |wanted: &ComponentType| {
        registry.components.values().flat_map(|other| other.needs).any(|need| need.id == wanted.id)
    };
    let roots =
        all().filter(|component| !is_needed(component)).map(|component| (Vec::new(), component));
    for (chain, wanted) in needed.chain(roots) {
        order.chain = chain;
        order.visit(wanted).unwrap_or_else(|error| problems.error("", error));
    }
    let count = order.sorted.len();
    // A cycle that nothing else needs has no root.
    if problems.errors().next().is_none() && given.0.is_empty() {
        order.chain.clear();
        for wanted in all() {
            if let Err(error) = order.visit(wanted) {
                problems.error("", error);
                break;
            }
        }
    }
    order.sorted.truncate(count);
    order.sorted
}

/// Finds all that would stop start-up, and reads the configuration, but builds nothing.
pub fn check_components(
    registry: &Registry,
    given: &Components,
    settings: &mut Settings,
    problems: &mut Problems,
) {
    order(registry, given, None, problems);
    for component in registry
        .components
        .values()
        .filter(|component| !given.0.contains_key(&component.provides.id))
    {
        if let Recipe::Config(prefix, read) = component.recipe {
            read(settings, prefix).map(drop).unwrap_or_else(|error| problems.error("", error));
        }
    }
}

/// The components of one application.
pub struct Container {
    components: Components,
    built: Vec<&'static ComponentDefinition>,
    pub reactor: Arc<Reactor>,
}

impl Container {
    /// Builds what `given` lacks: all of it, or what the computation `only` needs.
    pub fn build(
        registry: &Registry,
        given: &Components,
        only: Option<&str>,
        settings: &mut Settings,
        reactor: Arc<Reactor>,
    ) -> Result<Self> {
        let mut problems = Problems::default();
        let sorted = order(registry, given, only, &mut problems);
        problems.into_result()?;
        let mut container = Self { components: given.clone(), built: Vec::new(), reactor };
        for component in sorted {
            let value = match component.recipe {
                Recipe::Config(prefix, read) => read(settings, prefix)?,
                Recipe::Factory(make) => catch_panic(|| {
                    container.reactor.handle()?.block_on(make(&container.components))
                })
                .at(|| {
                    format!("component `{}` at {}", (component.provides.name)(), component.location)
                })?,
            };
            container.components.0.insert(component.provides.id, value.into());
            container.built.push(component);
        }
        Ok(container)
    }

    /// What every computation is wired with, before its own parameters and resources.
    pub fn wiring(&self) -> Wiring {
        Wiring {
            components: self.components.clone(),
            sleep: Some(|time| Box::pin(tokio::time::sleep(time))),
            ..Wiring::default()
        }
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        while let Some(component) = self.built.pop() {
            let shut_down = |shutdown: fn(&Components) -> flow_core::BoxFuture<'_, Result>| {
                catch_panic(|| self.reactor.handle()?.block_on(shutdown(&self.components)))
            };
            if let Some(Err(error)) = component.shutdown.map(shut_down) {
                tracing::error!("shutting down `{}`: {error}", (component.provides.name)());
            }
            self.components.0.remove(&component.provides.id);
        }
    }
}
