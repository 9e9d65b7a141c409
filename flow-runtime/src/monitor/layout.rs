//! Where the graph's boxes, arrows and labels go, in the page's pixels.

use dugong::graphlib::{self, GraphOptions};
use dugong::{EdgeLabel, GraphLabel, LabelPos, NodeLabel, RankDir};
use flow_core::Result;
use serde::Serialize;

use super::graph::{Graph, Node};

/// The page sets the graph in a font of fixed width, so a text's size is known here.
const TITLE_LETTER: f64 = 7.9;
const LETTER: f64 = 6.7;
const LINE: f64 = 14.0;
/// Longer texts are wrapped.
const LINE_LETTERS: usize = 20;

#[derive(Clone, Copy)]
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
    edges: Vec<Place>,
}

/// A box or a label, by its centre.
#[derive(Serialize)]
struct Place {
    x: Option<f64>,
    y: Option<f64>,
    width: f64,
    height: f64,
    /// Of a subtitle or a label.
    lines: Vec<String>,
    /// Those of an edge.
    points: Vec<[f64; 2]>,
}

fn wrap(text: &str) -> Vec<String> {
    let mut lines = Vec::<String>::new();
    for word in text.split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < LINE_LETTERS => *line += &format!(" {word}"),
            _ => lines.push(word.to_owned()),
        }
    }
    lines
}

fn width_of(lines: &[String]) -> f64 {
    lines.iter().map(|line| line.chars().count()).max().unwrap_or(0) as f64 * LETTER
}

pub fn lay_out(graph: &Graph, direction: Direction) -> Result<Layout> {
    let options = GraphOptions { multigraph: true, ..GraphOptions::default() };
    let mut dagre = graphlib::Graph::<NodeLabel, EdgeLabel, GraphLabel>::new(options);
    dagre.set_graph(GraphLabel {
        rankdir: if let Direction::Across = direction { RankDir::LR } else { RankDir::TB },
        nodesep: 18.0,
        edgesep: 12.0,
        ranksep: 36.0,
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
            width: width_of(&lines).max(8.0 * LETTER) + 4.0,
            height: LINE * (lines.len() + 1) as f64 + 2.0,
            labelpos: LabelPos::C,
            ..EdgeLabel::default()
        };
        dagre.set_edge_named(&edge.from, &edge.to, Some(index.to_string()), Some(label));
    }
    if let Direction::Column = direction {
        let is_linked = |pair: &&[Node]| {
            graph.edges.iter().any(|edge| edge.from == pair[0].id && edge.to == pair[1].id)
        };
        for pair in graph.nodes.windows(2).filter(|pair| !is_linked(pair)) {
            dagre.set_edge_named(
                &pair[0].id,
                &pair[1].id,
                Some("unseen"),
                Some(EdgeLabel::default()),
            );
        }
    }
    dugong::layout(&mut dagre).map_err(|error| format!("cannot draw the graph: {error}"))?;

    let nodes = graph.nodes.iter().filter_map(|node| {
        let &NodeLabel { x, y, width, height, .. } = dagre.node(&node.id)?;
        Some(Place { x, y, width, height, lines: wrap(&node.subtitle), points: Vec::new() })
    });
    let edges = graph.edges.iter().enumerate().filter_map(|(index, edge)| {
        let placed = dagre.edge(&edge.from, &edge.to, Some(&index.to_string()))?;
        let &EdgeLabel { x, y, width, height, .. } = placed;
        let points = placed.points.iter().map(|point| [point.x, point.y]).collect();
        Some(Place { x, y, width, height, lines: wrap(&edge.label), points })
    });
    let &GraphLabel { width, height, .. } = dagre.graph();
    Ok(Layout { width, height, nodes: nodes.collect(), edges: edges.collect() })
}
