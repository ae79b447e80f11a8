// Decodes volumes and draws their slices. Axes run from superior, from anterior and from the patient's right.

const ZOOM = 4; // canvas pixels per millimetre
const MARGIN = 12; // millimetres around the brain, for the side letters
const GREYS = Array.from({ length: 256 }, (_, value) => [value, value, value, 255]);
const TISSUES = Object.keys(STYLE.names).map((n) => (+n ? [...STYLE.tissues[n], 255 * STYLE.opacity] : [0, 0, 0, 0]));

async function decodeSheet({ url, shape: [, rows, columns], step }) {
  const image = new Image();
  image.src = url;
  await image.decode();
  const { width, height } = image;
  const context = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
  context.drawImage(image, 0, 0);
  const pixels = context.getImageData(0, 0, width, height).data;
  const across = width / columns;
  const at = (point) => {
    const [z, y, x] = point.map((index) => Math.floor(index / step));
    return pixels[4 * ((Math.floor(z / across) * rows + y) * width + (z % across) * columns + x)];
  };
  return { at, step };
}

// The slice across `axis` through `point`, and where it lies on a square canvas.
function planeOf(shape, axis, point) {
  const [down, across] = [0, 1, 2].filter((other) => other !== axis);
  const side = Math.max(...shape) + 2 * MARGIN;
  const [rows, columns] = [shape[down], shape[across]];
  const pointAt = (row, column) => point.with(down, row).with(across, column);
  return { down, across, rows, columns, side, pointAt, top: (side - rows) >> 1, left: (side - columns) >> 1 };
}

function paint(context, plane, volume, colours, smooth) {
  const { step } = volume;
  const image = new ImageData(Math.ceil(plane.columns / step), Math.ceil(plane.rows / step));
  for (let row = 0; row < image.height; row++) {
    for (let column = 0; column < image.width; column++) {
      image.data.set(colours[volume.at(plane.pointAt(row * step, column * step))], 4 * (row * image.width + column));
    }
  }
  const layer = new OffscreenCanvas(image.width, image.height);
  layer.getContext("2d").putImageData(image, 0, 0);
  context.imageSmoothingEnabled = smooth;
  const shift = (1 - step) / 2; // a kept voxel stays at its own centre
  context.drawImage(layer, shift, shift, image.width * step, image.height * step);
}

function outline(context, plane, volume) {
  const tissue = (row, column) => volume.at(plane.pointAt(row, column));
  context.beginPath();
  for (let row = 1; row < plane.rows; row++) {
    for (let column = 1; column < plane.columns; column++) {
      const own = tissue(row, column);
      if (own !== tissue(row - 1, column)) context.rect(column, row, 1, 0);
      if (own !== tissue(row, column - 1)) context.rect(column, row, 0, 1);
    }
  }
  context.stroke();
}

function drawPlane(canvas, plane, point, { sequence, heat, prediction, reference, brain, crosshair }) {
  canvas.width = canvas.height = plane.side * ZOOM;
  const context = canvas.getContext("2d");
  context.scale(ZOOM, ZOOM);
  context.translate(plane.left, plane.top);
  context.imageSmoothingQuality = "high";
  paint(context, plane, sequence, GREYS, true);
  if (heat) paint(context, plane, heat, STYLE.heat, true);
  if (prediction || reference) paint(context, plane, prediction || reference, TISSUES, false);
  context.strokeStyle = "white";
  context.lineWidth = 0.4;
  if (reference) outline(context, plane, reference);
  context.strokeStyle = "#ff7ad9";
  if (brain) outline(context, plane, brain);
  if (crosshair) {
    const [x, y] = [point[plane.across] + 0.5, point[plane.down] + 0.5];
    context.strokeStyle = "#00d9a0";
    for (const start of [-8, 3]) {
      context.strokeRect(x + start, y, 5, 0);
      context.strokeRect(x, y + start, 0, 5);
    }
  }
}
