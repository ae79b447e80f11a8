// Opens the case that the address names. Its data is loaded only then, and dropped with the next.

const byId = (id) => document.getElementById(id);
const figures = [...byId("planes").children];
const controls = byId("controls");
let row = null;
let shown = null;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function route() {
  const last = row;
  row = byId(location.hash.slice(1))?.closest("tr") ?? null;
  shown = null;
  byId("cohort").hidden = Boolean(row);
  byId("viewer").hidden = !row;
  if (row) openCase();
  else if (!location.hash) last?.scrollIntoView({ block: "center" });
}

function openCase() {
  byId("name").textContent = row.dataset.case;
  byId("notes").textContent = row.querySelector(".warnings").textContent;
  byId("preparation").textContent = row.dataset.notes;
  byId("source").textContent = row.dataset.weights;
  byId("summary").href = `${row.id}.png`;
  for (const [id, other] of [["previous", row.previousElementSibling], ["next", row.nextElementSibling]]) {
    if (other) byId(id).href = `#${other.id}`;
    else byId(id).removeAttribute("href");
  }
  const title = (cell) => table.tHead.rows[0].cells[cell.cellIndex].textContent;
  const fact = (cell) => element("div", {}, element("dt", {}, title(cell)), element("dd", {}, cell.textContent));
  byId("facts").replaceChildren(...[...row.querySelectorAll(".number")].map(fact));

  byId("loaded").hidden = true;
  byId("summary").hidden = !("drawn" in row.dataset);
  if (byId("summary").hidden) {
    byId("status").textContent = "There are no pictures of this mask as it is now. Run the command again, with the report on.";
    return;
  }
  byId("status").textContent = "Loading…";
  const script = element("script", { src: `${row.id}.js`, onload: () => script.remove() });
  script.onerror = () => (byId("status").textContent = "This case's files are missing. Keep report_files beside this page.");
  document.body.append(script);
}

// Each case's script calls this.
async function receiveCase(data) {
  for (const volumes of [data.sequences, data.masks, data.maps]) {
    for (const name in volumes) volumes[name] = await decodeSheet(volumes[name]);
  }
  if (data.case !== row?.dataset.case) return; // the reader has moved on
  shown = { ...data, point: data.centre };
  offer("sequences", "radio", Object.keys(data.sequences));
  offer("masks", "checkbox", [...Object.keys(data.masks), "crosshair"]);
  offer("maps", "radio", ["none", ...Object.keys(data.maps)]);
  byId("maps").hidden = !Object.keys(data.maps).length;
  byId("status").textContent = "";
  byId("loaded").hidden = false;
  draw();
}

// Choices carry over from the case before, where this one has them too.
function offer(group, type, values) {
  const before = new FormData(controls).getAll(group).filter((value) => values.includes(value));
  const place = byId(group).querySelector("div");
  const chosen = before.length ? before : values.filter((value, index) => !index || value === "brain");
  const input = (value) => element("input", { type, name: group, value, checked: chosen.includes(value) });
  place.replaceChildren(...values.map((value) => element("label", {}, input(value), ` ${value}`)));
}

function draw() {
  const choices = new FormData(controls);
  const on = (name) => choices.getAll("masks").includes(name);
  const layers = {
    sequence: shown.sequences[choices.get("sequences")],
    heat: shown.maps[choices.get("maps")],
    prediction: on("prediction") && shown.masks.prediction,
    reference: on("reference") && shown.masks.reference,
    brain: on("brain") && shown.masks.brain,
    crosshair: on("crosshair"),
  };
  figures.forEach((figure, axis) => {
    drawPlane(figure.querySelector("canvas"), planeOf(shown.shape, axis, shown.point), shown.point, layers);
    Object.assign(figure.querySelector("input"), { max: shown.shape[axis] - 1, value: shown.point[axis] });
    figure.querySelector("output").value = `${shown.point[axis] + 1}/${shown.shape[axis]}`;
  });
  byId("outline").hidden = !layers.reference;
  byId("scale").hidden = !layers.heat;
  const tissues = Object.entries(shown.masks).filter(([name]) => name !== "brain").map(([name, mask]) => `${name} ${STYLE.names[mask.at(shown.point)]}`);
  byId("readout").textContent = `Where the views cross: ${tissues.join(", ")}`;
}

function moveTo(point) {
  shown.point = point.map((index, axis) => Math.min(Math.max(Math.floor(index), 0), shown.shape[axis] - 1));
  draw();
}

figures.forEach((figure, axis) => {
  const canvas = figure.querySelector("canvas");
  figure.querySelector("input").oninput = (event) => moveTo(shown.point.with(axis, +event.target.value));
  canvas.onwheel = (event) => {
    event.preventDefault();
    moveTo(shown.point.with(axis, shown.point[axis] + Math.sign(event.deltaY)));
  };
  canvas.onpointerdown = canvas.onpointermove = (event) => {
    if (!event.buttons) return;
    const plane = planeOf(shown.shape, axis, shown.point);
    const scale = plane.side / canvas.clientWidth;
    moveTo(plane.pointAt(event.offsetY * scale - plane.top, event.offsetX * scale - plane.left));
  };
});
controls.onchange = draw;
addEventListener("hashchange", route);
route();
