// The gradients as arrows in the plane that they span, against the clipping threshold.
import { arrow, box, degrees, figure, label, line, percent, shape } from "../browser/drawing.js";
import { CLIP, DIFFERENTIATE, from, lossKind } from "./stages.js";
import { fitted, textWidth } from "./text.js";
import { explained } from "./tooltip.js";

const KEY_WIDTH = 168;
const KEY_LINE = 17;

const offPlane = (outside) => (outside ? [`${percent(outside)} off the plane`] : []);
const OFF_PLANE_HELP = " Part of it points out of the picture: “off the plane” is that part's norm, as a percentage of the whole.";

/** What to draw, in the order of the key. */
function arrowsOf(view) {
  const { run, at, rules, detail } = view;
  const vector = (k, name, kind, stage, help) => {
    const outside = at(`outside${k}`);
    return { name, kind, stage, help: help + (outside ? OFF_PLANE_HELP : ""), notes: offPlane(outside), x: at(`x${k}`), y: at(`y${k}`), norm: at(`norm${k}`) };
  };
  const items = run.losses.map((name, k) => vector(k, name, lossKind(view, k), DIFFERENTIATE, `The gradient of the ${name} loss, and its norm, which is its length.`));
  if (items.length > 1) {
    const [x, y, norm] = [at("sum_x"), at("sum_y"), at("sum_norm")];
    items.push({ name: "sum", kind: "neutral thin", stage: DIFFERENTIATE, help: "The sum of the losses' gradients before clipping, and its norm.", notes: [], x, y, norm });
  }
  items.push({ ...vector(run.losses.length, "pushed", "applied wide", CLIP, `The gradient that goes to the optimizer, after ${rules.clip}, and its norm.`), underneath: true });
  if (view.otherRule && rules.other && run.losses.length > 1) {
    const [x, y, norm] = [at("other_x"), at("other_y"), at("other_norm")];
    const help = `What ${rules.other} would have pushed: its norm, and its angle to the gradient that was pushed.`;
    items.push({ name: `if ${rules.other.split("_")[0]}`, kind: "ink dashed", stage: CLIP, help, notes: [`${degrees(at("other_angle"))} from pushed`], x, y, norm });
  }
  if (view.fresh && detail?.fresh) {
    const { angle, outside } = detail.fresh;
    const help = `What the same batch would have pushed at the server's present weights, with no staleness: its norm, and its angle to the gradient that was pushed.${outside ? OFF_PLANE_HELP : ""}`;
    items.push({ ...detail.fresh, name: "if fresh", kind: "stale dotted", stage: CLIP, help, notes: [`${degrees(angle)} from pushed`, ...offPlane(outside)] });
  }
  return items;
}

/** Draw the arrows in a window that just holds those in `framed`. Returns whether the threshold shows. */
function plane(svg, view, items, framed, left, width, height) {
  const { limit } = view.rules;
  const longest = Math.max(...framed.map((item) => item.norm));
  const near = limit && limit < (view.run.losses.length > 1 ? 2.5 : 12) * longest ? limit : 0;
  const xs = [0, near, ...framed.map((item) => item.x)];
  const ys = [0, near, ...framed.map((item) => item.y)];
  const [x0, x1, y0, y1] = [Math.min(...xs), Math.max(...xs), Math.min(...ys), Math.max(...ys)];
  const unit = Math.min((width - 28) / (x1 - x0 || 1e-30), (height - 36) / (y1 - y0 || 1e-30));
  const [ox, oy] = [width / 2 - (unit * (x0 + x1)) / 2, height / 2 + (unit * (y0 + y1)) / 2];

  const area = shape(svg, "svg", { x: left, width, height, style: "overflow:hidden" });
  const visible = limit && limit * unit < Math.hypot(Math.max(ox, width - ox), Math.max(oy, height - oy));
  if (visible) shape(area, "circle", { cx: ox, cy: oy, r: limit * unit, class: "ring disc limit" });
  line(area, 0, oy, width, oy, "axis faint");
  line(area, ox, 0, ox, height, "axis faint");
  const tip = ({ x, y, norm }) => {
    const pixels = unit * Math.min(1, 1e4 / (norm * unit)); // far outside the window anyway
    return [ox + x * pixels, oy - y * pixels];
  };
  if (view.run.losses.length === 2 && framed === items) {
    const sides = from(area, view, DIFFERENTIATE); // of the parallelogram that makes the sum
    for (const item of items.slice(0, 2)) line(sides, ...tip(item), ...tip(items[2]), "axis faint dashed");
  }
  // The wide pushed arrow goes first, so that it hides none of the others.
  for (const item of [...items.filter((each) => each.underneath), ...items.filter((each) => !each.underneath)]) {
    arrow(from(area, view, item.stage), ox, oy, ...tip(item), item.kind, 11);
  }
  return visible;
}

