use super::*;

#[tokio::test(start_paused = true)]
async fn a_step_is_asked_at_the_interval_until_the_required_level() -> Result {
    let replies = [
        PENDING,
        BUSY,
        Reply::Say(Confirmation::Accepted(1)),
        Reply::Say(Confirmation::Accepted(3)),
    ];
    let executor = || Service::new(&[("ca", &replies)]).executor();
    assert_eq!(executor().run(flow()).await?.duration(), 4 * SECOND);
    let (strict, heard) = listen(executor().required_level(3).check_interval(5 * SECOND));
    assert_eq!(strict.run(flow()).await?.duration(), 15 * SECOND);
    assert!(heard().contains("aStepAccepted(1) aStepAccepted(3) aStepCompleted"));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_confirmation_timeout_fails_the_step_in_every_mode_unretried_and_with_its_receipt()
-> Result {
    for mode in MODES {
        let service = Service::new(&[("cb", &[PENDING; 99])]);
        let result = service
            .executor()
            .chaining_mode(mode)
            .retry_policy(RetryPolicy::default())
            .run(flow())
            .await?;
        let failed = result.failed_step().unwrap();
        assert_eq!(
            (failed.id(), failed.receipt(), failed.attempts(), result.duration()),
            ("b", Some("b"), 1, 60 * SECOND)
        );
        assert_eq!(result.error().unwrap().kind(), ErrorKind::ConfirmationTimeout);
        assert!(service.calls().ends_with("ub ua"), "it may yet take effect, so it is undone too");
    }
    let hanging =
        Service::new(&[("ca", &[Reply::Hang])]).executor().confirmation_timeout(7 * SECOND);
    assert_eq!(hanging.run(flow()).await?.duration(), 7 * SECOND);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn by_default_a_revert_fails_the_flow_as_a_revert() -> Result {
    let result = Service::new(&[("cb", &[REVERT])]).executor().run(flow()).await?;
    assert_eq!(
        statuses(&result),
        [StepStatus::Compensated, StepStatus::Reverted, StepStatus::Pending]
    );
    assert_eq!(
        (result.error().unwrap().kind(), result.duration()),
        (ErrorKind::Permanent, Duration::ZERO)
    );
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn each_strategy_recovers_in_its_own_way() -> Result {
    use ChainingMode::{Pipelined, Sequential};
    use RollbackStrategy::{KeepWaiting, RedoStep, RestartFlow};
    for (mode, strategy, reverted, calls) in [
        (Sequential, KeepWaiting, "cb", "pa sa ca pb sb cb cb pc sc cc"),
        (Sequential, RedoStep, "cb", "pa sa ca pb sb cb pb sb cb pc sc cc"),
        (Sequential, RestartFlow, "cb", "pa sa ca pb sb cb ca pb sb cb pc sc cc"),
        (Pipelined, RedoStep, "ca", "pa sa pb sb pc sc ca uc pa sa pc sc ca cb cc"),
        (Pipelined, RestartFlow, "ca", "pa sa pb sb pc sc ca uc ub pa sa pb sb pc sc ca cb cc"),
    ] {
        let service = Service::new(&[(reverted, &[REVERT])]);
        assert!(
            service
                .executor()
                .chaining_mode(mode)
                .rollback_strategy(strategy)
                .run(flow())
                .await?
                .is_success()
        );
        assert_eq!(service.calls(), calls, "{mode:?}, {strategy:?}");
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_restart_keeps_the_start_time_and_does_not_take_a_failed_look_up_for_a_loss() -> Result {
    let service = Service::new(&[("ca", &[PENDING, FINE, BUSY]), ("cb", &[REVERT])]);
    let (executor, heard) =
        listen(service.executor().rollback_strategy(RollbackStrategy::RestartFlow));
    assert_eq!(executor.run(flow()).await?.duration(), 4 * SECOND);
    assert_eq!(
        (service.keys("sa"), service.keys("sb")),
        (vec!["f/a/0".into()], vec!["f/b/0".into(), "f/b/1".into()])
    );
    assert!(heard().contains("bStepReverted Restarting bStepRedoing"));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn rollbacks_have_a_budget_of_their_own() -> Result {
    for (budget, submissions) in [(None, 4), (Some(1), 2)] {
        let service = Service::new(&[("ca", &[REVERT; 9])]);
        let executor = budget.into_iter().fold(
            service.executor().rollback_strategy(RollbackStrategy::RedoStep),
            FlowExecutor::max_rollbacks,
        );
        assert_eq!(
            (executor.run(flow()).await?.status(), service.keys("sa").len()),
            (FlowStatus::Failed, submissions)
        );
    }
    Ok(())
}
