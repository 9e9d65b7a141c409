use super::*;
use crate::assert_fails;

/// Runs a flow until it hangs, and drops it there.
async fn crash(executor: FlowExecutor) {
    assert!(tokio::time::timeout(SECOND, executor.run(flow())).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn a_flow_resumes_where_it_crashed_and_a_finished_one_does_nothing() -> Result {
    let folder = tempfile::tempdir()?;
    for (hangs, resumed) in [("sb", "pb sb cb pc sc cc"), ("cb", "cb pc sc cc")] {
        let stores: [Arc<dyn FlowStore>; 2] =
            [Arc::new(MemoryStore::default()), Arc::new(FileStore::open(folder.path())?)];
        for store in stores {
            crash(Service::new(&[(hangs, &[Reply::Hang])]).executor().store(Arc::clone(&store)))
                .await;
            let service = Service::new(&[]);
            let executor = service.executor().store(Arc::clone(&store));
            assert_eq!(executor.unfinished()?, ["f"]);
            let result = executor.run(flow()).await?;
            assert_eq!(
                (result.steps()[2].output::<u64>()?, service.keys("cb")),
                (2, vec!["f/b/0".into()])
            );
            assert_eq!(
                (executor.run(flow()).await?, service.calls(), executor.unfinished()?),
                (result, resumed.into(), vec![])
            );
            assert_fails(
                executor.run(flow().step("d", step('d'))).await?.error().map_or(Ok(()), Err),
                &["other steps"],
            );
            store.remove("f")?;
            assert!(store.ids()?.is_empty());
        }
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn compensation_resumes_too() -> Result {
    let store = Arc::new(MemoryStore::default());
    crash(
        Service::new(&[("sc", &[REFUSE]), ("ua", &[Reply::Hang])]).executor().store(store.clone()),
    )
    .await;
    let service = Service::new(&[]);
    assert_eq!(
        (service.executor().store(store).run(flow()).await?.status(), service.calls()),
        (FlowStatus::Failed, "ua".into())
    );
    Ok(())
}

struct Full;

impl FlowStore for Full {
    fn load(&self, _: &str) -> Result<Option<Vec<u8>>> {
        Ok(None)
    }

    fn save(&self, _: &str, _: &[u8]) -> Result {
        Err("the disk is full".into())
    }

    fn remove(&self, _: &str) -> Result {
        Ok(())
    }

    fn ids(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_is_sent_that_the_store_has_not_noted() -> Result {
    let service = Service::new(&[]);
    assert_fails(
        service.executor().store(Arc::new(Full)).run(flow()).await?.error().map_or(Ok(()), Err),
        &["the disk is full"],
    );
    assert_eq!(service.calls(), "pa");
    Ok(())
}
