use std::sync::atomic::{AtomicU64, Ordering};

use flow_runtime::prelude::*;
use flow_runtime::testing::{TestComputation, TestPipeline};

use crate::{Item, Note, assert_fails, item, note, texts};

#[derive(Default)]
struct Calls(AtomicU64);

#[flow_computation(id = "unsteady", key = ["key"], swift)]
fn unsteady(item: Item, calls: &Arc<Calls>, notes: Stream<Note>, out: &mut Output) {
    out.emit(notes, &note(calls.0.fetch_add(item.n as u64, Ordering::Relaxed)));
}

#[test]
fn a_swift_computation_that_differs_between_two_runs_fails() -> Result {
    let app = || App::new().computation::<unsteady>().provide(Arc::new(Calls::default()));
    let mut test = TestComputation::new::<unsteady>(app())?;
    assert_eq!(texts(test.send(&item("a", 0))?.output::<Note>()?), ["0"]);
    assert_fails(test.send(&item("a", 1)), &["`unsteady` is `swift`", "deterministic"]);
    let mut pipeline = TestPipeline::new(app())?;
    pipeline.send(&item("a", 1))?;
    assert_fails(pipeline.finish(), &["`unsteady` is `swift`"]);
    Ok(())
}

#[flow_computation(id = "identify", key = ["key"])]
fn identify(
    _: Item,
    calls: &Arc<Calls>,
    notes: Stream<Note>,
    out: &mut Output,
    cx: &Context,
) -> Result {
    calls.0.fetch_add(1, Ordering::Relaxed);
    out.emit(notes, &note(cx.message_id()?));
    Ok(())
}

#[tokio::test]
async fn a_crash_repeats_work_but_not_output_and_keeps_message_ids() -> Result {
    let run = |crashes: bool| {
        let calls = Arc::new(Calls::default());
        let mut pipeline =
            TestPipeline::new(App::new().computation::<identify>().provide(Arc::clone(&calls)))?;
        (0..3).try_for_each(|_| pipeline.send(&item("a", 1)))?;
        if crashes {
            pipeline.crash_and_restart()?;
        }
        Ok::<_, Error>((texts(pipeline.output()?), calls.0.load(Ordering::Relaxed)))
    };
    let ((ids, calls), (ids_after_crash, calls_with_crash)) = (run(false)?, run(true)?);
    assert_eq!((&ids, calls, calls_with_crash), (&ids_after_crash, 3, 6));
    assert!(ids[0] != ids[1] && ids[1] != ids[2]);
    Ok(())
}
