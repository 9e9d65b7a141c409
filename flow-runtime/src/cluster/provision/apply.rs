//! Looking at what exists, and creating the rest. Nothing is altered or dropped.

use std::time::{Duration, Instant};

use flow_core::error::Place;
use flow_core::wording::counted;
use flow_core::yson::{Map, Yson};
use flow_core::{Result, bail};
use flow_yt::{Clusters, Proxy, RichPath};

use super::fit;
use super::objects::{Objects, Registration};
use super::table::{Layout, Table, Usage};

/// A cluster refuses every command for a pipeline that has another.
pub const FORMAT_VERSION: (&str, i64) = ("pipeline_format_version", 1);
/// The attributes that give a table its role.
const ROLES: [&str; 3] = ["dynamic", "treat_as_queue_consumer", "treat_as_queue_producer"];
const MOUNTING: Duration = Duration::from_secs(180);
/// For so long a transaction that a killed run has left keeps the next one out.
const TRANSACTION_MILLIS: i64 = 120_000;

struct Run<'a> {
    objects: &'a Objects,
    clusters: Clusters,
    tell: &'a mut dyn FnMut(String) -> Result,
}

/// `tell` is given each change once it is made. `address` stands in for `cluster_url`.
pub fn apply(
    objects: &Objects,
    address: Option<&str>,
    tell: &mut dyn FnMut(String) -> Result,
) -> Result {
    let mut run = Run { objects, clusters: objects.connect(address)?, tell };
    let missing = run.survey("nothing was changed")?;
    let is_missing = |table: &&Table| missing.contains(&&table.at);

    if missing.contains(&&objects.node) {
        run.create_node()?;
    }
    run.create_together(&Vec::from_iter(objects.inner.iter().filter(is_missing)))?;
    for table in objects.tables.iter().filter(is_missing) {
        run.create(table)?;
    }
    if !missing.is_empty() {
        // Two spellings may name one table, and another program may have made one meanwhile.
        run.survey("the others were created")?;
    }
    run.mount()?;
    objects.registrations.iter().try_for_each(|registration| run.register(registration))
}

impl<'a> Run<'a> {
    fn tables(&self) -> impl Iterator<Item = &'a Table> + Clone + use<'a> {
        self.objects.inner.iter().chain(&self.objects.tables)
    }

    /// What is missing. It fails if anything that exists does not fit.
    fn survey(&self, outcome: &str) -> Result<Vec<&'a RichPath>> {
        let mut missing = Vec::new();
        let mut misfits = Vec::new();
        let node = &self.objects.node;
        let (attribute, version) = FORMAT_VERSION;
        if !self.clusters.of(node).exists(&node.path)? {
            missing.push(node);
        } else if self.clusters.of(node).attribute(&node.path, attribute)? != Some(version) {
            misfits.push(format!("{node}, the pipeline: its `@{attribute}` is not {version}, as after a `hand-over` that has to be run again"));
        }

