// Lesson 04: a buffer of episodes' gradients as a compass needle, whose north is the exact gradient.
import { arrow, figure, label, scale, several, shape, signed } from "../../views/browser/drawing.js";
import { explorable } from "../../views/browser/explorable.js";
import { knob } from "../../views/browser/handles.js";
import { labeller } from "../../views/browser/labels.js";
import { card, disc, named, polyline, segment, vector } from "../../views/browser/marks.js";
import { angleBetween, area, between, clamp, cutAt, minus, norm, plus, range, times } from "../../views/browser/vectors.js";

const DIAL = 100; // degrees to each side
const CELLS = { G: ["goal", "applied"], F: ["fire", "limit"], S: ["start", "neutral"] };

/** A sum is [across, along] the exact gradient. Zero counts as 90°, as in `buffer_angles`. */
const angleOf = (sum) => (norm(sum) ? angleBetween(sum, [0, 1]) : 90);
const meanAngle = (sums, episodes) => sums.reduce((total, seed) => total + angleOf(seed[episodes - 1]), 0) / sums.length;
const nameOf = (baseline) => (baseline ? "with baseline" : "no baseline");

/** By seed and episode. */
function sumsOf({ _buffers, bonus }, baseline) {
  return _buffers.variants.find((each) => each.bonus === bonus && each.baseline === baseline).sums;
}
const mostEpisodes = (state) => state._maze.episodes[0].length;

function drawMaze(view, frame) {
  const { marks, state } = view;
  const { rows } = state._maze;
  const { path, cells = [], reward } = state._maze.episodes[state.seed][state.episodes - 1];
  const columns = rows[0].length;
  const side = Math.min(frame.width / columns, frame.height / rows.length);
  const corner = (cell) => [frame.left + (cell % columns) * side, frame.top + Math.floor(cell / columns) * side];
  [...rows.join("")].forEach((symbol, cell) => {
    const tile = area(...corner(cell), side, side).inset(Math.min(1.5, side / 10));
    const [name, colour = "neutral"] = CELLS[symbol] ?? [];
    card(marks, tile, `${symbol === "#" ? "solid" : "GF".includes(symbol) ? "shade" : "wash"} ${colour}`, side / 12);
    if (name && side >= 18) label(marks, tile.left + 4, tile.top + 13, side >= 48 ? name : symbol, "start", `small tinted ${colour}`);
  });
  for (const cell of cells) named(disc(marks, plus(corner(cell), [side / 2, side * 0.6]), side / 7, "solid value"), "visited", cell);
  if (!path) return ["The dots mark the", "cells whose logits", "its gradient changes."];

  // Later moves lie further along each cell's diagonal, so that a path does not hide itself.
  const visited = path.filter((cell, t) => cell !== path[t - 1]);
  const stops = visited.map((cell, k) => plus(corner(cell), times(between([0.24, 0.4], [0.76, 0.82], (k + 0.5) / visited.length), side)));
  named(polyline(marks, stops, "stroke value"), "path", path);
  for (const stop of stops.slice(0, -1)) disc(marks, stop, Math.min(side / 20, 3), "solid value");
  vector(marks, stops.at(-2) ?? stops[0], stops.at(-1), "value", 3);
  const ending = { G: "reached the goal", F: "fell into the fire" }[rows.join("")[path.at(-1)]] ?? "ran out of time";
  return [ending, `in ${several(path.length - 1, "step")}`, `return ${signed(reward)}${state.bonus ? `, bonus ${signed(state.bonus)}` : ""}`];
}

function drawEpisode(view, frame) {
  const size = view.narrow ? frame.height : frame.width;
  const maze = area(frame.left, frame.top + (view.narrow ? 0 : 28), size, size);
  const lines = drawMaze(view, maze);
  const [x, title, first] = view.narrow ? [maze.right + 12, frame.top + 34, frame.top + 54] : [frame.left + 2, frame.top + 16, maze.bottom + 20];
  label(view.marks, x, title, `Episode ${view.state.episodes}`, "start", "large strong tinted value");
  lines.forEach((text, i) => label(view.marks, x, first + 18 * i, text));
}

