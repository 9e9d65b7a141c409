// Drawing the graph where the server has laid it out.

import { byId, make, update } from "./dom.js";
import { rates } from "./history.js";
import { perSecond } from "./wording.js";

const LINE = 14;
// A layout is shrunk this far before a narrower one is taken.
const LEAST_SCALE = 0.8;

function rateOf({ kind, from, name }) {
  if (kind === "join") return undefined;
  const count = kind === "timer" ? (metrics) => metrics.computations[from]?.timers_fired : (metrics) => metrics.streams[name];
  return rates((metrics) => count(metrics) ?? 0).at(-1);
}

function drawEdge(edge, path, { x, y, width, height, lines }) {
  const rate = rateOf(edge);
  const texts = lines.map((line) => [line, {}]);
  if (rate !== undefined) texts.push([perSecond(rate), { class: "rate" }]);
  const top = y - (texts.length * LINE) / 2;
  return make("g", { class: `edge ${edge.kind}${rate > 0 ? " busy" : ""}`, "data-from": edge.from, "data-to": edge.to },
    make("path", { d: path, "marker-end": "url(#arrow)" }),
    make("rect", { x: x - width / 2, y: top, width, height: Math.min(height, texts.length * LINE), rx: 4 }),
    ...texts.map(([text, attributes], index) => make("text", { x, y: top + LINE * index + 11, ...attributes }, text)));
}

function drawNode({ id, kind, title }, { x, y, width, height, lines }, tone) {
  const top = y - height / 2;
  return make("g", { class: `node ${kind} ${tone}`.trim(), "data-node": id },
    make("rect", { x: x - width / 2, y: top, width, height, rx: 7 }),
    make("text", { x, y: top + 19.5, class: "title" }, title),
    ...lines.map((line, index) => make("text", { x, y: top + 34 + LINE * index }, line)));
}

// `toneOf` gives the class of a node that holds the pipeline back.
export function drawGraph({ nodes, edges, layouts }, toneOf) {
  const room = byId("drawing").clientWidth - 32;
  const layout = layouts.find(({ width }) => width * LEAST_SCALE <= room) ?? layouts.reduce((a, b) => (b.width < a.width ? b : a));
  const arrow = { id: "arrow", viewBox: "0 0 10 10", refX: 9, refY: 5, markerWidth: 9, markerHeight: 9, markerUnits: "userSpaceOnUse", orient: "auto" };
  const svg = byId("graph");
  svg.setAttribute("viewBox", `0 0 ${layout.width} ${layout.height}`);
  svg.setAttribute("width", layout.width);
  update(svg, [
    make("marker", arrow, make("path", { d: "M0 0L10 5L0 10z" })),
    ...edges.map((edge, index) => drawEdge(edge, layout.paths[index], layout.labels[index])),
    ...nodes.map((node, index) => drawNode(node, layout.nodes[index], toneOf(node.id))),
  ]);
}
