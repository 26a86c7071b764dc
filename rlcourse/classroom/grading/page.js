// A question's page. What is typed stays in the browser until it is saved as a sheet.
const { item, store } = document.body.dataset;
const [most, status] = [document.querySelector("#most"), document.querySelector("#status")];
const rows = [...document.querySelectorAll("section")].map((section) => ({
  ...section.dataset, mark: section.querySelector("input"), comment: section.querySelector("textarea"),
}));
const fields = [most, ...rows.flatMap(({ mark, comment }) => [mark, comment])];
const saved = Object.fromEntries(fields.map((field) => [field.id, []])); // what earlier sheets from this page hold
const differs = (field) => field.value !== field.defaultValue;
const changed = (field) => differs(field) || saved[field.id].length > 0;
const number = (text) => (/^(\d+[.,]?\d*|[.,]\d+)$/.test(text.trim()) ? Number(text.replace(",", ".")) : NaN);
let kept = true;

function remember() {
  const typed = Object.fromEntries(fields.filter(changed).map((f) => [f.id, [f.defaultValue, f.value, saved[f.id]]]));
  try { localStorage.setItem(store, JSON.stringify(typed)); } catch { kept = false; }
}

function recall() {
  let typed = {};
  try { typed = JSON.parse(localStorage.getItem(store)) ?? {}; } catch { kept = false; }
  for (const field of fields) {
    if (!(field.id in typed)) continue;
    const [was, now, earlier = []] = typed[field.id];
    const same = (text) => text.trim() === field.defaultValue || (field.tagName === "INPUT" && number(text) === number(field.defaultValue));
    const overruled = earlier.includes(now) && ![was, ...earlier].some(same); // saved, and then changed in marks.csv
    const arrived = same(now) && same(earlier.at(-1) ?? now);
    if (!overruled && !arrived) [field.value, saved[field.id]] = [now, earlier];
  }
}

function show() {
  most.setCustomValidity(number(most.value) >= 0 ? "" : "Give a number.");
  for (const { mark } of rows) {
    const fits = !mark.value.trim() || number(mark.value) <= number(most.value);
    mark.setCustomValidity(fits ? "" : `Give a number from 0 to ${most.value}.`);
  }
  const marked = rows.filter(({ mark }) => mark.value.trim()).length;
  const pending = fields.filter(differs).length;
  status.textContent = `${marked} of ${rows.length} marked` + (pending ? `; ${pending} typed here and not yet in the totals` : "");
}

function save() {
  if (!fields.every((field) => field.reportValidity())) return;
  const inert = (text) => text.replace(/(?<=[;\t\r\n])(?=['" ]*[=+\-@＝＋－＠])/g, "'").replace(/^(?=\s*[=+\-@＝＋－＠]|[\t\r\n])/, "'");
  const cell = (text) => `"${inert(text).replaceAll('"', '""')}"`;
  const table = [["item", "student", "mark", "comment", "out of", "key", "seen", "mark was", "comment was", "marks saved", "comments saved"]];
  if (changed(most)) table.push([item, "", "", "", most.value, "", "", "", "", "", ""]);
  for (const { student, key, seen, mark, comment } of rows) {
    if (!changed(mark) && !changed(comment)) continue;
    const earlier = [mark, comment].map((field) => JSON.stringify(saved[field.id]));
    table.push([item, student, mark.value, comment.value, "", `#${key}`, seen, mark.defaultValue, comment.defaultValue, ...earlier]);
  }
  for (const field of fields.filter(changed)) saved[field.id] = [...saved[field.id].filter((text) => text !== field.value), field.value];
  remember();
  const text = `\ufeff${table.map((row) => row.map(cell).join(",")).join("\r\n")}\r\n`;
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: `marks-${item}.csv` }).click();
}

recall();
remember();
show();
document.addEventListener("input", () => { remember(); show(); });
document.querySelector("#save").addEventListener("click", save);
addEventListener("beforeunload", (event) => { if (!kept && fields.some(differs)) event.preventDefault(); });
