// Lesson 05: the same two gradients under a shared and under a separate clip.
import { figure, label, shape, shortened } from "../../views/browser/drawing.js";
import { explorable } from "../../views/browser/explorable.js";
import { knob } from "../../views/browser/handles.js";
import { labeller } from "../../views/browser/labels.js";
import { card, cropped, disc, named, phrase, polyline, segment, vector } from "../../views/browser/marks.js";
import { angleBetween, area, clamp, cutAt, direction, minus, norm, plus, range, snap, times } from "../../views/browser/vectors.js";
import { drawUpdates } from "./run_updates.js";

const LOSSES = ["policy", "value"];
const THRESHOLDS = [1, 8]; // the circle's least and greatest radius, in units of the plane
const PATIENCE = 400; // milliseconds for which the reader's last result stands in for the next
const PRESETS = {
  "Wide angle": [[7, 1], [-9, 8]],
  "Opposite": [[10, 0], [-7, 0]],
  "Both short": [[3, 0], [-1, 3]],
  "Long value": [[2, 0], [0, 10]],
  "Both long": [[9, 1], [1, 9]],
};

/** What clipping multiplies a gradient by. */
const factorOf = (gradient, limit) => limit / Math.max(norm(gradient), limit);

function outcome({ policy, value }, factors) {
  const parts = [times(policy, factors[0]), times(value, factors[1])];
  return { factors, parts, result: plus(...parts) };
}

function sharedClip(state) {
  const factor = factorOf(plus(state.policy, state.value), state.limit);
  return outcome(state, [factor, factor]);
}

const separateClip = (state) => outcome(state, LOSSES.map((name) => factorOf(state[name], state.limit)));

/** The second panel: the reader's result or its problem if the kernel answers, or else the library's. */
function separateResult(view) {
  const { state, local } = view;
  const [library, { name, asked, result, problem }] = [separateClip(state), state._answer];
  if (!name) return { ...library, whose: "rlcourse's rule" };
  const current = String(asked) === String([...state.policy, ...state.value, state.limit]);
  if (current || asked !== local.asked) {
    clearTimeout(local.waiting);
    Object.assign(local, { asked, waiting: null, late: false });
  }
  if (!current) {
    local.waiting ??= setTimeout(() => {
      local.late = true;
      view.redraw();
    }, PATIENCE);
  }
  if (local.late) return { ...library, whose: "rlcourse's rule", note: `The kernel is busy or gone, so rlcourse's rule stands in for your ${name}.` };
  const whose = `your ${shortened(name, 16)}`;
  if (problem) return { ...library, result: undefined, whose, problem: `Your ${name} ${problem}` };
  const expected = separateClip({ policy: asked.slice(0, 2), value: asked.slice(2, 4), limit: asked[4] }).result;
  const differs = norm(minus(result, expected)) > 1e-3 * state.limit;
  return { ...library, result, whose, library: differs ? library.result : undefined };
}

/** An arrow from the origin. One that is too long for the frame ends at its edge, with a break. */
function fromOrigin(parent, plane, gradient, kind, thickness) {
  const [whole, end] = [plane.pixel(gradient), plane.tip(gradient)];
  const drawn = vector(parent, plane.origin, end, kind, thickness);
  if (norm(minus(whole, end)) > 8) {
    const [x, y] = direction(minus(end, plane.origin));
    for (const back of [27, 32]) {
      const middle = minus(end, times([x, y], back));
      segment(parent, plus(middle, [2 * x - 6 * y, 2 * y + 6 * x]), minus(middle, [2 * x - 6 * y, 2 * y + 6 * x]), `stroke ${kind}`);
    }
  }
  return drawn;
}

function addHandlesOf(view, plane, rule) {
  const { state, local } = view;
  const limitTo = (limit) => view.change({ limit: snap(clamp(limit / local.unit, ...THRESHOLDS) * local.unit, local.unit / 10) });
  const rim = { at: plane.rim, low: THRESHOLDS[0] * local.unit, high: THRESHOLDS[1] * local.unit, value: state.limit };
  const resize = { move: (point) => limitTo(norm(plane.weights(point))), nudge: (right, up) => limitTo(state.limit + ((right + up) * local.unit) / 2) };
  knob(view.handle(`threshold, ${rule}`, rim, resize), "limit");
  for (const name of LOSSES) {
    const at = plane.tip(state[name]);
    const move = (point) => view.change({ [name]: plane.weights(cutAt(plane.bounds, plane.origin, point)).map((each) => snap(each, local.unit / 10)) });
    const nudge = (right, up) => move(plane.pixel(plus(plane.weights(at), times([right, up], local.unit / 2))));
    const place = { at, says: state[name].map(figure).join(", "), value: norm(state[name]), low: 0, high: Math.max(norm(state[name]), 15 * local.unit) };
    knob(view.handle(`${name} gradient, ${rule}`, place, { move, nudge }), name, false);
  }
}