function drawCompass(view, frame) {
  const { marks, state } = view;
  const { episodes, seed, baseline } = state;
  const radius = Math.min(frame.width / 2 - (view.narrow ? 12 : 32), (frame.height - 50) / 1.18);
  const origin = [frame.middle, frame.top + 38 + radius];
  const bearing = (degrees, distance = radius) => plus(origin, times([Math.sin((degrees * Math.PI) / 180), -Math.cos((degrees * Math.PI) / 180)], distance));
  const arc = (degrees) => `${bearing(-degrees)} A ${radius} ${radius} 0 0 1 ${bearing(0)} A ${radius} ${radius} 0 0 1 ${bearing(degrees)}`;
  const fan = (degrees, kind) => shape(marks, "path", { d: `M ${origin} L ${arc(Math.min(degrees, DIAL))} Z`, class: kind });
  const labels = labeller(view, frame.inset(4));
  const inside = frame.inset(8);

  card(marks, frame, "ground");
  shape(marks, "path", { d: `M ${arc(DIAL)}`, class: "grid" });
  for (const degrees of range(13).map((k) => 15 * k - 90)) {
    segment(marks, bearing(degrees), bearing(degrees, radius + (degrees % 45 ? 4 : 7)), "grid");
    if (!degrees || degrees % 45 || (view.narrow && degrees % 90 === 0)) continue;
    const at = bearing(degrees, radius + 19);
    label(marks, at[0], at[1] + 4, `${Math.abs(degrees)}°`, "middle", "small soft");
    labels.avoidDisc(at, 12);
  }

  // The side on which a seed is drawn means nothing. The chosen one is on the right.
  const sums = sumsOf(state, baseline);
  const [mean, otherMean] = [sums, sumsOf(state, !baseline)].map((each) => meanAngle(each, episodes));
  fan(otherMean, "wash neutral");
  named(fan(otherMean, "stroke dashed neutral"), "other fan", otherMean);
  named(fan(mean, "shade policy"), "fan", mean);
  const others = range(sums.length).filter((k) => k !== seed);
  const dots = others.map((k, i) => cutAt(inside, origin, bearing(angleOf(sums[k][episodes - 1]) * (i % 2 ? 1 : -1))));
  for (const dot of dots) {
    disc(marks, dot, 3.6, "solid policy");
    labels.avoidDisc(dot, 8);
  }
  // A fan's name runs along its left edge: outside it, unless the other edge is in the way.
  for (const [degrees, other, on, kind] of [[mean, otherMean, baseline, "policy"], [otherMean, mean, !baseline, "neutral"]]) {
    const edge = Math.min(degrees, DIAL);
    const within = (degrees < other || (degrees === other && on)) && Math.min(other, DIAL) - edge < 14;
    const text = label(marks, 8 - radius, within ? -6 : 15, `${nameOf(on)}: ${Math.round(degrees)}°`, "start", `halo strong tinted ${kind}`);
    text.setAttribute("transform", `translate(${origin}) rotate(${90 - edge})`);
    for (const share of [0.5, 0.65, 0.8, 0.92]) labels.avoidDisc(bearing(-edge + (within ? 3 : -4), share * radius), 15);
  }
  vector(marks, origin, bearing(0, radius + 14), "applied", 4);
  label(marks, origin[0], frame.top + 18, "exact gradient", "middle", "large strong tinted applied");
  labels.avoidArea(area(origin[0] - 60, frame.top, 120, 24));
  labels.avoidLine(origin, bearing(0));
  const key = [`fan: the mean angle of ${several(sums.length, "seed")}`, "left and right mean the same"];
  key.slice(0, view.narrow ? 1 : 2).forEach((text, i, lines) => {
    const y = frame.bottom - 7 - 14 * (lines.length - 1 - i);
    label(marks, origin[0], y, text, "middle", "small soft");
    labels.avoidArea(area(origin[0] - 100, y - 12, 200, 14));
  });

  const chain = [[0, 0], ...sums[seed].slice(0, episodes)];
  const room = (sum) => Math.min((0.9 * radius) / norm(sum), sum[1] < 0 ? (inside.bottom - origin[1]) / -sum[1] : Infinity);
  const pixels = chain.reduce((least, sum) => Math.min(least, room(sum)), radius);
  const corners = chain.map(([across, along]) => plus(origin, times([across, -along], pixels)));
  const [before, tip] = corners.slice(-2);
  polyline(marks, corners, "stroke ink");
  corners.slice(1, -1).forEach((corner, k) => {
    if (norm(minus(corner, corners[k])) > 5) arrow(marks, ...corners[k], ...corner, "ink", 6.5);
    if (episodes <= 60 || k % 5 === 0) labels.avoidLine(corners[k], corner);
  });
  named(vector(marks, origin, tip, "policy", 4.5), "buffer", angleOf(chain.at(-1)));
  if (norm(minus(tip, before)) > 9) vector(marks, before, tip, "value", 3);
  else disc(marks, tip, 4, "solid value");
  disc(marks, origin, 4, "solid ink");

  labels.avoidLine(origin, bearing(Math.min(otherMean, DIAL)));
  labels.avoidLine(origin, tip);
  labels.avoidLine(before, tip);
  const sideways = [origin[1] - tip[1], tip[0] - origin[0]];
  labels.put([`sum of ${episodes}`, `${Math.round(angleOf(chain.at(-1)))}° off`], between(origin, tip, 0.82), sideways, "policy", 12);
  if (!view.narrow) labels.put([`episode ${episodes}`], between(before, tip, 0.5), minus(tip, origin), "value", 10);
  if (episodes > 4) labels.put([`${episodes} small arrows,`, "one per episode"], corners[Math.ceil(episodes * 0.45)], [1, 0.2], "ink", 10);
  if (dots.length) labels.put(["other seeds"], dots.reduce((a, b) => (b[0] < a[0] ? b : a)), [-1, -1], "policy");
  return { own: chain.at(-1), mean, otherMean };
}

