const byId = (id) => document.getElementById(id);
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const whole = new Intl.NumberFormat("en");
const SAMPLES = 60;
const samples = [];
let drawing;

function duration(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${whole.format(Math.round(seconds / size))} ${unit}`;
}

// A count's growth per second between each two samples.
function rates(count) {
  return samples.slice(1).map(({ figures, time }, index) => {
    const before = samples[index];
    return (Math.max(0, count(figures) - count(before.figures)) * 1000) / (time - before.time);
  });
}

function plot(values) {
  const peak = Math.max(1, ...values) * 1.1;
  const points = values.map((value, index) => `${SAMPLES - values.length + index + 1},${100 - (100 * value) / peak}`);
  const area = points.length ? `M${SAMPLES - values.length + 1},100L${points.join("L")}V100z` : "";
  return make("svg", { class: "plot", viewBox: `1 0 ${SAMPLES - 1} 100`, preserveAspectRatio: "none" }, make("path", { d: area }), make("polyline", { points: points.join(" ") }));
}

function card({ id }, own) {
  const handled = rates((figures) => (figures.computations[id]?.messages_in ?? 0) + (figures.computations[id]?.timers_fired ?? 0));
  const facts = [
    ["messages in", own.messages_in],
    ["messages out", own.messages_out],
    ["watermark lag", own.watermark_lag_seconds === null ? "–" : duration(own.watermark_lag_seconds)],
    ["state keys", own.state_keys],
    ["pending timers", own.pending_timers],
    ["late", own.late_messages || null],
    ["dropped as late", own.dropped_messages || null, "bad"],
    ["retries", own.retries || null],
    ["dead letters", own.dead_letters || null, "bad"],
    ["errors", own.errors || null, "bad"],
    ...Object.entries(own.counters),
  ];
  const fact = ([name, value, tone = ""]) => make("div", {}, make("dt", {}, name), make("dd", { class: tone }, typeof value === "number" ? whole.format(value) : value));
  return make("article", { class: "panel", "data-id": id },
    make("div", { class: "heading" }, make("h2", {}, id), make("b", {}, `${compact.format(handled.at(-1) ?? 0)}/s`)),
    plot(handled),
    make("div", { class: "axis muted" }, make("span", {}, "last minute"), make("span", {}, `peak ${compact.format(Math.max(0, ...handled))}/s`)),
    make("dl", {}, ...facts.filter(([, value]) => value !== null).map(fact)),
    make("ul", { class: "errors" }, ...own.recent_errors.map((error) => make("li", {}, error))));
}

function setUpLookup(nodes) {
  const states = nodes.flatMap((node) => node.states.map((state) => ({ node, state })));
  if (!states.length) return;
  const chosen = () => states[byId("state").selectedIndex];
  byId("state").append(...states.map(({ node, state }) => make("option", {}, `${node.id}: ${state}`)));
  byId("state").onchange = () => byId("key").replaceChildren(...chosen().node.key.map((column) => make("label", {}, column, make("input"))));
  byId("state").onchange();
  byId("lookup").hidden = false;
  byId("lookup").onsubmit = async (event) => {
    event.preventDefault();
    const { node, state } = chosen();
    const key = JSON.stringify(Object.fromEntries([...byId("key").querySelectorAll("input")].map((input, index) => [node.key[index], input.value])));
    // The reply is shown as it came: parsing it would round 64-bit integers.
    const reply = fetch(`page/state?${new URLSearchParams({ computation: node.id, state, key })}`).then((reply) => reply.text());
    byId("value").textContent = await reply.catch(() => "The pipeline does not answer.");
    byId("value").hidden = false;
  };
}

function show({ graph, figures }) {
  if (!drawing) {
    document.title = byId("name").textContent = graph.name ?? "Flow";
    drawing = drawGraph(byId("graph"), graph.nodes);
    if (graph.has_state) setUpLookup(drawing.nodes);
  }
  samples.push({ figures, time: performance.now() });
  samples.splice(0, samples.length - SAMPLES - 1);
  for (const { group, rate, count } of drawing.edges) {
    const perSecond = rates(count).at(-1) ?? 0;
    rate.textContent = `${compact.format(perSecond)}/s`;
    group.classList.toggle("busy", perSecond > 0);
  }
  byId("cards").replaceChildren(...drawing.nodes.filter(({ id }) => figures.computations[id]).map((node) => card(node, figures.computations[node.id])));
  const backlog = Object.values(figures.sources).reduce((sum, source) => sum + (source.backlog_bytes ?? 0), 0);
  const commitTime = Math.round((1000 * figures.commit_seconds) / figures.commits);
  byId("totals").textContent = figures.commits ? `${whole.format(figures.commits)} commits, ${commitTime} ms each · ${compact.format(backlog)} bytes unread` : "";
}

async function refresh() {
  const reply = await fetch("page/figures").then((reply) => reply.json()).catch(() => null);
  byId("status").textContent = reply ? "live" : "stopped";
  byId("status").classList.toggle("live", Boolean(reply));
  setTimeout(refresh, 1000);
  if (reply) show(reply);
}

refresh();
