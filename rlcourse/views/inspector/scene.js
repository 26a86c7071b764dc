// What the agent saw in the picked sample, and the action that it took.
import { arrow, box, figure, label, line, nothing, scale, shape } from "../browser/drawing.js";
import { ROLL_OUT } from "./stages.js";
import { agentIn, field } from "./grid.js";
import { actionName, lacking, once } from "./samples.js";
import { fitted } from "./text.js";
import { explained } from "./tooltip.js";

const MOVES = { left: [-1, 0], right: [1, 0], up: [0, -1], down: [0, 1] };
const SCENE_HELP = {
  grid: "The observation as a grid. A is the agent.",
  picture: "The observation, which is a picture.",
  cartpole: "The observation: the cart's position and velocity, and the pole's angle (in radians) and angular velocity, or spin. Past the red marks the episode ends.",
  numbers: "The observation's numbers, in their order.",
};

function gridScene(group, rows, width, height, { action }) {
  const centre = field(group, rows, width, height - 2);
  const [cell, move] = [agentIn(rows), MOVES[action]];
  if (!cell || !move) return;
  const along = (share) => centre(cell.map((each, i) => each + share * move[i]));
  const [x, y] = along(0.85);
  arrow(group, ...along(0.25), x, Math.max(y, 0), "ink");
}

function pictureScene(group, png, width, height) {
  shape(group, "image", { href: `data:image/png;base64,${png}`, y: 1, width, height: height - 2 });
}

function cartScene(group, [position, velocity, angle, spin], width, height, { action }) {
  const ground = height - 42;
  const x = scale(-2.4, 2.4, 44, width - 44);
  const [cart, pivot, long] = [x(position), ground - 14, ground - 22];
  line(group, x(-2.4), ground, x(2.4), ground, "axis");
  for (const end of [-2.4, 2.4]) line(group, x(end), ground - 4, x(end), ground + 5, "write limit");
  const lean = (degrees, kind) => line(group, cart, pivot, cart, pivot - long, kind).setAttribute("transform", `rotate(${degrees} ${cart} ${pivot})`);
  for (const limit of [-12, 12]) lean(limit, "ring limit");
  lean((angle * 180) / Math.PI, "pole");
  box(group, cart - 17, pivot - 2, 34, 14, "solid ink");
  const [side] = MOVES[action] ?? [];
  if (side) arrow(group, cart + side * 19, pivot + 5, cart + side * 43, pivot + 5, "policy");
  Object.entries({ position, velocity, angle, spin }).forEach(([name, value], i) => {
    const middle = ((i + 0.5) * width) / 4;
    label(group, middle, ground + 19, name, "middle", "soft");
    label(group, middle, ground + 33, figure(value), "middle");
  });
}

/** A few numbers as labelled bars; many as a row of thin ones. */
function numberScene(group, values, width, height, { extent }) {
  if (values.length > (2 * height) / 13) {
    const [slot, y] = [(width - 4) / values.length, scale(0, extent, height / 2, 14)];
    const bars = values.map((value, i) => `M${2 + (i + 0.5) * slot},${y(0)}V${y(value)}`);
    shape(group, "path", { d: bars.join(""), class: "bars neutral", "stroke-width": slot > 3 ? slot * 0.75 : slot });
    line(group, 2, y(0), width - 2, y(0), "axis");
    return label(group, 2, 12, `${values.length} numbers, within ±${figure(extent)}`, "start", "soft");
  }
  const rows = values.length > height / 13 ? Math.ceil(values.length / 2) : values.length;
  const [wide, tall] = [width / Math.ceil(values.length / rows), Math.min((height - 4) / rows, 26)];
  values.forEach((value, i) => {
    const [left, y] = [Math.floor(i / rows) * wide, ((i % rows) + 0.5) * tall + 2];
    const x = scale(-extent || -1, extent || 1, left + 82, left + wide - 4);
    label(group, left + 16, y + 4, i, "end", "soft");
    label(group, left + 78, y + 4, figure(value), "end");
    box(group, Math.min(x(0), x(value)), y - tall * 0.3, Math.abs(x(value) - x(0)), tall * 0.6, "solid neutral");
    line(group, x(0), y - tall / 2, x(0), y + tall / 2, "axis");
  });
}

export function scene(svg, view, width, height) {
  const { agent, block, picked } = view;
  if (!block) return nothing(svg, width, height, lacking(view));
  const { kind, each, extent, remark } = block.scenes;
  const group = explained(once(svg, view, ROLL_OUT), `${SCENE_HELP[kind]} Below it is the action taken.`);
  const action = agent.actions && actionName(view, agent.actions[picked]);
  const draw = { grid: gridScene, picture: pictureScene, cartpole: cartScene, numbers: numberScene }[kind];
  group.setAttribute("data-scene", kind);
  draw(group, each[picked - block.first], width, height - (remark ? 33 : 19), { action, extent });
  if (remark) label(group, width / 2, height - 19, fitted(remark, width), "middle", "soft");
  const did = action ?? block.choices?.[picked - block.first].join(", ") ?? block.gaussians?.actions[picked - block.first].map((each) => figure(block.gaussians.squashed ? Math.tanh(each) : each)).join(", ");
  if (did) label(group, width / 2, height - 4, fitted(`${view.bySample ? "" : `sample ${picked} `}took: ${did}`, width, true), "middle", "strong");
}
