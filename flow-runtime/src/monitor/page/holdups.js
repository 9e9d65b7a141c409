// Which part of the page each holdup belongs to.

const SOURCE_KINDS = ["source", "input", "event_time"];

export function toneOf(holdups) {
  if (holdups.some((holdup) => holdup.is_stuck)) return "stuck";
  return holdups.length ? "held" : "";
}

export const isEngineBlocked = (metrics) => metrics.holdups.some(({ kind }) => ["handler", "commit", "replica"].includes(kind));

export const ofSource = (metrics, name) =>
  metrics.holdups.filter((holdup) => SOURCE_KINDS.includes(holdup.kind) && holdup.name === name);

export const ofSink = (metrics, stream) =>
  metrics.holdups.filter((holdup) => ["sink", "subscriber"].includes(holdup.kind) && holdup.name === stream);

// A node of the graph is a computation, or a kind and a name.
export function ofNode(metrics, id) {
  return metrics.holdups.filter(({ kind, name }) => {
    if (SOURCE_KINDS.includes(kind)) return metrics.sources[name]?.computation === id;
    if (kind === "table") return id === `table:${name}`;
    if (["sink", "subscriber"].includes(kind)) return name.split("+").some((stream) => id === `output:${stream}`);
    return id === name;
  });
}
