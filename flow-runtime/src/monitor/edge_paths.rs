//! The paths of the graph's edges.
//!
//! The layout puts boxes and labels in ranks, and keeps a lane in each rank for every edge that
//! crosses it. An edge runs straight through its lanes and bends only between ranks, where there is
//! nothing to pass behind.

use std::fmt::Write;

/// Between the ends of edges on one side of a box, if there is room.
const PORT_GAP: f64 = 14.0;
/// No edge ends this near to a box's corner.
const CORNER: f64 = 7.0;
/// An edge is straight for this long before its end, so that its arrow points at the box.
const ARROW: f64 = 8.0;

/// A place, whichever way the graph runs.
#[derive(Clone, Copy)]
pub struct Point {
    /// From one rank to the next.
    pub along: f64,
    /// Within a rank.
    pub across: f64,
}

/// A box or a label.
#[derive(Clone, Copy)]
pub struct Area {
    pub centre: Point,
    pub size: Point,
}

/// An edge as the layout has placed it. `from` and `to` are indexes of boxes.
pub struct Course {
    pub from: usize,
    pub to: usize,
    pub label: Area,
    /// The middle of its lane in each rank between the two boxes.
    pub lanes: Vec<Point>,
}

/// All that the layout has placed.
pub struct Drawing<'a> {
    pub boxes: &'a [Area],
    pub courses: &'a [Course],
    /// Whether ranks follow each other from left to right, and not downwards.
    pub is_horizontal: bool,
}

impl Drawing<'_> {
    /// The `d` of an SVG path, for the course with this index.
    pub fn path(&self, index: usize) -> String {
        let course = &self.courses[index];
        let (Some(&first), Some(&last)) = (course.lanes.first(), course.lanes.last()) else {
            return self.self_loop(course);
        };
        let start = self.port(index, course.from, first);
        let end = self.port(index, course.to, last);
        let forwards = (end.along - start.along).signum();
        let edge_of_rank = |middle: f64, across: f64, side: f64| Point {
            along: middle + side * forwards * self.depth_of_rank(middle) / 2.0,
            across,
        };

        let mut at = edge_of_rank(self.boxes[course.from].centre.along, start.across, 1.0);
        let mut path = format!("M{}L{}", self.text(start), self.text(at));
        for lane in &course.lanes {
            self.bend(&mut path, at, edge_of_rank(lane.along, lane.across, -1.0));
            at = edge_of_rank(lane.along, lane.across, 1.0);
            _ = write!(path, "L{}", self.text(at));
        }
        let mut before_end = edge_of_rank(self.boxes[course.to].centre.along, end.across, -1.0);
        before_end.along -= forwards * ARROW;
        self.bend(&mut path, at, before_end);
        path + "L" + &self.text(end)
    }

    fn text(&self, Point { along, across }: Point) -> String {
        match self.is_horizontal {
            true => format!("{along:.1},{across:.1}"),
            false => format!("{across:.1},{along:.1}"),
        }
    }

    fn bend(&self, path: &mut String, from: Point, to: Point) {
        let along = f64::midpoint(from.along, to.along);
        let points = [Point { along, ..from }, Point { along, ..to }, to];
        _ = write!(path, "C{}", points.map(|point| self.text(point)).join(" "));
    }

    fn depth_of_rank(&self, middle: f64) -> f64 {
        let areas = self.boxes.iter().chain(self.courses.iter().map(|course| &course.label));
        let own = areas.filter(|area| (area.centre.along - middle).abs() < 1.0);
        own.map(|area| area.size.along).fold(0.0, f64::max)
    }

    /// Where a course meets a box, coming from `lane`. Those on one side are in the order of their
    /// lanes, so that they do not cross.
    fn port(&self, index: usize, of_box: usize, lane: Point) -> Point {
        let Area { centre, size } = self.boxes[of_box];
        let side = (lane.along - centre.along).signum();
        let neighbours = self.courses.iter().enumerate().filter_map(|(index, course)| {
            let lane = match of_box {
                _ if course.from == of_box => course.lanes.first(),
                _ if course.to == of_box => course.lanes.last(),
                _ => None,
            };
            lane.filter(|lane| (lane.along - centre.along).signum() == side)
                .map(|lane| (lane.across, index))
        });
        let neighbours = Vec::from_iter(neighbours);
        let before =
            neighbours.iter().filter(|&&other| other < (lane.across, index)).count() as f64;
        let gaps = neighbours.len().saturating_sub(1) as f64;
        let gap = PORT_GAP.min((size.across - 2.0 * CORNER) / gaps.max(1.0));
        Point {
            along: centre.along + side * size.along / 2.0,
            across: centre.across + (before - gaps / 2.0) * gap,
        }
    }

    /// From a box to its label, which is beside it, and back.
    fn self_loop(&self, course: &Course) -> String {
        let Area { centre, size } = self.boxes[course.from];
        let near = centre.across + size.across / 2.0;
        let label = course.label.centre.across - course.label.size.across / 2.0;
        // Such a curve gets three quarters of the way to its control points.
        let far = near + (label - near) / 0.75;
        let at = |shift: f64, across| self.text(Point { along: centre.along + shift, across });
        format!("M{}C{} {} {}", at(-8.0, near), at(-16.0, far), at(16.0, far), at(8.0, near))
    }
}
