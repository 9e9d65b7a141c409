use flow_runtime::prelude::*;
use flow_runtime::testing::{TestComputation, TestPipeline};

use crate::{Item, Note, assert_fails, item, note, texts};

trait Greeter: Send + Sync {
    fn greet(&self) -> String;
}

impl Greeter for &'static str {
    fn greet(&self) -> String {
        (*self).into()
    }
}

struct Database;

#[flow_component]
fn unreachable_database() -> Result<Database> {
    Err("no route to the database".into())
}

#[flow_component]
fn stored_greeter(_: Arc<Database>) -> Arc<dyn Greeter> {
    Arc::new("stored")
}

#[flow_component]
async fn plain_greeter() -> Arc<dyn Greeter> {
    Arc::new("plain")
}

#[flow_component]
fn circular_database(_: Arc<dyn Greeter>) -> Database {
    Database
}

#[flow_computation(id = "greet", key = ["key"])]
fn greet(_: Item, greeter: Arc<dyn Greeter>, notes: Stream<Note>, out: &mut Output) {
    out.emit(notes, &note(greeter.greet()));
}

fn app() -> App {
    App::new().computation::<greet>()
}

#[test]
fn a_missing_ambiguous_or_cyclic_dependency_is_shown_with_its_chain() {
    let chain = "computation `greet` -> `dyn library::components::Greeter` -> `library::components::Database`";
    assert_fails(
        TestPipeline::new(app().component::<stored_greeter>()),
        &["nothing provides", chain],
    );
    assert_fails(
        TestPipeline::new(app().component::<stored_greeter>().component::<circular_database>()),
        &["need each other", &format!("{chain} -> `dyn")],
    );
    assert_fails(
        TestPipeline::new(app().component::<stored_greeter>().component::<plain_greeter>()),
        &["provided twice", "components.rs:"],
    );
}

#[test]
fn a_replaced_component_is_not_built_and_nor_is_what_only_it_needs() -> Result {
    let real = || app().component::<stored_greeter>().component::<unreachable_database>();
    assert_fails(TestPipeline::new(real()), &["no route to the database"]);
    let mut pipeline = TestPipeline::new(real().provide::<dyn Greeter>(Arc::new("fake")))?;
    pipeline.send(&item("a", 1))?;
    assert_eq!(texts(pipeline.output()?), ["fake"]);
    let mut test = TestComputation::new::<greet>(app().component::<plain_greeter>())?;
    assert_eq!(texts(test.send(&item("a", 1))?.output::<Note>()?), ["plain"]);
    Ok(())
}
