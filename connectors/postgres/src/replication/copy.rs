//! Copying all tables as of one moment, from which a new slot then sends their changes.
//!
//! A copy that is cut short cannot go on, so the next starts over. Its rows are checked against the
//! stored ones and it ends with a sweep, so only what differs is emitted, however often that happens.

use flow_connector_api::Progress;
use flow_core::Result;
use flow_core::error::Place;

use super::follower::{Follower, Stop, replicates, unfit};
use super::member::{Member, Reading};
use super::position::{Cursor, Lsn, Position};
use super::records::{COPIED, SWEEP};
use super::slot::Server;

const PARCEL_BYTES: usize = 1 << 20;
const UNDER_WAY: (Option<u64>, Progress) = (None, Progress::More);

pub fn run(follower: &mut Follower, server: &mut Server) -> Result<Vec<Reading>> {
    let context = follower.context().clone();
    let stop = follower.stop.clone();
    let mut tables = Vec::new();
    for member in &mut follower.members {
        let (layout, types) = member.wanted.inspect(&server.sql).at(|| &member.wanted.place)?;
        let position = Position {
            url: member.wanted.url.clone(),
            slot: follower.slot.clone(),
            history: server.history.clone(),
            layout,
            copied_at: None,
            cursor: Cursor::default(),
        };
        // A run that is killed once the old slot is gone must know that it was not lost.
        if member.posted.as_ref().is_some_and(|posted| posted.copied_at.is_some()) {
            member.post(
                &mut Reading::new(member, position.clone(), types.clone()),
                position.cursor,
                UNDER_WAY,
                &mut || stop.go_on(),
            )?;
        }
        tables.push((position, types));
    }
    let is_uncopied = |member: &Member| {
        member.wait_until(|own| own.committed.as_ref().is_none_or(|at| at.copied_at.is_none()))
    };
    while !follower.members.iter().any(is_uncopied) {
        stop.go_on()?;
    }

    let lsn = match replicates(&context) {
        true => create_slot(follower, server, &tables)?,
        false => server
            .client
            .run("BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ; SELECT 1", &|| stop.go_on())
            .map(|_| Lsn(0))?,
    };
    follower.report_recovery();
    let mut readings = Vec::new();
    for (member, (position, types)) in follower.members.iter_mut().zip(tables) {
        let mut reading = Reading::new(
            member,
            Position { cursor: Cursor { lsn, records: 0 }, ..position },
            types,
        );
        copy_table(member, &mut reading, server, &stop).at(|| member.wanted.place.clone())?;
        readings.push(reading);
    }
    server.client.run("COMMIT", &|| stop.go_on())?;

    follower.moments += 1;
    let progress = if replicates(&context) { Progress::More } else { Progress::Finished };
    for (member, reading) in follower.members.iter_mut().zip(&mut readings) {
        reading.position.copied_at = Some(lsn);
        member.post(
            reading,
            Cursor { lsn, records: 0 },
            (Some(follower.moments), progress),
            &mut || stop.go_on(),
        )?;
        reading.rebase();
    }
    follower.must_copy = false;
    Ok(readings)
}

/// Leaves the client in a transaction that sees the database as of the returned place.
fn create_slot<T>(
    follower: &Follower,
    server: &mut Server,
    tables: &[(Position, T)],
) -> Result<Lsn> {
    let Follower { slot, stop, .. } = follower;
    let go_on = || stop.go_on();
    if server.slot(slot)?.is_some() {
        server.client.run(&format!("DROP_REPLICATION_SLOT {slot}"), &go_on)?;
    }
    let layouts = Vec::from_iter(tables.iter().map(|(position, _)| &position.layout));
    if follower.publication.is_none() {
        server.publish(slot, &layouts).at(|| &follower.members[0].wanted.place)?;
    }
    for (member, layout) in follower.members.iter().zip(layouts) {
        if let Some(gap) = server.gap_in(follower.publication(), layout)? {
            return Err(unfit(member, format!("{gap}; alter it, or name another")));
        }
    }
    let is_durable = follower.context().is_durable();
    let create = format!(
        "CREATE_REPLICATION_SLOT {slot} {} LOGICAL pgoutput USE_SNAPSHOT",
        if is_durable { "" } else { "TEMPORARY" }
    );
    server.client.run("BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ", &go_on)?;
    tracing::info!(
        "creating the replication slot `{slot}`, which waits for the transactions that are open"
    );
    let created = server.client.run(&create, &go_on).at(|| &follower.members[0].wanted.place)?;
    if is_durable {
        tracing::info!(
            "the slot keeps the server's log while no run reads it; `drop-slot` removes it"
        );
    }
    created.get(1).ok_or("the server does not say where the slot begins")?.parse()
}

fn copy_table(
    member: &mut Member,
    reading: &mut Reading,
    server: &mut Server,
    stop: &Stop,
) -> Result {
    let go_on = || stop.go_on();
    let needs_sweep = std::mem::replace(&mut member.needs_sweep, true);
    let mut cursor = reading.position.cursor;
    server.client.send_command(&reading.position.layout.copy_statement())?;
    loop {
        match server.client.receive(&go_on)? {
            (b'd', line) => {
                cursor.records += 1;
                reading.block.bytes.push(COPIED);
                reading.block.bytes.extend_from_slice(line.strip_suffix(b"\n").unwrap_or(line));
                reading.block.end_record(cursor);
            }
            (b'Z', _) => break,
            _ => {}
        }
        if reading.block.size() >= PARCEL_BYTES {
            member.post(reading, cursor, UNDER_WAY, &mut || stop.go_on())?;
        }
    }

    // A table that is truncated or rewritten after the snapshot looks empty to it.
    let ids = Vec::from_iter(reading.position.layout.leaves.iter().map(|leaf| leaf.id.to_string()))
        .join(",");
    let rewritten = format!(
        "SELECT count(*) FROM pg_class WHERE oid = ANY ('{{{ids}}}') AND relfilenode IS DISTINCT FROM pg_relation_filenode(oid)"
    );
    if server.client.run(&rewritten, &go_on)? != ["0"] {
        return Err("it was rewritten during its copy, which starts over".into());
    }
    if needs_sweep {
        reading.block.bytes.push(SWEEP);
        reading.block.end_record(cursor);
    }
    Ok(())
}
