// The widget: holds the place in the run, and redraws every panel when it changes.
import { STAGES, html, shape } from "./drawing.js";
import { caption } from "./captions.js";
import { timeline } from "./timeline.js";
import { buffer } from "./buffer.js";
import { grid } from "./grid.js";
import { curve } from "./curve.js";
import { batch } from "./batch.js";
import { arrows } from "./arrows.js";
import { layers } from "./layers.js";
import { controls } from "./controls.js";
import { snapshot } from "./snapshot.js";

const PATIENCE = 400; // milliseconds without an answer before we say that we wait
const QUIET = 500; // milliseconds without a change before the saved picture is taken
const WAITING = "Waiting for the kernel, which is busy. If it was shut down, run the cells above and then this one.";
const RESTARTED = "The kernel was restarted. For batches and fresh gradients, run the cells above and then this one.";

// Title, drawing function, share of the row's width, and row.
const PANELS = {
  timeline: ["Who did what, when", timeline, 2.4, 0],
  buffer: ["Gradient buffer", buffer, 1, 0],
  grid: ["On the grid", grid, 0.85, 0],
  curve: ["Learning curve", curve, 1.1, 0],
  batch: ["The batch", batch, 1, 1],
  arrows: ["Gradients, to scale", arrows, 1.6, 1],
  layers: ["Length by layer", layers, 0.95, 1],
};

function columnsOf(run, bytes) {
  const all = new Float32Array(bytes.buffer.slice(bytes.byteOffset, bytes.byteOffset + bytes.byteLength));
  return Object.fromEntries(run.columns.map((name, i) => [name, all.subarray(i * run.rows, (i + 1) * run.rows)]));
}

function layOut(root, names) {
  const single = names.length <= 2 || new Set(names.map((name) => PANELS[name][3])).size === 1;
  const rows = (single ? [0] : [0, 1]).map(() => html(root, "div", { class: "panels" }));
  return names.map((name) => {
    const [title, draw, share, row] = PANELS[name];
    const width = single && name === "timeline" ? 1.9 : share;
    const holder = html(rows[single ? 0 : row], "section", { "data-panel": name, style: `flex:${width} 1 ${width * 130}px` });
    html(holder, "div", { class: "title" }, title);
    const height = single ? 210 : [150, 184][row];
    return { draw, height, svg: shape(holder, "svg", { height, role: "img", "aria-label": title }) };
  });
}

function render({ model, el }) {
  const run = model.get("_summary");
  const columns = columnsOf(run, model.get("_table"));
  const local = { sample: undefined, lastDetail: undefined, drawn: undefined, late: false, restarted: false };

  function change(values) {
    for (const [name, value] of Object.entries(values)) model.set(name, value);
    model.save_changes();
  }
  const actions = {
    go(update) {
      if (Number.isFinite(update)) change({ update: Math.min(Math.max(update, 0), run.rows - 1) });
      local.drawn = undefined; // so that the number box shows where we really are
      refresh();
    },
    byUpdate(by) {
      const before = model.get("update");
      actions.go(before + by);
      return model.get("update") !== before;
    },
    byStage(by) {
      const place = model.get("update") * STAGES.length + STAGES.indexOf(model.get("stage")) + by;
      if (place < 0 || place >= run.rows * STAGES.length) return false;
      change({ update: Math.floor(place / STAGES.length), stage: STAGES[place % STAGES.length] });
      return true;
    },
    set(name, value) {
      if (name in local) local[name] = value;
      else change({ [name]: value });
      refresh();
    },
  };

  const root = html(el, "div", { class: "rl-inspector mathjax_ignore", tabindex: 0 });
  const bar = controls(root, run, actions);
  const sentence = html(root, "div", { class: "caption", "aria-live": "polite" });
  const panels = layOut(root, run.panels);
  const footer = html(root, "div", { class: "row soft" });
  const note = html(footer, "span", { class: "note", role: "status" });
  html(footer, "span", { class: "keys" }, "Click here, then: ← → stage, ↑ ↓ update, space play, Esc leave");
  root.onclick = (event) => {
    const target = event.target.closest("g[data-update]");
    if (target) actions.go(Number(target.dataset.update));
  };

  let patience = null;
  /** Why the update's details are not here, once that is worth saying. */
  function absence(missing) {
    if (!missing) {
      clearTimeout(patience);
      [patience, local.late] = [null, false];
      return "";
    }
    patience ??= setTimeout(() => actions.set("late", true), PATIENCE);
    return run.whenClosed ?? (local.restarted ? RESTARTED : local.late ? WAITING : "");
  }

  let [quiet, saved] = [null, null];
  function saveSoon(view) {
    const state = String([view.update, view.stage, view.otherRule, view.fresh]);
    if (state === saved || !model.send) return;
    quiet = setTimeout(async () => {
      if (!root.offsetWidth) return;
      try {
        const { width, bytes } = await snapshot(root, model.get("_css"), view);
        model.send({ snapshot: view.update, width }, undefined, [bytes]);
        saved = state;
      } catch {
        // No kernel, or a browser that will not do it: the notebook keeps the picture that it has.
      }
    }, QUIET);
  }

  function paint() {
    const update = model.get("update");
    const detail = model.get("_opened")[update];
    const missing = !detail || (model.get("fresh") && !("fresh" in detail));
    const absent = absence(missing);
    const view = {
      ...local,
      run,
      update,
      detail,
      // For a moment the last batch stands in, faint, so that stepping does not flicker.
      shown: detail ?? (absent ? undefined : local.lastDetail),
      lack: !detail && (run.whenClosed ? "not in this file" : local.restarted ? "needs the kernel" : "waiting for the kernel"),
      moved: update !== local.drawn,
      stage: STAGES.indexOf(model.get("stage")),
      otherRule: model.get("other_rule"),
      fresh: model.get("fresh"),
      rules: run.rules.findLast((rules) => rules.first <= update),
      column: (name) => columns[name],
      at: (name, k = update) => columns[name][k],
      go: actions.go,
      point: (sample) => sample !== local.sample && actions.set("sample", sample),
    };
    local.drawn = update;
    local.lastDetail = detail ?? local.lastDetail;
    const widths = panels.map(({ svg }) => svg.clientWidth); // measure first: one layout, not six
    bar.show(view);
    sentence.textContent = caption(view);
    note.textContent = absent || detail?.note || run.name;
    note.classList.toggle("warning", Boolean(absent || detail?.note));
    clearTimeout(quiet);
    if (root.offsetWidth) {
      panels.forEach(({ svg, draw, height }, i) => {
        svg.replaceChildren();
        draw(svg, view, widths[i], height);
      });
      if (!missing) saveSoon(view);
    } else {
      // Hidden, perhaps for less than a frame, as when the theme changes. An observer that starts
      // anew reports as soon as we show, even at the old size.
      resizing.unobserve(root);
      resizing.observe(root);
    }
    Object.assign(root.dataset, { update, stage: model.get("stage"), opened: Boolean(detail) });
  }

  let due = false;
  function refresh() {
    if (due) return;
    due = true;
    queueMicrotask(() => {
      due = false;
      paint();
    });
  }
  for (const name of ["update", "stage", "other_rule", "fresh", "_opened"]) model.on(`change:${name}`, refresh);
  model.on("comm_live_update", () => actions.set("restarted", true));
  const resizing = new ResizeObserver(() => root.offsetWidth && requestAnimationFrame(refresh));
  resizing.observe(root);
  refresh();
  return () => {
    bar.stop();
    resizing.disconnect();
    clearTimeout(quiet);
    clearTimeout(patience);
  };
}

export default { render };
