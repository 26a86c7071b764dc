// The workers' updates in time, under the server's versions.
import { arrow, box, count, figure, label, line, scale, shape } from "../browser/drawing.js";
import { APPLIED, APPLY, DROPPED, MOMENTS, NEARBY, READ, ROLL_OUT, from, heldColumn, workerWord } from "./stages.js";
import { fitted, keptWithin, textWidth } from "./text.js";
import { explain, explained } from "./tooltip.js";

export function timeline(svg, view, width, height) {
  const { run, rules, at, update } = view;
  const [held, word] = [heldColumn(view), workerWord(view)];
  const [began, ended] = [at("time_began"), at("time_applied")];
  const margin = (ended - began) * (width > 420 ? 0.85 : 0.4) || 1;
  const [early, late, left] = [began - margin, ended + margin, textWidth(`${word} ${run.workers - 1}`, true) + 7];
  const inside = scale(early, late, left, width - 2);
  const x = (time) => inside(Math.min(Math.max(time, early), late));
  const [server, top] = height > 200 ? [42, 68] : [26, 40];
  const lane = Math.min((height - top - 20) / run.workers, 56);
  const thickness = lane > 8 ? Math.min(lane - 4, 28) : lane * 0.8;
  const y = (worker) => top + worker * lane;

  const threads = shape(svg, "g"); // under the bars and their labels
  const writes = explained(svg, "Each tick is an optimizer step, which makes a new version. The pink ones came after this update's weights were read.");
  box(writes, 0, server - 8, width, 16, "hit");
  label(writes, left - 6, server + 4, rules.sendsExperience ? "learner" : "server", "end");
  line(writes, left, server, width - 2, server, "axis");
  const lanes = explained(svg, `One row for each ${word}. A bar is one update, from the version that it read to the version that it made. Double-click on a bar to go there.`);
  const every = Math.ceil(14 / lane);
  for (let worker = at("worker") % every; worker < run.workers; worker += every) {
    label(lanes, left - 6, y(worker) + thickness / 2 + 4, `${word} ${worker}`, "end", worker === at("worker") ? "strong" : "soft");
  }

  const shown = [];
  for (let k = Math.max(update - NEARBY, 0); k < Math.min(update + NEARBY, run.rows); k++) {
    if (at("time_applied", k) >= early && at("time_began", k) <= late) shown.push(k);
  }
  const nearest = shown.sort((a, b) => Math.abs(a - update) - Math.abs(b - update)).slice(0, 400);
  for (const k of nearest) {
    const [start, end] = [x(at("time_began", k)), x(at("time_applied", k))];
    const row = y(at("worker", k));
    if (at("status", k) === APPLIED && at("time_applied", k) <= late) {
      const between = k < update && at("version", k) >= at(held);
      const kind = k === update ? "applied" : between ? "stale" : "neutral";
      const halfHeight = kind === "neutral" && !Number.isNaN(at(held)) ? 3 : 7; // in homework they are counted
      line(writes, end, server - halfHeight, end, server + halfHeight, `write ${kind}`);
      if (between && lane > 20) line(threads, end, server + halfHeight, end, row, "thread stale");
    }
    if (k === update) continue;
    const text = versions(view, k, held);
    const bar = explain(shape(lanes, "g", { class: "bar", "data-update": k }), `Update ${count(k)}, by ${word} ${at("worker", k)}: ${text}. Double-click to go there.`);
    box(bar, start + 0.5, row, end - start - 1.5, thickness, "").setAttribute("rx", 3);
    // The label takes the longest part of the bar that this update's two arrows do not cross.
    const crossed = at("worker", k) < at("worker") ? [x(began), x(ended)] : [];
    const edges = [start, ...crossed.filter((each) => each > start && each < end), end];
    const parts = edges.slice(1).map((edge, i) => [edges[i], edge]);
    const [first, last] = parts.reduce((a, b) => (b[1] - b[0] > a[1] - a[0] ? b : a));
    if (thickness > 13 && last - first > 60 && last - first > textWidth(text) + 4) {
      label(bar, (first + last) / 2, row + thickness / 2 + 4, text, "middle", "soft");
    }
  }
  current(svg, view, x, y(at("worker")), thickness, server, width);

  const span = run.seconds ? `${figure((late - early) * 1000)} ms in view` : "simulated";
  const time = width > 400 ? `time (${span}) →` : "time →";
  label(explained(svg, `Time runs from left to right: ${span}.`), width - 2, height - 4, time, "end", "soft");
  const missed = at("version") - at(held);
  if (missed) {
    const [name, stage] = rules.sendsExperience ? ["policy lag", ROLL_OUT] : ["staleness", APPLY];
    const key = explained(from(svg, view, stage), `The ${name} is the number of pink ticks: the optimizer steps taken since this ${word} read its weights.`);
    line(key, left, height - 15, left, height - 2, "write stale");
    const texts = [`${name} ${count(missed)}: steps in between`, `${name} ${count(missed)}`];
    label(key, left + 6, height - 4, fitted(texts, width - left - 16 - textWidth(time), true), "start", "strong");
  }
}

function versions({ at }, k, held) {
  const status = at("status", k);
  const written = status === APPLIED ? `v${count(at("version", k) + 1)}` : status === DROPPED ? "dropped" : "accumulated";
  return `v${count(at(held, k))} → ${written}`;
}

/** This update: its five stages, the read coming down and the write going up. */
function current(svg, view, x, row, thickness, server, width) {
  const { at, stage } = view;
  const { sendsExperience } = view.rules;
  const edges = MOMENTS.map((moment) => x(at(moment)));
  const [start, end] = [edges[0], edges[5]];
  const bar = explained(svg, "This update, in its five stages. The present stage is filled in.");
  for (let s = READ; s <= APPLY; s++) {
    const state = s === stage ? "now" : s < stage ? "done" : "";
    box(bar, edges[s], row, Math.max(edges[s + 1] - edges[s], 1), thickness, `segment ${state}`);
  }
  if (sendsExperience) {
    const handed = explained(from(svg, view, ROLL_OUT), `The learner takes the rollout, and will differentiate it at version ${count(at("version_read"))}.`);
    arrow(handed, edges[2], server, edges[2], row, "policy thin");
  }

  const first = `${sendsExperience ? "plays" : "reads"} v${count(at(heldColumn(view)))}`;
  const made = `v${count(at("version") + 1)}`;
  const last = [sendsExperience ? `learner: v${count(at("version_read"))} → ${made}` : `writes ${made}`, "accumulated", "dropped"][at("status")];
  const [firstWide, lastWide] = [textWidth(first, true), textWidth(last, true)];
  const lastMiddle = keptWithin(end, lastWide, 0, width);
  const firstMiddle = keptWithin(Math.min(start, lastMiddle - (lastWide + firstWide) / 2 - 10), firstWide, 0, width);
  const collide = firstMiddle + firstWide / 2 > lastMiddle - lastWide / 2;

  const read = explained(svg, `The version of the weights that this ${workerWord(view)} copied.`);
  arrow(read, start, server, start, row, "ink thin passive");
  label(read, firstMiddle, server - 12, first, "middle", "strong");
  const fate = ["The version that this update's optimizer step made.", "The gradient waits for others, so the weights do not change yet.", "The gradient was too stale, and was thrown away."];
  const write = explained(from(svg, view, APPLY), fate[at("status")]);
  arrow(write, end, row, end, server + 7, `${at("status") === DROPPED ? "stale" : "applied"} thin passive`);
  label(write, lastMiddle, server - (collide ? 26 : 12), last, "middle", "strong");
}
