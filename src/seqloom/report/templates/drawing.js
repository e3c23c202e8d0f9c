"use strict";
// These functions are shared by all pages. They insert user data only as text nodes.
const getElement = (id) => document.getElementById(id);

function createElement(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

function createTextBlock(className, ...children) {
  const element = createElement("div", className, ...children);
  element.dir = "auto";
  return element;
}

// Draw `weights`, which are in row-major order and range from 0 to 1.
function drawHeatMap(rowLabels, columnLabels, weights) {
  const cellSize = Math.max(3, Math.min(20, Math.floor(4000 / Math.max(rowLabels.length, columnLabels.length))));
  const canvas = createElement("canvas");
  const context = canvas.getContext("2d");
  const font = `${Math.min(13, cellSize)}px system-ui, sans-serif`;
  const formatLabel = (token) => (token === " " ? "␣" : token.replace("\t", "⇥"));
  context.font = font;
  const measureLabels = (tokens) => Math.min(160, Math.max(...tokens.map((token) => context.measureText(formatLabel(token)).width)));
  const isHorizontal = measureLabels(columnLabels) <= cellSize;
  const left = Math.ceil(measureLabels(rowLabels)) + 10;
  const top = isHorizontal ? cellSize + 4 : Math.ceil(measureLabels(columnLabels)) + 10;
  const [width, height] = [left + cellSize * columnLabels.length, top + cellSize * rowLabels.length];
  const scale = Math.min(2, window.devicePixelRatio);
  Object.assign(canvas, { width: width * scale, height: height * scale });
  canvas.style.width = `${width}px`;
  canvas.setAttribute("role", "img");
  canvas.setAttribute("aria-label", "Attention: input across, output down");
  context.scale(scale, scale);
  Object.assign(context, { font, textBaseline: "middle", textAlign: "right" });
  rowLabels.forEach((token, y) => context.fillText(formatLabel(token), left - 5, top + cellSize * (y + 0.5)));
  context.textAlign = isHorizontal ? "center" : "left";
  columnLabels.forEach((token, x) => {
    context.save();
    context.translate(left + cellSize * (x + 0.5), isHorizontal ? top / 2 : top - 5);
    context.rotate(isHorizontal ? 0 : -Math.PI / 2);
    context.fillText(formatLabel(token), 0, 0);
    context.restore();
  });
  for (let index = 0; index < weights.length; index++) {
    const [x, y] = [index % columnLabels.length, Math.floor(index / columnLabels.length)];
    context.fillStyle = `rgb(8 69 148 / ${0.04 + 0.96 * weights[index]})`;
    context.fillRect(left + cellSize * x, top + cellSize * y, cellSize - 1, cellSize - 1);
  }
  return createElement("div", "heat-map", canvas);
}

// While `word` has hover or focus, darken the image cells that have low weight. `canvas` has one
// pixel per cell, and the browser interpolates when it scales the canvas over the image.
function highlightOnHover(word, canvas, weights) {
  const drawMask = () => {
    const [gridSize, maxWeight] = [Math.sqrt(weights.length), Math.max(...weights)];
    Object.assign(canvas, { width: gridSize, height: gridSize });
    const mask = new ImageData(gridSize, gridSize);
    weights.forEach((weight, cell) => (mask.data[4 * cell + 3] = 200 * (1 - weight / maxWeight)));
    canvas.getContext("2d").putImageData(mask, 0, 0);
  };
  for (const name of ["mouseenter", "focus"]) word.addEventListener(name, drawMask);
  for (const name of ["mouseleave", "blur"]) word.addEventListener(name, () => (canvas.width = 0));
}
