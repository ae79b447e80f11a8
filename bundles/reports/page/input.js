// The mouse, the keys, and saving the view.

const PIXELS_PER_DOUBLING = 150;

function zoomBy(factor) {
  view.zoom = clamp(view.zoom * factor, 0.5, 20);
  view.centre = view.centre.map((index, axis) => view.point[axis] + (index - view.point[axis]) / factor);
}

const TOOLS = {
  cursor: (plane, x, y) => (view.point = inside(plane.under(x, y))),
  pan: (plane, x, y, right, down) => {
    view.centre[plane.across] -= right / plane.scale;
    view.centre[plane.down] -= down / plane.scale;
  },
  zoom: (plane, x, y, right, down) => zoomBy(2 ** (-down / PIXELS_PER_DOUBLING)),
  contrast: (plane, x, y, right, down) => {
    view.window = [clamp(view.window[0] + down / 2, 0, 255), clamp(view.window[1] * 2 ** (-right / PIXELS_PER_DOUBLING), 8, 1000)];
  },
};

function listen(figure, axis) {
  const canvas = figure.querySelector("canvas");
  let last;
  figure.querySelector("input").oninput = (event) => moveTo(view.point.with(axis, +event.target.value));
  canvas.oncontextmenu = (event) => event.preventDefault();
  canvas.ondblclick = () => {
    view.large = axis;
    draw();
  };
  canvas.onwheel = (event) => {
    event.preventDefault();
    if (event.ctrlKey) zoomBy(event.deltaY < 0 ? 1.15 : 1 / 1.15);
    moveTo(view.point.with(axis, view.point[axis] + (event.ctrlKey ? 0 : Math.sign(event.deltaY))));
  };
  canvas.onpointerdown = canvas.onpointermove = (event) => {
    if (event.type === "pointerdown") {
      last = event;
      canvas.setPointerCapture(event.pointerId);
    }
    if (!event.buttons || !canvas.hasPointerCapture(event.pointerId)) return;
    const tool = event.buttons & 2 ? "contrast" : event.buttons & 4 || event.shiftKey ? "pan" : controls.elements.tool.value;
    const plane = planeOf(shown.shape, axis, view, canvas.clientWidth, canvas.clientHeight);
    TOOLS[tool](plane, event.offsetX, event.offsetY, event.clientX - last.clientX, event.clientY - last.clientY);
    last = event;
    draw();
  };
}

function saveView() {
  const box = byId("panels").getBoundingClientRect();
  const picture = new OffscreenCanvas(box.width * devicePixelRatio, (box.height + 48) * devicePixelRatio);
  const context = picture.getContext("2d");
  context.fillRect(0, 0, picture.width, picture.height);
  context.scale(devicePixelRatio, devicePixelRatio);
  for (const part of byId("panels").querySelectorAll("canvas, h2, .frame span, output")) {
    const { left, top, width, height } = part.getBoundingClientRect();
    if (width && part.tagName === "CANVAS") context.drawImage(part, left - box.left, top - box.top, width, height);
    else if (width) label(context, part.textContent, left + width / 2 - box.left, top + height / 2 - box.top);
  }
  label(context, [entry.case, view.sequence, ...(view.map === "none" ? [] : [view.map])].join(" · "), box.width / 2, box.height + 14);
  label(context, byId("readout").textContent, box.width / 2, box.height + 34);
  const name = `${entry.case}.png`;
  picture.convertToBlob().then((blob) => download(name, blob));
}

const follow = (id) => byId(id).href && byId(id).click();
const decide = (place) => byId("review").elements.verdict[place].click();
const step = (count) => moveTo(view.point.with(view.large, view.point[view.large] + count));
const CASE_KEYS = { n: () => follow("next"), p: () => follow("previous"), Escape: () => follow("all"), a: () => decide(0), c: () => decide(1), r: () => decide(2) };
const VIEW_KEYS = {
  ArrowUp: () => step(-1),
  ArrowDown: () => step(1),
  "+": () => zoomBy(1.25),
  "-": () => zoomBy(0.8),
  0: () => Object.assign(view, { zoom: 1, centre: middle(), window: PLAIN_WINDOW }),
  l: () => entry.lesions.length && goToLesion(((view.lesion ?? 0) + 1) % entry.lesions.length),
  m: () => controls.querySelector("[value=prediction]").click(),
  s: saveView,
  ...Object.fromEntries([1, 2, 3, 4, 5, 6, 7, 8, 9].map((key) => [key, () => controls.querySelectorAll("[name=sequence]")[key - 1]?.click()])),
};

addEventListener("keydown", (event) => {
  if (!entry || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("textarea, select")) return;
  const [onCase, onView] = [CASE_KEYS[event.key], shown && VIEW_KEYS[event.key]];
  if (!onCase && !onView) return;
  event.preventDefault();
  (onCase ?? onView)();
  if (onView) draw();
});
for (const panel of panels) panel.querySelectorAll("figure").forEach(listen);
byId("save-view").onclick = () => shown && saveView();
byId("to-refused")?.addEventListener("click", (event) => {
  event.preventDefault();
  byId("refused").scrollIntoView();
});