function thresholdEntry({ run, rules }, visible) {
  // Under separate clipping the pushed arrow may end outside the circle.
  const apart = rules.other.startsWith("shared") && run.losses.length > 1;
  const help = `The clipping threshold, drawn as a circle: ${apart ? "each loss's gradient" : "a gradient"} with a larger norm is scaled down to it.${visible ? "" : " Here it lies outside the picture."}`;
  return { name: "threshold", norm: rules.limit, notes: apart ? ["for each loss"] : [], help, ring: true, stage: 0 };
}

function keyEntry(svg, view, item, left, y, wide) {
  const group = explained(from(svg, view, item.stage), item.help);
  group.dataset.arrow = item.name;
  box(group, left, y - 13, wide, KEY_LINE * (1 + item.notes.length), "hit");
  if (item.ring) line(group, left + 2, y - 4, left + 22, y - 4, "ring limit");
  else arrow(group, left + 2, y - 4, left + 22, y - 4, item.kind);
  label(group, left + 28, y, fitted(item.name, wide - 32 - textWidth(figure(item.norm), true)));
  label(group, left + wide, y, figure(item.norm), "end", "strong");
  item.notes.forEach((note, i) => label(group, left + wide, y + (i + 1) * KEY_LINE - 2, note, "end", "soft"));
}

export function arrows(svg, view, width, height) {
  const items = arrowsOf(view);
  const linesOf = (some) => some.reduce((sum, item) => sum + 1 + item.notes.length, 0);
  const entries = (visible) => (view.rules.limit ? [...items, thresholdEntry(view, visible)] : items);
  // The key lies beside the plane or, where that would leave the plane less room, below it in two columns.
  const all = entries(true);
  const cuts = all.map((_, i) => Math.max(linesOf(all.slice(0, i + 1)), linesOf(all.slice(i + 1))));
  const keyHeight = Math.min(...cuts) * KEY_LINE + 4;
  const below = width >= 270 && width - KEY_WIDTH < Math.min(height - keyHeight, 240);
  const [side, tall] = below ? [width, height - keyHeight] : [Math.min(width - KEY_WIDTH - 6, 2.2 * height), height];

  const pushed = items.filter((item) => item.stage === CLIP);
  const longest = (some) => Math.max(...some.map((item) => item.norm));
  // After hard clipping the pushed arrow would be a dot, so it gets a close-up of its own.
  const split = longest(pushed) > 0 && longest(items) > (tall / 34) * longest(pushed) ? side * 0.5 : side;
  const visible = plane(svg, view, items, items, 0, split, tall);
  if (split < side) {
    plane(svg, view, items, pushed, split + 4, side - split - 6, tall);
    box(svg, split + 4, 0.5, side - split - 6, tall - 1, "slot");
    label(explained(svg, "The same arrows, magnified so that the clipped gradient shows."), side - 7, tall - 6, "close-up", "end", "soft");
  }

  const cut = below ? cuts.indexOf(Math.min(...cuts)) + 1 : all.length;
  const wide = below ? Math.min(width / 2 - 6, KEY_WIDTH) : KEY_WIDTH;
  [entries(visible).slice(0, cut), entries(visible).slice(cut)].forEach((column, c) => {
    const left = below ? (c ? width / 2 + 5 : width / 2 - 6 - wide) : side + 5;
    column.forEach((item, i) => keyEntry(svg, view, item, left, (below ? tall + 3 : 0) + 14 + linesOf(column.slice(0, i)) * KEY_LINE, wide));
  });
}
