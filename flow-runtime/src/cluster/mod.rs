//! All that speaks to YTsaurus Flow, or stands in for it.

pub mod companion;
#[cfg(feature = "engine")]
pub mod hand_over;
pub mod launch;
mod protocol;
pub mod provision;
#[cfg(feature = "engine")]
pub mod worker;
