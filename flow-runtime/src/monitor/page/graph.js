"use strict";

// Text only ever enters the page as a text node, so no name, key or error can be read as markup.
function make(tag, attributes = {}, ...children) {
  const isSvg = ["svg", "g", "rect", "path", "text", "marker", "polyline"].includes(tag);
  const element = isSvg ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

// Puts each box one column after those that feed it. An edge that closes a cycle is marked `back`.
function arrange(nodes) {
  const boxes = nodes.map((node) => ({ ...node, column: 0 }));
  const edges = [];
  for (const from of [...boxes]) {
    for (const stream of from.outputs) {
      const readers = boxes.filter((box) => box.inputs.includes(stream));
      if (!readers.length) {
        readers.push({ id: "output", is_end: true, inputs: [], outputs: [], timers: [], column: 0 });
        boxes.push(readers[0]);
      }
      edges.push(...readers.map((to) => ({ from, to, stream })));
    }
  }
  const order = [];
  const visit = (box, path) => {
    if (order.includes(box)) return;
    for (const edge of edges.filter((edge) => edge.from === box)) {
      if (path.includes(edge.to)) edge.back = true;
      else visit(edge.to, [...path, edge.to]);
    }
    order.unshift(box);
  };
  [...boxes.filter((box) => box.is_source).reverse(), ...boxes].forEach((box) => visit(box, [box]));
  for (const box of order) {
    for (const edge of edges.filter((edge) => edge.from === box && !edge.back)) {
      edge.to.column = Math.max(edge.to.column, box.column + 1);
    }
  }
  return { boxes: order.sort((a, b) => a.column - b.column), edges };
}

// Draws the graph once, and returns the computations in order and the edges to update.
function drawGraph(svg, nodes) {
  const { boxes, edges } = arrange(nodes);
  const keyedBy = ({ operator, key }) => [operator, key.length ? `by ${key.join(", ")}` : "on one key"].filter(Boolean).join(" ");
  const subtitle = (box) => (box.is_end ? "" : box.is_source ? "source" : keyedBy(box));
  const width = Math.max(130, ...boxes.map((box) => Math.max(box.id.length * 9, subtitle(box).length * 7) + 24));
  const gap = Math.max(120, ...edges.map((edge) => edge.stream.length * 7 + 36));
  const [height, pitch, top] = [52, 112, boxes.some((box) => box.timers.length) ? 72 : 20];
  const columns = Map.groupBy(boxes, (box) => box.column);
  const rows = Math.max(...[...columns.values()].map((column) => column.length));
  for (const [index, column] of columns) {
    column.forEach((box, row) => Object.assign(box, { x: 8 + index * (width + gap), y: top + (row + (rows - column.length) / 2) * pitch }));
  }
  const arrow = { id: "arrow", viewBox: "0 0 10 10", refX: 9, refY: 5, markerWidth: 9, markerHeight: 9, markerUnits: "userSpaceOnUse", orient: "auto" };
  svg.replaceChildren(make("marker", arrow, make("path", { d: "M0 0L10 5L0 10z" })));

  const drawn = [];
  const drawEdge = (kind, d, x, y, name, count) => {
    const rate = make("text", { x, y: y + 14, class: "rate" });
    const group = make("g", { class: `edge ${kind}` }, make("path", { d, "marker-end": "url(#arrow)" }), make("text", { x, y }, name), rate);
    svg.append(group);
    drawn.push({ group, rate, count });
  };
  let floor = top + (rows - 1) * pitch + height;
  for (const [index, { from, to, stream, back }] of edges.entries()) {
    const count = (figures) => figures.streams[stream] ?? 0;
    const isTwin = edges.slice(0, index).some((other) => other.from === from && other.to === to);
    if (back || isTwin || to.column - from.column > 1) {
      // Cycles, and edges that would cross a box or each other, go round underneath.
      floor += 44;
      const [start, end, side] = [from.x + width / 2 + 12, to.x + width / 2 - 12, from.x < to.x ? 14 : -14];
      const d = `M${start} ${from.y + height}V${floor - 14}q0 14 ${side} 14H${end - side}q${side} 0 ${side} -14V${to.y + height}`;
      drawEdge("", d, (start + end) / 2, floor - 21, stream, count);
    } else {
      const [start, middle, y1, y2] = [from.x + width, from.x + width + gap / 2, from.y + height / 2, to.y + height / 2];
      const labelY = y1 === y2 ? y1 - 22 : (y1 + y2) / 2 + (y1 < y2 ? -42 : 34);
      drawEdge("", `M${start} ${y1}C${middle} ${y1} ${middle} ${y2} ${to.x} ${y2}`, middle + (y1 === y2 ? 0 : 12), labelY, stream, count);
    }
  }
  for (const box of boxes) {
    const middle = box.x + width / 2;
    if (box.timers.length) {
      const loop = `M${middle - 22} ${box.y}C${middle - 34} ${box.y - 38} ${middle + 34} ${box.y - 38} ${middle + 22} ${box.y}`;
      drawEdge("timer", loop, middle, box.y - 50, box.timers.join(", "), (figures) => figures.computations[box.id]?.timers_fired ?? 0);
    }
    svg.append(make("g", { class: `node ${box.is_source ? "source" : box.is_end ? "end" : ""}` },
      make("rect", { x: box.x, y: box.y, width, height, rx: box.is_source || box.is_end ? 26 : 8 }),
      make("text", { x: middle, y: box.y + (box.is_end ? 30 : 23), class: box.is_end ? "" : "title" }, box.id),
      make("text", { x: middle, y: box.y + 40 }, subtitle(box))));
  }
  svg.setAttribute("width", columns.size * (width + gap) - gap + 16);
  svg.setAttribute("height", floor + 14);
  return { nodes: boxes.filter((box) => !box.is_end), edges: drawn };
}
