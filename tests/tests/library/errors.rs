//! Our error among other error types.

use std::error::Error as StdError;
use std::io;

use flow_runtime::prelude::*;

fn fails() -> Result {
    let cause = io::Error::new(io::ErrorKind::TimedOut, "no answer");
    Err(Error::new(ErrorKind::Permanent, cause).context("asking"))
}

#[test]
fn it_converts_into_a_boxed_error_by_itself() {
    fn boxed() -> Result<(), Box<dyn StdError>> {
        Ok(fails()?)
    }
    assert_eq!(boxed().unwrap_err().to_string(), "asking: no answer");
}

#[test]
fn it_converts_into_anyhow_with_its_cause() {
    fn any() -> anyhow::Result<()> {
        Ok(fails().map_err(Error::into_std)?)
    }
    let error = any().unwrap_err();
    assert_eq!(error.to_string(), "asking: no answer");
    assert!(error.root_cause().is::<io::Error>());
}

#[test]
fn it_comes_back_from_a_box_with_its_text_and_kind() {
    fn boxed() -> Result<(), Box<dyn StdError + Send + Sync>> {
        Ok(fails().map_err(Error::into_std)?)
    }
    let error = Error::from(boxed().unwrap_err());
    assert_eq!(error.to_string(), "asking: no answer");
    assert_eq!(error.kind(), ErrorKind::Permanent);
}