function drawPlane(view, frame, rule, { parts, result, library, whose }) {
  const { marks, state } = view;
  const pixels = Math.min(frame.width / 22.5, frame.height / 17.4) / view.local.unit;
  const origin = [frame.middle, frame.top + 0.645 * frame.height];
  const [radius, bounds] = [state.limit * pixels, frame.inset(16)];
  const pixel = ([x, y]) => plus(origin, times([x, -y], pixels));
  const tip = (gradient) => cutAt(bounds, origin, pixel(gradient));
  const weights = ([x, y]) => times([x - origin[0], origin[1] - y], 1 / pixels);
  const plane = { origin, bounds, pixel, tip, weights, rim: plus(origin, times([0.82, 0.57], radius)) };
  const sum = plus(state.policy, state.value);
  const labels = labeller(view, frame.inset(4));

  card(marks, frame, "ground");
  const inside = cropped(marks, frame);
  disc(inside, origin, radius, "wash limit");
  named(disc(inside, origin, radius, "stroke limit"), "threshold", state.limit);
  for (const k of range(60)) labels.avoidDisc(plus(origin, times([Math.cos(k / 9.55), Math.sin(k / 9.55)], radius)), 1.2);
  fromOrigin(marks, plane, sum, "neutral", 1.6);
  // Each rule adds two vectors: the sides of a parallelogram, whose diagonal is their sum.
  const sides = rule === "shared" ? [state.policy, state.value] : parts;
  polyline(inside, [sides[0], plus(...sides), sides[1]].map(pixel), "stroke dashed neutral");
  LOSSES.forEach((name, k) => {
    const shortenedHere = rule === "separate" && norm(state[name]) > state.limit;
    fromOrigin(marks, plane, state[name], shortenedHere ? `${name} faint` : name, shortenedHere ? 2 : 3);
    if (shortenedHere) vector(marks, origin, tip(parts[k]), name, 3);
    labels.avoidDisc(tip(state[name]), 15);
    labels.avoidLine(tip(sides[k]), tip(plus(...sides)));
  });
  const turned = result && norm(result) > 1e-9 && norm(sum) > 1e-9 ? angleBetween(result, sum) : 0;
  const turn = turned > 3 && [sum, result].map((each) => plus(origin, times(direction(minus(pixel(each), origin)), radius + 22)));
  if (turn) {
    const clockwise = sum[0] * result[1] < sum[1] * result[0];
    segment(inside, origin, turn[1], "leader applied");
    shape(inside, "path", { d: `M ${turn[0]} A ${radius + 22} ${radius + 22} 0 0 ${Number(clockwise)} ${turn[1]}`, class: "stroke thick applied" });
    labels.avoidLine(...turn);
    labels.avoidLine(origin, turn[1]);
  }
  if (library) fromOrigin(marks, plane, library, "ink dashed", 1.4);
  if (result) named(fromOrigin(marks, plane, result, "applied", 5.5), rule, result);
  disc(marks, origin, 4, "solid applied");
  addHandlesOf(view, plane, rule);

  for (const each of [state.policy, state.value, sum, result, library]) if (each) labels.avoidLine(origin, tip(each));
  labels.avoidDisc(plane.rim, 14);
  if (whose) {
    named(label(marks, frame.left + 6, frame.bottom - 6, whose, "start", "halo small soft"), "whose");
    labels.avoidArea(area(frame.left, frame.bottom - 18, view.textWidth(whose), 18));
  }
  const name = (gradient, text, kind, gap) => labels.put(`${text} ${figure(norm(gradient))}`.split("\n"), tip(gradient), norm(gradient) ? minus(tip(gradient), origin) : [-0.3, 1], kind, gap);
  if (result) name(result, "result", "applied", 7);
  for (const loss of LOSSES) name(state[loss], `${loss} gradient\nnorm`, loss, 17);
  name(sum, "sum", "neutral", 5);
  if (turn) labels.put([`turned ${Math.round(turned)}°`], turn[1], minus(times(turn[1], 3), plus(times(turn[0], 2), origin)), "applied", 5);
  if (library) name(library, "rlcourse's", "ink", 5);
  labels.put([`threshold ${figure(state.limit)}`], plane.rim, [1, 0.5], "limit", 16);
}

