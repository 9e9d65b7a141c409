//! The field through which a handler reaches its message's window.

use std::fmt;
use std::marker::PhantomData;
use std::ops::DerefMut;

use atomic_refcell::AtomicRefMut;

use super::state::{OpenWindows, Windows};
use super::{Accumulate, AsyncWindowFunction, WindowFunction, WindowResult};
use crate::function::{Context, Output, Stream};
use crate::seam::Role;
use crate::{Result, bail};

/// A field that declares a value per key and window: `#[window]`.
///
/// Implement [`WindowFunction`] for what is to happen when the window closes.
pub struct Accumulator<A>(pub(crate) usize, pub(crate) PhantomData<fn() -> A>);

impl<A: Accumulate> Accumulator<A> {
    /// What the current message's window has gathered. It starts at its default.
    ///
    /// In a sliding window or a session it is only a part, which is merged with the others later.
    #[inline]
    pub fn get<'cx>(&self, cx: &Context<'cx>) -> Result<impl DerefMut<Target = A> + use<'cx, A>> {
        let stream = cx.input()?.1.stream as usize;
        if cx.scope.bindings.contract.streams[stream].role != Role::Input {
            bail!("only a message has a window; `close` is given what was gathered");
        }
        let windows = OpenWindows::<A>::open(self.0, cx)?.tree;
        let current = AtomicRefMut::filter_map(windows, |windows: &mut Windows<A>| {
            let end = windows.header.current;
            windows.reached_mut(&end).map(|slice| &mut slice.value)
        });
        Ok(current.ok_or("the message has no window")?)
    }
}

impl<A> fmt::Debug for Accumulator<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Accumulator<{}>", std::any::type_name::<A>())
    }
}

pub(crate) fn close<A: Accumulate>(
    function: &impl WindowFunction<A>,
    out: &mut Output<'_>,
    cx: &Context<'_>,
) -> Result {
    let mut windows = OpenWindows::<A>::open(0, cx)?;
    let (window, gathered) = windows.closing()?;
    function.close(window, gathered, out, cx)
}

pub(crate) async fn close_awaited<A: Accumulate>(
    function: &impl AsyncWindowFunction<A>,
    out: &mut Output<'_>,
    cx: &Context<'_>,
) -> Result {
    let mut windows = OpenWindows::<A>::open(0, cx)?;
    let (window, gathered) = windows.closing()?;
    function.close(window, gathered, out, cx).await
}

/// Closes a function's window, whose accumulator is its result.
pub(crate) fn emit<A: Accumulate + WindowResult>(
    stream: Stream<A>,
    out: &mut Output<'_>,
    cx: &Context<'_>,
) -> Result {
    let mut windows = OpenWindows::<A>::open(0, cx)?;
    let (window, result) = windows.closing()?;
    result.fill(window, cx.key_row()?)?;
    out.emit_record(stream.0, result);
    Ok(())
}
