// The batch in order: each action, its advantage, and what the step did to it. A click picks one.
import { onDrag } from "../browser/dragging.js";
import { box, count, label, largest, line, nothing, scale, shape, signed } from "../browser/drawing.js";
import { APPLIED, APPLY, ROLL_OUT, from } from "./stages.js";
import { explained } from "./tooltip.js";

const GLYPHS = { left: "←", right: "→", up: "↑", down: "↓" };

export const actionName = (view, action) => view.run.actionNames?.[action] ?? `action ${action}`;
export const askedBy = ({ of }) => (of === "Q" ? "TD error" : "advantage");
export const changeIn = ({ of }, change) => `${signed(change)}${of === "density" ? "%" : ""}`;
export const askedHelp = ({ of }) =>
  of === "Q" ? "The TD error: the target minus Q. Above 0, the loss asks for a higher Q." : "The advantage: how much better the action turned out than expected. Above 0, the loss asks for it to become more probable.";
export const changeHelp = ({ of }) => `How much the optimizer step changed the ${of === "Q" ? "Q-value" : of} of the action taken${of === "density" ? ", in per cent" : ""}.`;
export const lacking = (view) => view.lack || "nothing to show: see the note below";
/** A group that is faint until `stage`, and while the last update stands in for this one. */
export const once = (svg, view, stage) => from(svg, view, view.detail ? stage : Infinity);

/** The colour of sample t: whether it moved as its advantage asked, the other way, or neither. */
export function verdictOn({ advantages, changes }, t) {
  return ["limit", "neutral", "applied"][Math.sign((advantages?.[t] ?? 0) * changes[t]) + 1];
}

export function samples(svg, view, width, height) {
  const { agent, picked } = view;
  if (!agent) return nothing(svg, width, height, lacking(view));
  const [left, margin] = [86, width > 480 ? 76 : 2]; // the margin holds the scales
  const slot = Math.min((width - left - margin) / agent.drawn, 80);
  const [x, right] = [(t) => left + (t + 0.5) * slot, left + agent.drawn * slot];
  const seen = once(svg, view, ROLL_OUT);
  const named = agent.actions && slot >= (largest(agent.actions) > 9 ? 16 : 11);
  const [top, floor] = [named ? 18 : 2, height - 18];
  box(seen, x(picked) - Math.max(slot, 5) / 2, 0.5, Math.max(slot, 5), floor, "band policy");
  if (named) {
    const taken = explained(seen, "The action that was taken in each sample.");
    label(taken, 2, 13, "action", "start", "strong");
    agent.actions.forEach((action, t) => label(taken, x(t), 14, GLYPHS[actionName(view, action)] ?? action, "middle", slot > 15 && view.run.actionNames ? "large" : ""));
  }

  const rows = [];
  if (agent.advantages) rows.push([[askedBy(agent)], agent.advantages, signed, () => "neutral", ROLL_OUT]);
  if (agent.of) rows.push([["change in", agent.of], agent.changes, (value) => changeIn(agent, value), (t) => verdictOn(agent, t), APPLY]);
  const tall = (floor - top) / rows.length;
  rows.forEach(([words, values, written, kindOf, stage], i) => {
    const row = explained(once(svg, view, stage), `${stage === APPLY ? changeHelp(agent) : askedHelp(agent)} At the left is the picked sample's.`);
    const [extent, middle] = [largest(values), top + (i + 0.5) * tall];
    const y = scale(0, extent, middle, middle - tall / 2 + 3);
    const first = middle - 7 * words.length + 4;
    row.setAttribute("data-row", words[0]);
    words.forEach((word, j) => label(row, 2, first + 14 * j, word, "start", "strong"));
    label(row, 2, first + 14 * words.length, written(values[picked]));
    for (const end of extent && margin > 2 ? [extent, -extent] : []) {
      line(row, left, y(end), right + 3, y(end), "axis faint");
      label(row, right + 5, y(end) + (end > 0 ? 10 : -2), written(end), "start", "soft");
    }
    const bars = {};
    values.forEach((value, t) => (bars[kindOf(t)] ??= []).push(`M${x(t).toFixed(1)},${middle}V${y(value).toFixed(1)}`));
    for (const [kind, path] of Object.entries(bars)) {
      shape(row, "path", { d: path.join(""), class: `bars ${kind}`, "stroke-width": slot > 3 ? slot * 0.7 : slot });
    }
    line(row, left, middle, right, middle, "axis");
  });

  if (agent.advantages && agent.of && view.at("status") === APPLIED) {
    const key = explained(once(svg, view, APPLY), `A sample moved as asked if its change has the sign of its ${askedBy(agent)}.`);
    const start = width > 480 ? left : 2;
    label(key, start, height - 4, "■ as asked", "start", "tinted applied strong");
    label(key, start + 88, height - 4, "■ the other way", "start", "tinted limit strong");
    if (agent.advantages.includes(0)) label(key, start + 208, height - 4, "■ not asked", "start", "tinted neutral strong");
  }
  const cut = agent.drawn < agent.samples ? `first ${count(agent.drawn)} of ${count(agent.samples)} samples` : "";
  if (width > 600 || (cut && width > 480)) label(explained(seen, "The counts in the sentence are of all samples, drawn or not."), width - 2, height - 4, cut || "click or drag to pick a sample", "end", "soft");
  onDrag(svg, (across) => across >= left - 8 && view.pick(Math.floor((across - left) / slot)));
}