function drawFormula(view, x, y, rule, { factors, result, library }) {
  const { marks, state } = view;
  const [policy, value] = LOSSES.map((name) => [name, `strong tinted ${name}`]);
  const formula = rule === "shared" ? ["clip(", policy, " + ", value, ")"] : ["clip(", policy, ") + clip(", value, ")"];
  phrase(marks, x, y, formula, "middle", "large");
  if (!result) return label(marks, x, y + 21, "No result: your function failed.", "middle", "large strong tinted limit");
  const [a, b] = factors.map((factor) => [factor < 0.1 ? figure(Number(factor.toPrecision(2))) : factor.toFixed(2), "strong"]);
  const terms = library ? [`your function gives (${result.map(figure).join(", ")})`] : ["= ", a, " × ", policy, " + ", b, " × ", value];
  named(phrase(marks, x, y + 21, terms, "middle", "large"), `${rule} formula`);
  const why = (gradient) => (norm(gradient) > state.limit ? `${figure(state.limit)} / ${figure(norm(gradient))}` : "1");
  const reason = rule === "shared" ? `one factor for both: ${why(plus(state.policy, state.value))}` : `a factor for each: ${why(state.policy)} and ${why(state.value)}`;
  label(marks, x, y + 40, library ? "which is not rlcourse's result" : reason, "middle", "soft");
}

function captionOf(state, shared, separate) {
  if (separate.problem) return shortened(separate.problem, 400);
  const norms = `Shared: norm ${figure(norm(shared.result))}. Separate: norm ${figure(norm(separate.result))}.`;
  const apart = angleBetween(shared.result, separate.result);
  let directions = `The shared result points along the sum, and the separate one ${Math.round(apart)}° away from it.`;
  if (Math.min(norm(shared.result), norm(separate.result)) < 1e-9 * state.limit) directions = "A zero vector has no direction.";
  else if (apart < 0.5) directions = "Both point along the sum.";
  const example = Object.keys(PRESETS).find((name) => String(PRESETS[name]) === String([state.policy, state.value]));
  return [norms, directions, example && `These are the gradients of “${example}”.`, separate.note].filter(Boolean).join(" ");
}

function draw(view) {
  const { width, narrow, state, local, marks } = view;
  const radius = state.limit / local.unit;
  if (!(radius > 0.9 * THRESHOLDS[0] && radius < 1.1 * THRESHOLDS[1])) local.unit = state.limit / 5;

  const results = { shared: sharedClip(state), separate: separateResult(view) };
  const titles = { shared: "Shared: add, then clip", separate: "Separate: clip, then add" };
  const across = narrow ? width : (width - 12) / 2;
  const down = Math.min(0.79 * across, narrow ? 260 : 320);
  let bottom = 0;
  Object.entries(results).forEach(([rule, result], k) => {
    const frame = area(narrow ? 0 : k * (across + 12), (narrow ? bottom + 8 * k : 0) + 22, across, down);
    label(marks, frame.left + 2, frame.top - 8, titles[rule], "start", "large strong");
    drawPlane(view, frame, rule, result);
    drawFormula(view, frame.middle, frame.bottom + 21, rule, result);
    bottom = frame.bottom + 68;
  });
  if (state._run.updates) {
    drawUpdates(view, area(0, bottom + 6, width, 220));
    bottom += 226;
  }
  return { height: bottom, caption: captionOf(state, results.shared, results.separate) };
}

function controls(view, bar) {
  view.local.unit = 1; // of the plane; another only for a threshold that would not fit
  for (const [name, [policy, value]] of Object.entries(PRESETS)) {
    bar.button(name, () => {
      view.local.unit = 1;
      view.change({ policy, value, limit: 5 });
    });
  }
}

const render = explorable({
  title: "A shared clip only shortens the sum. A separate clip can also turn it",
  hint: "Drag the tips of the policy and value gradients, and the rim of the circle. The numbers are norms.",
  controls,
  draw,
});
export default { render };