/** The mean angle against the episodes, on a logarithmic axis that is also their slider. */
function drawCurves(view, frame) {
  const { marks, state } = view;
  const most = mostEpisodes(state);
  const plot = area(frame.left + 36, frame.top + 24, frame.width - 58, frame.height - 62);
  const x = (episodes) => scale(0, Math.log(most), plot.left, plot.right)(Math.log(episodes));
  const counts = [...new Set(range(81).map((k) => Math.round(most ** (k / 80))))];
  const curves = [!state.baseline, state.baseline].map((baseline) => counts.map((n) => meanAngle(sumsOf(state, baseline), n)));
  const y = scale(0, Math.max(90, ...curves.flat()), plot.bottom, plot.top);
  label(marks, frame.left, frame.top + 12, `Angle to the exact gradient, mean of ${several(state._maze.episodes.length, "seed")}`, "start", "strong");
  for (const degrees of [0, 45, 90]) {
    segment(marks, [plot.left, y(degrees)], [plot.right, y(degrees)], degrees ? "grid faint" : "rail");
    label(marks, plot.left - 12, y(degrees) + 4, `${degrees}°`, "end", "small soft");
  }
  const here = x(state.episodes);
  const title = several(state.episodes, "episode");
  const titleX = clamp(here, frame.left + view.textWidth(title) / 2, frame.right - view.textWidth(title) / 2);
  for (const n of [1, 3, 10, 30, 100, 300, 1000, 3000]) {
    if (n <= most && Math.abs(x(n) - titleX) > view.textWidth(title) / 2 + 14) label(marks, x(n), plot.bottom + 29, n, "middle", "small soft");
  }
  segment(marks, [plot.left, plot.bottom], [here, plot.bottom], "rail filled value");
  segment(marks, [here, plot.top], [here, plot.bottom], "leader value");
  label(marks, titleX, plot.bottom + 29, title, "middle", "strong tinted value");

  const labels = labeller(view, area(plot.left, frame.top + 16, plot.width, plot.height + 4));
  const lines = curves.map((angles) => angles.map((angle, k) => [x(counts[k]), y(angle)]));
  lines.forEach((corners, chosen) => {
    polyline(marks, corners, chosen ? "stroke thick policy" : "stroke dashed neutral");
    corners.slice(1).forEach((corner, k) => labels.avoidLine(corners[k], corner));
  });
  disc(marks, [here, y(meanAngle(sumsOf(state, state.baseline), state.episodes))], 4, "solid policy");
  const higher = curves[1].at(-1) > curves[0].at(-1) ? 1 : 0;
  lines.forEach((corners, chosen) => {
    const [share, side] = chosen === higher ? [0.8, -1] : [0.1, 1];
    const name = nameOf(chosen ? state.baseline : !state.baseline);
    labels.put([name], corners[Math.floor(share * corners.length)], [0, side], chosen ? "policy" : "neutral", 4);
  });

  const choose = (episodes) => view.change({ episodes: clamp(Math.round(episodes), 1, most) });
  const move = ([pointer]) => choose(most ** ((pointer - plot.left) / plot.width));
  view.clickable(plot.inset(-12), move);
  const place = { at: [here, plot.bottom], low: 1, high: most, value: state.episodes };
  knob(view.handle("episodes", place, { press: view.pause, move, nudge: (right, up) => choose(state.episodes + right + up) }), "value");
}

function draw(view) {
  const { width, narrow, state } = view;
  const beside = Math.round(width * 0.25);
  const compass = narrow ? area(0, 128, width, Math.min(0.59 * width + 36, 336)) : area(beside + 14, 0, width - beside - 14, 336);
  drawEpisode(view, narrow ? area(0, 0, width, 120) : area(0, 0, beside, compass.height));
  const { own, mean, otherMean } = drawCompass(view, compass);
  const curves = area(0, compass.bottom + 10, width, 144);
  drawCurves(view, curves);
  const points = norm(own) ? `points ${Math.round(angleOf(own))}° from the exact gradient` : "is still zero, which counts as 90°";
  const [on, off] = (state.baseline ? [mean, otherMean] : [otherMean, mean]).map(Math.round);
  const caption = `After ${several(state.episodes, "episode")} the buffer of seed ${state.seed} ${points}. The mean of all seeds is ${on}° with a baseline and ${off}° without.`;
  return { height: curves.bottom, caption };
}

function controls(view, bar) {
  const { state } = view;
  const most = mostEpisodes(state);
  function addEpisodes() {
    view.change({ episodes: Math.min(Math.ceil(state.episodes * 1.05), most) });
    return state.episodes < most;
  }
  bar.play(addEpisodes, 240, () => state.episodes === most && view.change({ episodes: 1 }));
  bar.button("Next seed", () => view.change({ seed: (state.seed + 1) % state._maze.episodes.length }));
  bar.choice("baseline", "baseline", [[false, "off"], [true, "on"]]);
  const bonuses = state._buffers.variants.filter((each) => each.baseline).map(({ bonus }) => [bonus, figure(bonus)]);
  bar.choice("bonus", "bonus on every return", bonuses);
}

const render = explorable({
  title: "Gradient accumulation: noisy gradients add up to the right direction",
  hint: "Drag the orange handle through the episodes. Try the baseline.",
  controls,
  draw,
});
export default { render };
