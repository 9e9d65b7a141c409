//! Where the graph's boxes, arrows and labels go, in the page's pixels.

use dugong::graphlib::{self, GraphOptions};
use dugong::{EdgeLabel, GraphLabel, LabelPos, NodeLabel, RankDir};
use flow_core::Result;
use flow_core::wording::shorten;
use serde::Serialize;

use super::edge_paths::{Area, Course, Drawing, Point};
use super::graph::{Edge, Graph, Node};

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

    fn area(self, place: &Place) -> Area {
        Area { centre: self.point(place.x, place.y), size: self.point(place.width, place.height) }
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
        ranksep: 52.0,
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
    let nodes = graph.nodes.iter().map(|node| {
        let &NodeLabel { x, y, width, height, .. } = dagre.node(&node.id)?;
        Some(Place { x: x?, y: y?, width, height, lines: wrap(&node.subtitle) })
    });
    let nodes = nodes.collect::<Option<Vec<_>>>()?;

    let mut labels = Vec::new();
    let mut courses = Vec::new();
    for (index, Edge { from, to, label, .. }) in graph.edges.iter().enumerate() {
        let placed = dagre.edge(from, to, Some(&index.to_string()))?;
        let &EdgeLabel { x, y, width, height, .. } = placed;
        let label = Place { x: x?, y: y?, width, height, lines: wrap(label) };
        // Its first and last points are on the boxes.
        let lanes = match &placed.points[..] {
            [_, between @ .., _] if from != to => between,
            _ => &[],
        };
        courses.push(Course {
            from: graph.nodes.iter().position(|node| node.id == *from)?,
            to: graph.nodes.iter().position(|node| node.id == *to)?,
            label: direction.area(&label),
            lanes: lanes.iter().map(|lane| direction.point(lane.x, lane.y)).collect(),
        });
        labels.push(label);
    }

    let boxes = Vec::from_iter(nodes.iter().map(|node| direction.area(node)));
    let is_horizontal = direction == Direction::Across;
    let drawing = Drawing { boxes: &boxes, courses: &courses, is_horizontal };
    let paths = (0..courses.len()).map(|index| drawing.path(index)).collect();
    let &GraphLabel { width, height, .. } = dagre.graph();
    Some(Layout { width, height, nodes, labels, paths })
}
