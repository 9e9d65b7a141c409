use tokio::time::Instant;

use super::*;
use crate::assert_fails;

#[tokio::test(start_paused = true)]
async fn a_handle_follows_its_flow_from_pending_to_done() -> Result {
    let handle = Service::new(&[("cb", &[PENDING; 5])]).executor().spawn(flow())?;
    assert_eq!(
        (handle.status(), handle.is_running(), handle.total_steps()),
        (FlowStatus::Pending, true, 3)
    );
    assert_eq!(handle.wait_timeout(SECOND).await, None);
    assert_eq!(
        (handle.status(), handle.current_step(), handle.completed_steps(), handle.result()),
        (FlowStatus::InProgress, Some("b".into()), 1, None)
    );
    let result = handle.clone().await;
    handle.cancel();
    assert_eq!(
        (handle.status(), handle.is_done(), handle.current_step(), handle.result()),
        (FlowStatus::Completed, true, None, Some(result))
    );
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn cancelling_cuts_any_wait_short_and_keeps_partial_results() -> Result {
    for (script, receipts) in
        [(("sb", &[BUSY][..]), vec!["a"]), (("cb", &[Reply::Hang]), vec!["a", "b"])]
    {
        let (service, registry, started) =
            (Service::new(&[script]), FlowRegistry::default(), Instant::now());
        let (executor, heard) = listen(
            service.executor().retry_policy(RetryPolicy::default()).registry(registry.clone()),
        );
        let handle = executor.spawn(flow())?;
        tokio::time::sleep(SECOND / 10).await;
        registry.get("f").unwrap().cancel();
        let result = handle.await;
        assert_eq!(
            (result.status(), result.receipts(), started.elapsed()),
            (FlowStatus::Cancelled, receipts, SECOND / 10)
        );
        assert!(
            heard().ends_with(" Cancelled")
                && !service.calls().contains('u')
                && registry.running().is_empty()
        );
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn an_id_runs_once_at_a_time() -> Result {
    let executor = Service::new(&[]).executor();
    let first = executor.spawn(flow())?;
    assert_fails(executor.spawn(flow()), &["already running"]);
    first.await;
    assert!(executor.run(flow()).await?.is_success());
    Ok(())
}

#[test]
fn flows_run_with_no_runtime_or_on_the_given_one() -> Result {
    assert!(Service::new(&[]).executor().run_blocking(flow())?.is_success());
    let (runtime, threads) = (
        tokio::runtime::Builder::new_current_thread().enable_time().build()?,
        Arc::new(Mutex::new(Vec::new())),
    );
    let log = Arc::clone(&threads);
    let executor = Service::new(&[])
        .executor()
        .listener(move |_, _, _| log.lock().unwrap().push(std::thread::current().id()));
    let handle = executor.runtime(runtime.handle().clone()).spawn(flow())?;
    assert!(runtime.block_on(handle.into_future()).is_success());
    assert!(threads.lock().unwrap().iter().all(|&thread| thread == std::thread::current().id()));
    Ok(())
}
