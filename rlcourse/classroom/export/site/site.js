// The theme, the menus, and formulas and tables that are too wide. The pages also read without this.
const root = document.documentElement;
try { root.style.colorScheme = localStorage.getItem("rlcourse theme") ?? ""; } catch {}

addEventListener("click", ({ target }) => {
  for (const menu of document.querySelectorAll("header details")) {
    if (!menu.contains(target) || target.closest("a")) menu.open = false;
  }
  if (!target.closest("#theme")) return;
  const dark = root.style.colorScheme ? root.style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.style.colorScheme = dark ? "light" : "dark";
  try { localStorage.setItem("rlcourse theme", root.style.colorScheme); } catch {}
});

// What cannot wrap shrinks: a formula with a table of cases, or printed columns. Below its
// `--least-size` it scrolls.
function shrink(box) {
  box.style.fontSize = "";
  const [scale, size] = [box.clientWidth / box.scrollWidth, getComputedStyle(box).fontSize];
  if (scale < 1) box.style.fontSize = `max(var(--least-size), ${0.98 * scale} * ${size})`;
}

function fitTable(box) {
  box.classList.remove("scrolls");
  box.classList.toggle("scrolls", box.scrollWidth > box.clientWidth);
}

addEventListener("DOMContentLoaded", () => {
  const widths = new Map();
  const watcher = new ResizeObserver((entries) => {
    for (const { target } of entries) {
      if (widths.get(target) === target.clientWidth) continue;
      widths.set(target, target.clientWidth);
      requestAnimationFrame(() => (target.matches(".wide") ? fitTable : shrink)(target));
    }
  });
  for (const box of document.querySelectorAll(".equation, .output > .columns, .wide")) watcher.observe(box);
});
