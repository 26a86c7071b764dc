// A PNG of the inspector as it stands, for the saved notebook.
import { STAGES, count, html } from "./drawing.js";

const SHARPNESS = 1.5; // pixels of the picture to one of the page

/** The stages, caption and panels, without the controls. Outside the page the colours are light. */
export async function snapshot(root, css, view) {
  const copy = root.cloneNode(true);
  for (const row of copy.querySelectorAll(".row:not(.stages), .picker input")) row.remove();
  for (const select of root.querySelectorAll(".title select")) copy.querySelector(".title select").replaceWith(select.selectedOptions[0].text);
  const where = view.bySample ? "the agent" : STAGES[view.stage];
  html(copy, "div", { class: "soft keys" }, `${view.run.name}, update ${count(view.update)}: ${where}`);
  const above = root.querySelector(".stages").offsetTop - root.querySelector(".row:not([hidden])").offsetTop;
  const [width, height] = [root.offsetWidth, root.offsetHeight - above];
  Object.assign(copy.style, { width: `${width}px`, height: `${height}px`, fontFamily: getComputedStyle(root).fontFamily });
  html(copy, "style", {}, css);

  const page = `<foreignObject width="100%" height="100%">${new XMLSerializer().serializeToString(copy)}</foreignObject>`;
  const image = new Image();
  image.src = `data:image/svg+xml,${encodeURIComponent(`<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}">${page}</svg>`)}`;
  await image.decode();
  const canvas = Object.assign(document.createElement("canvas"), { width: width * SHARPNESS, height: height * SHARPNESS });
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  const file = await new Promise((resolve) => canvas.toBlob(resolve));
  return { width, bytes: await file.arrayBuffer() };
}
