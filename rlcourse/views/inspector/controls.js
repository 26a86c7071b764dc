// Buttons, the scrubber and the keyboard.
import { STAGES, count, html } from "./drawing.js";

const PLAY = { "by stage": 900, "by update": 250, "fast": 40 }; // milliseconds a step

/** Build the controls. `actions` changes the state; the returned `show` reflects it. */
export function controls(root, run, actions) {
  const button = (parent, text, title, act) => {
    const node = html(parent, "button", { type: "button", title, "aria-label": title }, text);
    node.onclick = act;
    return node;
  };
  const tick = (parent, text, name) => {
    const holder = html(parent, "label");
    const input = html(holder, "input", { type: "checkbox" });
    holder.append(text);
    input.onchange = () => actions.set(name, input.checked);
    return input;
  };

  const moves = html(root, "div", { class: "row" });
  button(moves, "«", "Previous update", () => actions.byUpdate(-1));
  button(moves, "‹", "Previous stage", () => actions.byStage(-1));
  const play = button(moves, "Play", "Play or pause", toggle);
  play.className = "play";
  button(moves, "›", "Next stage", () => actions.byStage(1));
  button(moves, "»", "Next update", () => actions.byUpdate(1));
  const pace = html(moves, "select", { "aria-label": "Pace of playing" });
  for (const name of Object.keys(PLAY)) html(pace, "option", {}, name);
  const range = { min: 0, max: run.rows - 1, step: 1 };
  const scrubber = html(moves, "input", { type: "range", "aria-label": "Scrub", ...range });
  scrubber.oninput = () => actions.go(scrubber.valueAsNumber);
  html(moves, "span", {}, "update");
  const number = html(moves, "input", { type: "number", "aria-label": "Update", ...range });
  number.onchange = () => actions.go(Math.round(number.valueAsNumber));
  number.onkeydown = (event) => {
    if (event.key === "Enter") number.onchange(); // JupyterLab can cancel Enter's usual effect
  };
  html(moves, "span", { class: "soft" }, `of 0–${count(run.rows - 1)}`);

  const options = html(root, "div", { class: "row" });
  html(options, "span", { class: "soft" }, "Jump to");
  for (const [name, update] of Object.entries(run.jumps)) {
    if (run.ownLoop && name === "Stalest") continue; // a single loop is never stale
    const jump = button(options, name, name, () => actions.go(update));
    jump.disabled = update === null;
    if (jump.disabled) jump.title = "This run has no such update";
  }
  html(options, "span", { class: "gap" });
  const ticks = {};
  if (run.panels.includes("arrows")) {
    if (run.columns.includes("other_x")) ticks.otherRule = tick(options, "Other clip rule", "other_rule");
    if (!run.ownLoop) ticks.fresh = tick(options, "Fresh gradient", "fresh");
  }

  const steps = html(root, "div", { class: "row stages" });
  const stages = STAGES.map((name) => button(steps, name, name, () => actions.set("stage", name)));

  let timer = null;
  function stop() {
    clearTimeout(timer);
    timer = null;
    play.textContent = "Play";
  }
  function advance() {
    const moved = pace.value === "by stage" ? actions.byStage(1) : actions.byUpdate(1);
    if (moved && root.isConnected) timer = setTimeout(advance, PLAY[pace.value]);
    else stop();
  }
  function toggle() {
    if (timer !== null) return stop();
    play.textContent = "Pause";
    advance();
  }

  const keys = {
    ArrowLeft: () => actions.byStage(-1),
    ArrowRight: () => actions.byStage(1),
    ArrowUp: () => actions.byUpdate(-1),
    ArrowDown: () => actions.byUpdate(1),
    Home: () => actions.go(0),
    End: () => actions.go(run.rows - 1),
    " ": toggle,
  };
  // JupyterLab gets every key but ours and those that the focused control needs for itself.
  root.onkeydown = (event) => {
    const { key, target } = event;
    if (key === "Escape") root.closest(".jp-Cell")?.focus(); // hands the arrows back to the notebook
    if (event.ctrlKey || event.metaKey || event.altKey || key === "Escape" || key === "Tab") return;
    if (event.shiftKey && key === "Enter") return;
    const typing = target === number || target === pace;
    const pressing = (key === " " || key === "Enter") && target.matches("button, [type=checkbox]");
    if (typing || pressing) return event.stopPropagation();
    if (!Object.hasOwn(keys, key) || event.shiftKey) return;
    event.preventDefault();
    event.stopPropagation();
    keys[key]();
  };

  function show(view) {
    scrubber.value = view.update;
    if (view.moved || document.activeElement !== number) number.value = view.update;
    for (const [name, input] of Object.entries(ticks)) input.checked = view[name];
    stages.forEach((node, stage) => {
      node.setAttribute("aria-pressed", stage === view.stage);
      node.classList.toggle("done", stage < view.stage);
    });
  }
  return { show, stop };
}
