// Controls that choose among the states of player.py. They always show the picture's true settings.

const FROM_THE_START = "This page has no picture after so many presses, so the last one was made from the start. In the notebook there is no limit.";

function element(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

/** The item with the least cost; of several, the first. */
function cheapest(items, cost) {
  return items.reduce((best, item) => (cost(item) < cost(best) ? item : best), items[0]);
}

/** A list of pictures. It is in the page or, on the site, in a script that loads from a file too. */
function loaded(holder) {
  holder.pictures ??= new Promise((resolve, reject) => {
    if (!holder.dataset.src) return resolve(JSON.parse(holder.textContent));
    const script = element(document.head, "script", { src: holder.dataset.src });
    script.onload = () => resolve(script.value);
    script.onerror = reject;
  });
  return holder.pictures;
}

function play(root, phoneQuery) {
  const { controls, buttons, states } = JSON.parse(root.querySelector("[data-states]").textContent);
  const [bar, image, caption, note] = [".rl-controls", "img", "figcaption", ".rl-note"].map((each) => root.querySelector(each));
  const layouts = [...root.querySelectorAll("[data-later]")];
  const phone = matchMedia(phoneQuery);
  const pictures = () => loaded(layouts.at(phone.matches ? -1 : 0));
  const updates = []; // for each thing in the bar, a function that makes it show the state
  let state = states[0];
  let timer;

  async function show(next, said = "") {
    state = next;
    updates.forEach((update) => update());
    const waiting = setTimeout(() => (note.textContent = "Loading the pictures…"), 150);
    const urls = await pictures().catch(() => null);
    clearTimeout(waiting);
    if (state !== next) return;
    if (!urls) {
      state = states[0];
      updates.forEach((update) => update());
      note.textContent = "The other pictures could not be loaded. They are in the site's folder “states”.";
      return;
    }
    root.querySelector("source")?.remove();
    image.src = urls[state.picture];
    caption.textContent = state.caption;
    note.textContent = said || whyGrey();
  }

  function whyGrey() {
    const missing = buttons.filter((label) => !pressedFrom(label)).length;
    const limit = missing === buttons.length ? "This page's pictures end here." : "This page has no picture for the grey buttons here.";
    return missing ? `${limit} In the notebook there is no limit.` : "";
  }

  /** How far another state is from this one, leaving one control out. */
  function distance(other, ignored) {
    const apart = controls.map(({ kind, stops }, i) => {
      const steps = i === ignored ? 0 : Math.abs(other.stops[i] - state.stops[i]);
      return steps && (kind === "slider" ? 1 + steps / stops.length : 3);
    });
    return apart.reduce((a, b) => a + b, other.history === state.history ? 0 : 1000);
  }

  /** Says what else had to change, since the page has no picture of what was asked for. */
  function apology(next, ignored) {
    const moved = controls.flatMap(({ label, stops }, i) =>
      i !== ignored && next.stops[i] !== state.stops[i] ? [`${label} is now ${stops[next.stops[i]][1]}`] : [],
    );
    if (ignored !== undefined && next.history !== state.history) moved.push("the presses were undone");
    return moved.length ? `This page has no picture of that combination, so ${moved.join(", and ")}. The notebook has them all.` : "";
  }

  /** The states that a control can reach. It moves no other if it has somewhere to go alone. */
  function reachable(i) {
    const alone = states.filter((other) => distance(other, i) === 0);
    if (controls[i].kind === "slider" && alone.length > 1) return alone;
    const near = cheapest(states.filter((other) => other.stops[i] !== state.stops[i]), (other) => distance(other, i));
    const sameOthers = (other) => other.history === near.history && other.stops.every((stop, k) => k === i || stop === near.stops[k]);
    return controls[i].kind === "slider" && near ? states.filter(sameOthers) : states;
  }

  function move(i, stop, options = reachable(i)) {
    const next = cheapest(options, (other) => 1e6 * Math.abs(other.stops[i] - stop) + distance(other, i));
    show(next, apology(next, i));
  }

  /** Where to press a button: the nearest state with the same presses behind it, or else with none. */
  function pressedFrom(label) {
    const options = states.filter((other) => [state.history, 0].includes(other.history) && label in other.after);
    return cheapest(options, (other) => distance(other));
  }

  function addButton(label) {
    const node = element(bar, "button", { textContent: label });
    node.onclick = () => {
      const from = pressedFrom(label);
      if (!from) return;
      const next = states[from.after[label]];
      if (from === state || next === states[0]) show(next);
      else show(next, from.history === state.history ? apology(next) : FROM_THE_START);
    };
    // Not `disabled`, which would throw the keyboard's focus out.
    updates.push(() => (node.ariaDisabled = String(!pressedFrom(label))));
  }

  function addPlayButton(i) {
    const { stops, interval } = controls[i];
    const node = element(bar, "button", { className: "rl-play" });
    const at = (other) => stops[other.stops[i]][0];
    const label = () => (node.textContent = timer ? "Pause" : "Play");
    const pause = () => ((timer = clearInterval(timer)), label());
    node.onclick = async () => {
      await pictures().catch(() => null); // `show` reports a failure
      if (timer) return pause();
      const frames = reachable(i).sort((a, b) => at(a) - at(b));
      const first = at(state) < at(frames.at(-1)) ? at(state) : at(frames[0]);
      const started = performance.now();
      timer = setInterval(() => {
        const now = first + (performance.now() - started) / interval;
        const next = frames.findLast((frame) => at(frame) <= now) ?? frames[0];
        if (next !== state) show(next, apology(next, i));
        if (next === frames.at(-1)) pause();
      }, Math.min(interval, 40));
      label();
    };
    for (const type of ["input", "keydown"]) bar.addEventListener(type, ({ target }) => target !== node && pause(), true);
    label();
  }

  function addControl({ label, kind, stops, interval }, i) {
    if (interval) addPlayButton(i);
    const row = element(bar, "label", { className: `rl-${kind}` });
    element(row, "span", { textContent: label });
    if (kind === "menu") {
      const menu = element(row, "select", { oninput: () => move(i, menu.selectedIndex) });
      for (const [, text] of stops) element(menu, "option", { textContent: text });
      updates.push(() => (menu.selectedIndex = state.stops[i]));
    } else if (kind === "checkbox") {
      const box = element(row, "input", { type: "checkbox", oninput: () => move(i, Number(box.checked)) });
      updates.push(() => (box.checked = state.stops[i] === 1));
    } else {
      const slider = element(row, "input", { type: "range", max: stops.length - 1, oninput: () => move(i, slider.valueAsNumber) });
      const readout = element(row, "span", { className: "rl-readout", ariaHidden: "true" });
      readout.style.minWidth = `${Math.max(...stops.map(([, text]) => text.length))}ch`;
      slider.onkeydown = (event) => {
        // The next stop may have no picture, and the slider would then spring back.
        const way = { ArrowRight: 1, ArrowUp: 1, ArrowLeft: -1, ArrowDown: -1 }[event.key];
        if (!way) return;
        event.preventDefault();
        const ahead = reachable(i).filter((other) => way * (other.stops[i] - state.stops[i]) > 0);
        if (ahead.length) move(i, state.stops[i], ahead);
      };
      updates.push(() => {
        slider.value = state.stops[i];
        slider.ariaValueText = readout.textContent = stops[state.stops[i]][1];
      });
    }
  }

  buttons.forEach(addButton);
  if (states.some(({ history }) => history)) element(bar, "button", { textContent: "↺ Start again", onclick: () => show(states[0]) });
  controls.forEach(addControl);
  updates.forEach((update) => update());
  note.textContent = whyGrey();
  phone.addEventListener("change", () => show(state));
  root.addEventListener("pointerenter", () => pictures().catch(() => null)); // a head start
}
