// The last minute's replies, and the rates that follow from them.

import { make } from "./dom.js";

const SECONDS = 60;

// One for each time that the page has asked. It has no `reply` if none came.
let samples = [];

export function record(reply) {
  const time = performance.now() / 1000;
  samples = [...samples.filter((sample) => time - sample.time <= SECONDS), { reply, time }];
}

export function forget() {
  samples = [];
}

// A count's growth per second up to each sample. It is known only between two replies of one run.
export function rates(count) {
  return samples.map(({ reply }, index) => {
    const before = samples[index - 1]?.reply;
    if (!reply || before?.run !== reply.run) return null;
    return Math.max(0, count(reply.metrics) - count(before.metrics)) / (reply.uptime - before.uptime);
  });
}

function restarts() {
  const answered = samples.filter(({ reply }) => reply);
  return answered.filter(({ reply }, index) => index > 0 && reply.run !== answered[index - 1].reply.run);
}

// A chart of `rates`, with a gap where one is unknown and a line at each restart.
export function plot(values) {
  const peak = Math.max(1, ...values) * 1.1;
  const x = ({ time }) => (SECONDS - (samples.at(-1).time - time)).toFixed(1);
  const stretches = [[]];
  values.forEach((value, index) => {
    if (value === null) {
      stretches.push([]);
      return;
    }
    const y = (100 - (100 * value) / peak).toFixed(1);
    if (!stretches.at(-1).length) stretches.at(-1).push([x(samples[index - 1]), y]);
    stretches.at(-1).push([x(samples[index]), y]);
  });
  const shapes = stretches.filter((points) => points.length).flatMap((points) => [
    make("path", { d: `M${points[0][0]},100L${points.join("L")}V100z` }),
    make("polyline", { points: points.join(" ") }),
  ]);
  const marks = restarts().map((sample) => make("line", { class: "restart", x1: x(sample), x2: x(sample), y1: 0, y2: 100 }));
  return make("svg", { class: "plot", viewBox: `0 0 ${SECONDS} 100`, preserveAspectRatio: "none" }, ...shapes, ...marks);
}

export const hasRestarted = () => restarts().length > 0;
