use super::*;
use crate::assert_fails;

#[tokio::test(start_paused = true)]
async fn each_mode_has_its_order_and_passes_outputs_on() -> Result {
    let orders =
        ["pa sa ca pb sb cb pc sc cc", "pa sa pb sb pc sc ca cb cc", "pa pb pc sa sb sc ca cb cc"];
    for (mode, order) in MODES.into_iter().zip(orders) {
        let service = Service::new(&[]);
        let result = service.executor().chaining_mode(mode).run(flow()).await?;
        assert_eq!(service.calls(), order);
        assert_eq!(
            (result.is_success(), result.receipts(), result.completed_steps()),
            (true, vec!["a", "b", "c"], 3)
        );
        let last = result.step("c").unwrap();
        assert_eq!(
            (last.output::<u64>()?, last.inputs(), last.ended()),
            (2, &["a".to_owned()][..], Some(result.ended()))
        );
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn every_mode_retries_under_one_idempotency_key() -> Result {
    for mode in MODES {
        let service = Service::new(&[("pb", &[BUSY]), ("sb", &[BUSY])]);
        let result = service
            .executor()
            .chaining_mode(mode)
            .retry_policy(RetryPolicy::default())
            .run(flow())
            .await?;
        assert_eq!(
            (result.is_success(), result.duration(), result.steps()[1].attempts()),
            (true, 3 * SECOND, 3)
        );
        assert_eq!(service.keys("sb"), ["f/b/0", "f/b/0"]);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_steps_policy_replaces_the_executors_and_with_neither_there_is_one_attempt() -> Result {
    let attempts = async |executor_policy: Option<RetryPolicy>, policy| {
        let executor = Service::new(&[("sa", &[BUSY; 9])]).executor();
        let executor = executor_policy.into_iter().fold(executor, FlowExecutor::retry_policy);
        Ok::<_, Error>(
            executor.run(Flow::new("f").step("a", Scripted { policy, ..step('a') })).await?.steps()
                [0]
            .attempts(),
        )
    };
    assert_eq!(attempts(None, None).await?, 1);
    assert_eq!(attempts(Some(RetryPolicy::default()), None).await?, 3);
    assert_eq!(
        attempts(
            Some(RetryPolicy::default()),
            Some(RetryPolicy::builder().max_attempts(5).build()?)
        )
        .await?,
        5
    );
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_failure_compensates_in_reverse_and_counts_every_declared_step() -> Result {
    let service = Service::new(&[("sc", &[Reply::Panic]), ("ub", &[BUSY, REFUSE])]);
    let result = service
        .executor()
        .retry_policy(RetryPolicy::default())
        .run(flow().step("d", step('d')))
        .await?;
    assert!(service.calls().ends_with("sc ub ub ua"));
    assert_eq!(service.keys("ub"), ["f/b/0/undo"; 2]);
    assert_eq!(
        statuses(&result),
        [StepStatus::Compensated, StepStatus::Completed, StepStatus::Failed, StepStatus::Pending]
    );
    assert_eq!(
        (result.status(), result.total_steps(), result.failed_step().map(FlowStepResult::id)),
        (FlowStatus::Failed, 4, Some("c"))
    );
    assert_fails(result.error().map_or(Ok(()), Err), &["step `c`", "scripted panic"]);
    assert_fails(result.steps()[1].error().map_or(Ok(()), Err), &["compensation failed"]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn the_listener_hears_each_event_and_the_inspector_sees_each_request() -> Result {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let (log, policy) = (Arc::clone(&seen), RetryPolicy::builder().max_attempts(2).build()?);
    let service = Service::new(&[("sb", &[BUSY, BUSY])]);
    let executor = service.executor().retry_policy(policy).inspector(move |flow, step, request| {
        log.lock().unwrap().push(format!("{flow}/{step} {request}"));
        panic!("an inspector's panic is not the flow's");
    });
    let (executor, heard) = listen(executor);
    executor.run(flow()).await?;
    assert_eq!(
        heard(),
        "Started aStepStarted aStepSubmitted aStepCompleted bStepStarted bStepRetrying(1s) bStepRetriesExhausted bStepFailed aStepCompensated Failed"
    );
    assert_eq!(*seen.lock().unwrap(), ["f/a 0u", "f/b 0u"]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn mistakes_in_a_flow_are_named() -> Result {
    let executor = Service::new(&[]).executor();
    assert_fails(executor.run(Flow::new("f")).await, &["at least one step"]);
    assert_fails(executor.run(flow().step("a", step('a'))).await, &["step `a`", "of its own"]);
    let failure =
        async |executor: FlowExecutor, flow| executor.run(flow).await?.error().map_or(Ok(()), Err);
    assert_fails(failure(FlowExecutor::new(), flow()).await, &["no component `service`"]);
    assert_fails(
        failure(
            executor.clone(),
            Flow::new("f").step("a", Scripted { reads: Some("b"), ..step('a') }),
        )
        .await,
        &["no earlier step `b`"],
    );
    let mispredicted = Flow::new("f").step("a", Scripted { prediction_is_off: true, ..step('a') });
    assert_fails(
        failure(executor.chaining_mode(ChainingMode::Batch), mispredicted).await,
        &["predicted"],
    );
    Ok(())
}
