// The network's outputs for the picked sample: to scale, in figures, and the change on its own scale.
import { box, label, line, nothing, precise, scale, shortened, signed } from "../browser/drawing.js";
import { APPLY, ROLL_OUT } from "./stages.js";
import { gaussians } from "./gaussians.js";
import { actionName, lacking, once } from "./samples.js";
import { fitted } from "./text.js";
import { explained } from "./tooltip.js";

export function outputs(svg, view, width, height) {
  const { agent, block, picked } = view;
  if (!block) return nothing(svg, width, height, lacking(view));
  const i = picked - block.first;
  const lines = block.tables.reduce((sum, table) => sum + table.before[i].length + (table.size > 1), 0);
  const tall = Math.min((height - 18) / lines, block.gaussians ? 18 : 30);
  let y = block.gaussians ? height - lines * tall : 16;
  if (block.gaussians) gaussians(svg, view, i, width, y);

  const [was, is] = [once(svg, view, ROLL_OUT), once(svg, view, APPLY)];
  const spare = Math.max(width - 296, 20); // for the two bars
  const [start, before, after] = [76, 136 + spare * 0.55, 208 + spare * 0.55];
  const [zero, half] = [after + 6 + spare * 0.225, spare * 0.225];
  if (!block.gaussians) {
    label(explained(was, "With the server's weights just before the optimizer step. The thin line on each bar marks it."), before, 12, "before", "end", "soft");
    label(explained(is, "With the weights just after the optimizer step. This is the bar."), after, 12, "after", "end", "soft");
    label(explained(is, "After minus before. These bars are relative to the largest change of that output in the batch."), width - 2, 12, spare > 130 ? "change, magnified" : "change", "end", "soft");
  }
  for (const table of block.tables) {
    const kind = table.name === "probability" ? "policy" : "value";
    const [x, shown] = [scale(...table.span, start, start + spare * 0.55), table.before[i].length];
    if (table.size > 1) {
      label(explained(was, `The network's output “${table.name}”. The action taken is always among those shown.`), 2, y + tall - 5, `${shortened(table.name, 24)}${shown < table.size ? `: ${shown} of ${table.size}` : ""}`, "start", "soft");
      y += tall;
    }
    table.before[i].forEach((value, j) => {
      const [change, index, middle, thick] = [table.changes[i][j], table.rows?.[i][j] ?? j, y + tall / 2, Math.min(tall - 4, 12)];
      const taken = table.byAction && index === agent.actions[picked];
      const choice = table.width ? `part ${j}: ${index % table.width}` : String(index);
      const name = table.size === 1 ? table.name : table.byAction ? actionName(view, index) : choice;
      const what = table.size === 1 ? `The network's output “${table.name}”` : `The ${table.name === "Q" ? "Q-value" : table.name} of ${name}${taken ? ", the action taken" : ""}`;
      const row = explained(svg, `${what}: before the optimizer step, after it, and the change.`);
      row.dataset.output = `${table.name} ${index}`;
      const [old, fresh] = [once(row, view, ROLL_OUT), once(row, view, APPLY)];
      const bar = (group, from, to, look) => box(group, Math.min(from, to), middle - thick / 2, Math.abs(to - from), thick, look);
      const weight = taken ? "strong" : "";
      if (taken) box(old, 0, y + 0.5, width, tall - 1, "wash policy");
      label(old, table.size > 1 ? 6 : 2, middle + 4, fitted(name, start - 8, taken), "start", table.size > 1 ? weight : "soft");
      if (table.legal && !table.legal[i][j]) {
        label(old, start, middle + 4, "illegal", "start", "soft");
        y += tall;
        return;
      }
      bar(old, x(table.span[0]), x(table.span[1]), "track");
      bar(fresh, x(0), x(value + change), `solid ${kind}`);
      line(old, x(value), middle - thick / 2 - 2, x(value), middle + thick / 2 + 2, "write ink");
      label(old, before, middle + 4, precise(value, table.largestChange), "end", weight);
      label(fresh, after, middle + 4, `${block.gaussians ? "→ " : ""}${precise(value + change, table.largestChange)}`, "end", weight);
      bar(fresh, zero, zero + (half * change) / (table.largestChange || 1), `solid ${kind}`);
      line(fresh, zero, y, zero, y + tall, "axis");
      label(fresh, width - 2, middle + 4, signed(change), "end", weight);
      y += tall;
    });
  }
}
