use crate::cluster::protocol::Guid;

pub fn new_guid() -> Guid {
    Guid { first: fastrand::u64(..), second: fastrand::u64(..) }
}
