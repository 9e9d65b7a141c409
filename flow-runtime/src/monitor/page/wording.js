// Numbers and times as people read them.

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

export const whole = new Intl.NumberFormat("en").format;

export const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

export const perSecond = (rate) => (rate === null ? "–" : `${compact.format(rate)}/s`);

export const instant = (seconds) => new Date(seconds * 1000).toISOString().replace(".000", "");

function inUnits(amount, units) {
  const [size, unit] = units.find(([size]) => amount >= 2 * size) ?? units.at(-1);
  return `${whole(Math.round(amount / size))} ${unit}`;
}

export const duration = (seconds) => inUnits(seconds, [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]]);

export const bytes = (count) => inUnits(count, [[2 ** 30, "GiB"], [2 ** 20, "MiB"], [1024, "KiB"], [1, "B"]]);

// A lag has grown for as long as the engine has not set it.
export const lag = (seconds, metrics) => (seconds === null ? "–" : duration(seconds + (metrics.age_seconds ?? 0)));

// For each operator's state: what a key has in it, and what its keys are.
const OPERATOR_STATES = new Map([
  ["flow-window", ["open windows", "keys with open windows"]],
  ["flow-rows", ["rows", "rows in the table"]],
  ["flow-group", ["results", "groups"]],
  ["flow-joined-rows", ["joined rows", "join keys"]],
  ["flow-lookup", ["rows", "rows in the table"]],
  ["flow-join", ["waiting rows", "keys with waiting rows"]],
  ["flow-order", ["waiting rows", "keys with waiting rows"]],
  ["flow-dedupe", ["when it was seen", "keys seen"]],
  ["flow-retries", ["retries", "keys with retries"]],
  ["flow-ttl", ["expiry", "keys that will expire"]],
]);

export const stateTitle = (name) => OPERATOR_STATES.get(name)?.[0] ?? name;

export const keysTitle = (name) => OPERATOR_STATES.get(name)?.[1] ?? `keys in ${name}`;
