//! Fitting a layout to a narrow screen. The layout keeps edges straight, which takes more room than
//! its boxes need.

use std::collections::BTreeMap;

use super::edge_paths::{Area, Course};

/// Between two things in a rank, and around them all.
const GAP: f64 = 14.0;

/// A box, a label or a lane.
struct Item<'a> {
    centre: &'a mut f64,
    size: f64,
}

/// Moves all of a layout of this `width` closer together, with each rank in its old order. Returns the
/// new width, which is `room` unless a rank needs more.
pub fn squeeze(boxes: &mut [Area], courses: &mut [Course], width: f64, room: f64) -> f64 {
    let mut ranks = BTreeMap::<i64, Vec<Item<'_>>>::new();
    let mut add = |along: f64, item| ranks.entry(along.round() as i64).or_default().push(item);
    for Area { centre, size } in boxes {
        add(centre.along, Item { centre: &mut centre.across, size: size.across });
    }
    for Course { label, lanes, .. } in &mut *courses {
        let along = label.centre.along;
        add(along, Item { centre: &mut label.centre.across, size: label.size.across });
        for lane in lanes.iter_mut().filter(|lane| !is_level(lane.along, along)) {
            add(lane.along, Item { centre: &mut lane.across, size: 0.0 });
        }
    }
    let needed = |rank: &Vec<Item<'_>>| rank.iter().map(|item| item.size + GAP).sum();
    let room = ranks.values().map(needed).fold(room.min(width), f64::max);
    for rank in ranks.values_mut() {
        squeeze_rank(rank, room / width, room);
    }
    for Course { label, lanes, .. } in courses {
        for lane in lanes.iter_mut().filter(|lane| is_level(lane.along, label.centre.along)) {
            lane.across = label.centre.across;
        }
    }
    room
}

fn is_level(a: f64, b: f64) -> bool {
    (a - b).abs() < 1.0
}

fn squeeze_rank(rank: &mut [Item<'_>], scale: f64, room: f64) {
    rank.sort_by(|a, b| a.centre.total_cmp(b.centre));
    let mut taken = 0.0;
    for Item { centre, size } in rank.iter_mut() {
        let half = (*size + GAP) / 2.0;
        **centre = (**centre * scale).max(taken + half);
        taken = **centre + half;
    }
    let mut free = room;
    for Item { centre, size } in rank.iter_mut().rev() {
        let half = (*size + GAP) / 2.0;
        **centre = (**centre).min(free - half);
        free = **centre - half;
    }
}