        for table in self.tables() {
            let proxy = self.clusters.of(&table.at);
            let differences = match table.usage {
                _ if proxy.exists(&table.at.path)? => differences(proxy, table).at(|| &table.at)?,
                _ if missing.contains(&&table.at) => continue,
                Usage::Unknown { fix } => vec![format!("it does not exist; {fix}")],
                _ => {
                    missing.push(&table.at);
                    continue;
                }
            };
            let placed = |difference| format!("{}, {}: {difference}", table.at, table.purpose);
            misfits.extend(differences.into_iter().map(placed));
        }
        if !misfits.is_empty() {
            bail!(
                "the cluster differs from the pipeline in {}, and {outcome}; alter those objects, or choose other paths:\n  - {}",
                counted(misfits.len(), "way"),
                misfits.join("\n  - ")
            );
        }
        Ok(missing)
    }

    fn create_node(&mut self) -> Result {
        let node = &self.objects.node;
        let (attribute, version) = FORMAT_VERSION;
        // A cluster would make the tables of its own version, which may not be those of Flow's.
        let attributes =
            Map::from_iter([(attribute, Yson::from(version)), ("initialize_tables", false.into())]);
        self.clusters.of(node).post("create", creation("pipeline", node, attributes))?;
        (self.tell)(format!("created {node}, the pipeline"))
    }

    /// A controller must find all its tables or none.
    fn create_together(&mut self, tables: &[&Table]) -> Result {
        if tables.is_empty() {
            return Ok(());
        }
        let proxy = self.clusters.of(&self.objects.node);
        let started =
            proxy.post("start_transaction", Map::from_iter([("timeout", TRANSACTION_MILLIS)]))?;
        let id = started.get("transaction_id").ok_or("the cluster started no transaction")?;
        let transaction = Map::from_iter([("transaction_id", id.clone())]);

        let created = tables.iter().try_for_each(|table| {
            let mut parameters = creation("table", &table.at, table.attributes.clone());
            parameters.insert("transaction_id", id.clone());
            proxy.post("create", parameters).map(drop)
        });
        if created.is_err()
            && let Err(error) = proxy.post("abort_transaction", transaction.clone())
        {
            tracing::warn!("{error}; the transaction ends by itself in two minutes");
        }
        created?;
        proxy.post("commit_transaction", transaction)?;
        tables
            .iter()
            .try_for_each(|table| (self.tell)(format!("created {}, {}", table.at, table.purpose)))
    }

    fn create(&mut self, table: &Table) -> Result {
        let proxy = self.clusters.of(&table.at);
        if proxy.exists(&table.at.path)? {
            return Ok(());
        }
        proxy.post("create", creation("table", &table.at, table.attributes.clone()))?;
        (self.tell)(format!("created {}, {}", table.at, table.purpose))
    }

    fn mount(&mut self) -> Result {
        let mut mounting = Vec::new();
        for Table { at, .. } in self.tables() {
            let proxy = self.clusters.of(at);
            match tablet_state(proxy, at)?.as_str() {
                "mounted" | "frozen" => continue,
                "unmounted" => {
                    _ = proxy.post("mount_table", Map::from_iter([("path", at.path.as_str())]))?
                }
                _ => {}
            }
            if !mounting.contains(&at) {
                mounting.push(at);
            }
        }

        let started = Instant::now();
        for at in mounting {
            while tablet_state(self.clusters.of(at), at)? != "mounted" {
                if started.elapsed() > MOUNTING {
                    bail!(
                        "{at} is not mounted after {MOUNTING:?}; see to its tablet cell bundle, and run this again"
                    );
                }
                std::thread::sleep(Duration::from_millis(100));
            }
            (self.tell)(format!("mounted {at}"))?;
        }
        Ok(())
    }

    /// A vital consumer keeps the queue from being trimmed past it.
    fn register(&mut self, Registration { queue, consumer }: &Registration) -> Result {
        let proxy = self.clusters.of(queue);
        let spelled = self.clusters.spell(consumer, queue)?;
        let mut pair =
            Map::from_iter([("queue_path", queue.path.as_str()), ("consumer_path", &spelled)]);
        let listed = proxy.query("list_queue_consumer_registrations", pair.clone())?;
        if let Some(existing) = listed.as_list().and_then(<[Yson]>::first) {
            if existing.get("vital") != Some(&true.into()) {
                tracing::warn!(
                    "{consumer} is not a vital consumer of {queue}, so rows may be trimmed before they are read"
                );
            }
            return Ok(());
        }
        pair.insert("vital", true);
        proxy.post("register_queue_consumer", pair)?;
        (self.tell)(format!("registered {consumer} for {queue}"))
    }
}

fn creation(kind: &str, at: &RichPath, attributes: Map) -> Map {
    Map::from_iter([
        ("type", Yson::from(kind)),
        ("path", at.path.as_str().into()),
        ("attributes", attributes.into()),
        ("recursive", true.into()),
        ("ignore_existing", true.into()),
    ])
}

fn tablet_state(proxy: &Proxy, at: &RichPath) -> Result<String> {
    Ok(proxy.attribute(&at.path, "tablet_state")?.unwrap_or_default())
}

/// How a table that exists falls short. Each goes on a sentence about it.
pub fn differences(proxy: &Proxy, table: &Table) -> Result<Vec<String>> {
    for role in ROLES.iter().filter(|role| table.attributes.get(role).is_some()) {
        if proxy.attribute(&table.at.path, role)? != Some(true) {
            return Ok(vec![format!("it is not a table with `@{role}` set")]);
        }
    }
    let schema: Yson = proxy.attribute(&table.at.path, "schema")?.ok_or("it has no schema")?;
    let mut differences = fit::differences(table, &Layout::read(&schema)?);
    let is_only_read = matches!(
        table.usage,
        Usage::Record { is_written: false, .. } | Usage::Stream { is_written: false }
    );
    if !is_only_read && tablet_state(proxy, &table.at)? == "frozen" {
        differences.push("it is frozen, and takes no writes".to_owned());
    }
    Ok(differences)
}
