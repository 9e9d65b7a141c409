//! Where the graph's boxes, arrows and labels go, in the page's pixels.

use dugong::graphlib::{self, GraphOptions};
use dugong::{EdgeLabel, GraphLabel, LabelPos, NodeLabel, RankDir};
use flow_core::Result;
use flow_core::wording::shorten;
use serde::Serialize;

use super::edge_paths::{Area, Course, Drawing, Point};
use super::graph::{Edge, Graph, Node};
use super::squeeze::squeeze;

/// The page sets the graph in a font of fixed width, so a text's size is known here.
const TITLE_LETTER: f64 = 7.9;
const LETTER: f64 = 6.7;
const LINE: f64 = 14.0;
/// Longer texts are wrapped.
const LINE_LETTERS: usize = 20;
/// Longer ones are cut. An output's card has all of its place.
const MOST_LETTERS: usize = 72;
/// Such as `12.3K/s`.
const RATE_LETTERS: f64 = 7.0;
/// What a phone has room for.
const PHONE_WIDTH: f64 = 330.0;

type Dagre = graphlib::Graph<NodeLabel, EdgeLabel, GraphLabel>;

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Across,
    Down,
    /// Down, with one node in each row, for a narrow screen.
    Column,
}

/// Its nodes and edges are in the graph's order.
#[derive(Serialize)]
pub struct Layout {
    width: f64,
    height: f64,
    nodes: Vec<Place>,
    labels: Vec<Place>,
    paths: Vec<String>,
}

/// A box or a label, by its centre.
#[derive(Serialize)]
struct Place {
    x: f64,
    y: f64,
    width: f64,
    height: f64,
    /// Of a subtitle or a label.
    lines: Vec<String>,
}

impl Direction {
    fn point(self, x: f64, y: f64) -> Point {
        match self {
            Self::Across => Point { along: x, across: y },
            Self::Down | Self::Column => Point { along: y, across: x },
        }
    }

    fn x_and_y(self, Point { along, across }: Point) -> (f64, f64) {
        match self {
            Self::Across => (along, across),
            Self::Down | Self::Column => (across, along),
        }
    }

    fn place(self, area: &Area, text: &str) -> Place {
        let (x, y) = self.x_and_y(area.centre);
        let (width, height) = self.x_and_y(area.size);
        Place { x, y, width, height, lines: wrap(text) }
    }
}

/// It breaks lines between words, and between the parts of a path or a URL.
fn wrap(text: &str) -> Vec<String> {
    let text = shorten(text.to_owned(), MOST_LETTERS);
    let mut lines = Vec::<String>::new();
    for word in text.split_inclusive([' ', '/', '?', '=']) {
        match lines.last_mut() {
            Some(line) if line.len() + word.trim_end().len() <= LINE_LETTERS => *line += word,
            _ => lines.push(word.to_owned()),
        }
    }
    lines
}

fn width_of(lines: &[String]) -> f64 {
    lines.iter().map(|line| line.trim_end().chars().count()).max().unwrap_or(0) as f64 * LETTER
}

pub fn lay_out(graph: &Graph, direction: Direction) -> Result<Layout> {
    let mut dagre = unplaced(graph, direction);
    dugong::layout(&mut dagre).map_err(|error| format!("cannot draw the graph: {error}"))?;
    Ok(placed(graph, &dagre, direction)
        .ok_or("cannot draw the graph: a part of it has no place")?)
}

fn unplaced(graph: &Graph, direction: Direction) -> Dagre {
    let mut dagre = Dagre::new(GraphOptions { multigraph: true, ..GraphOptions::default() });
    dagre.set_graph(GraphLabel {
        rankdir: if direction == Direction::Across { RankDir::LR } else { RankDir::TB },
        nodesep: 22.0,
        edgesep: 12.0,
        ranksep: 60.0,
        marginx: 4.0,
        marginy: 4.0,
        ..GraphLabel::default()
    });
    for node in &graph.nodes {
        let lines = wrap(&node.subtitle);
        let width = width_of(&lines).max(node.title.chars().count() as f64 * TITLE_LETTER) + 20.0;
        let height = 30.0 + LINE * lines.len() as f64;
        dagre.set_node(&node.id, NodeLabel { width, height, ..NodeLabel::default() });
    }
    for (index, edge) in graph.edges.iter().enumerate() {
        let lines = wrap(&edge.label);
        // A line more is for its rate.
        let label = EdgeLabel {
            width: width_of(&lines).max(RATE_LETTERS * LETTER) + 4.0,
            height: LINE * (lines.len() + 1) as f64 + 2.0,
            labelpos: LabelPos::C,
            // With the default of 0, a crossing would cost nothing.
            weight: 1.0,
            ..EdgeLabel::default()
        };
        dagre.set_edge_named(&edge.from, &edge.to, Some(index.to_string()), Some(label));
    }
    if direction == Direction::Column {
        let is_linked = |pair: &&[Node]| {
            graph.edges.iter().any(|edge| edge.from == pair[0].id && edge.to == pair[1].id)
        };
        for pair in graph.nodes.windows(2).filter(|pair| !is_linked(pair)) {
            let unseen = Some(EdgeLabel::default());
            dagre.set_edge_named(&pair[0].id, &pair[1].id, Some("unseen"), unseen);
        }
    }
    dagre
}

fn placed(graph: &Graph, dagre: &Dagre, direction: Direction) -> Option<Layout> {
    let boxes = graph.nodes.iter().map(|node| {
        let &NodeLabel { x, y, width, height, .. } = dagre.node(&node.id)?;
        Some(Area { centre: direction.point(x?, y?), size: direction.point(width, height) })
    });
    let mut boxes = boxes.collect::<Option<Vec<_>>>()?;
    let courses = (0..graph.edges.len()).map(|index| course(graph, dagre, index, direction));
    let mut courses = courses.collect::<Option<Vec<_>>>()?;

    let &GraphLabel { mut width, height, .. } = dagre.graph();
    if direction == Direction::Column {
        width = squeeze(&mut boxes, &mut courses, width, PHONE_WIDTH);
    }
    let is_horizontal = direction == Direction::Across;
    let drawing = Drawing { boxes: &boxes, courses: &courses, is_horizontal };
    let nodes = boxes.iter().zip(&graph.nodes);
    let labels = courses.iter().zip(&graph.edges);
    Some(Layout {
        width,
        height,
        nodes: nodes.map(|(area, node)| direction.place(area, &node.subtitle)).collect(),
        labels: labels.map(|(course, edge)| direction.place(&course.label, &edge.label)).collect(),
        paths: (0..courses.len()).map(|index| drawing.path(index)).collect(),
    })
}

fn course(graph: &Graph, dagre: &Dagre, index: usize, direction: Direction) -> Option<Course> {
    let Edge { from, to, .. } = &graph.edges[index];
    let placed = dagre.edge(from, to, Some(&index.to_string()))?;
    // Its first and last points are on the boxes.
    let lanes = match &placed.points[..] {
        [_, between @ .., _] if from != to => between,
        _ => &[],
    };
    Some(Course {
        from: graph.nodes.iter().position(|node| node.id == *from)?,
        to: graph.nodes.iter().position(|node| node.id == *to)?,
        label: Area {
            centre: direction.point(placed.x?, placed.y?),
            size: direction.point(placed.width, placed.height),
        },
        lanes: lanes.iter().map(|lane| direction.point(lane.x, lane.y)).collect(),
    })
}
