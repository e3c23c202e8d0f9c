// The document holds only one page of rows at a time.
const PAGE_SIZE = 100;
const { value_names: valueNames, rows } = JSON.parse(getElement("data").textContent);
const hasKinds = rows.some((row) => row.kinds.length);
const getPlotKind = (row) => ["attention", "spectrogram"].find((kind) => row[kind]);
const hasPlots = rows.some(getPlotKind);
const decodeWeights = (bytes) => Array.from(atob(bytes), (byte) => byte.charCodeAt(0) / 255);
const collator = new Intl.Collator(undefined, { numeric: true });
let filteredRows = rows;
let pageOffset = 0;

// Mark the odd-indexed segments, which differ from the other text, but not their leading space.
function renderDiff(className, segments) {
  if (!segments.join("")) return createTextBlock("quiet", "(empty)");
  const parts = segments.flatMap((segment, index) => {
    if (index % 2 === 0 || !segment) return [segment];
    const prefix = segment.length > 1 && segment[0] === " " ? " " : "";
    return [prefix, createElement("mark", "", segment.slice(prefix.length))];
  });
  return createTextBlock(className, ...parts);
}

const columns = [
  { name: "line", isNumber: true, getValue: (row) => row.line },
  { name: "input", getValue: (row) => row.input, renderCell: (row) => createTextBlock("input", row.input) },
  ...["output", "reference"]
    .filter((name) => rows.some((row) => row[name]))
    .map((name) => ({ name, getValue: (row) => row[name].join(""), renderCell: (row) => renderDiff(name, row[name]) })),
  ...(hasKinds ? [{ name: "kind", getValue: (row) => row.kinds.join(", ") }] : []),
  ...valueNames.map((name, index) => ({ name, isNumber: true, getValue: (row) => row.values[index] })),
];

function drawAttention({ row_labels: rowLabels, column_labels: columnLabels, weights }) {
  return drawHeatMap(rowLabels, columnLabels, decodeWeights(weights));
}

// Draw the spectrogram, with each word under its aligned frames.
function drawSpectrogram({ band_count: bandCount, seconds, words, pixels }) {
  const bytes = atob(pixels);
  const frameCount = bytes.length / bandCount;
  const [frameWidth, bandHeight, labelRowCount] = [4, 3, 3];
  const canvas = createElement("canvas");
  canvas.width = frameWidth * frameCount + 80;
  canvas.height = bandHeight * bandCount + 16 * labelRowCount + 6;
  const context = canvas.getContext("2d");
  canvas.setAttribute("role", "img");
  canvas.setAttribute("aria-label", "Spectrogram, with the output's words at their times");
  for (let index = 0; index < bytes.length; index++) {
    context.fillStyle = `rgb(8 48 107 / ${bytes.charCodeAt(index) / 255})`;
    context.fillRect(frameWidth * (index % frameCount), bandHeight * Math.floor(index / frameCount), frameWidth, bandHeight);
  }
  context.font = "13px system-ui, sans-serif";
  words.forEach(([word, start, end], index) => {
    const [left, right] = [start, end].map((time) => (time / seconds) * frameWidth * frameCount);
    const bottom = bandHeight * bandCount + 16 * (1 + (index % labelRowCount));
    context.fillStyle = "rgb(255 127 14 / 0.4)";
    context.fillRect(left, 0, right - left, bottom + 3);
    context.fillStyle = "#1c2330";
    context.fillText(word, left + 1, bottom);
  });
  return createElement("div", "heat-map", canvas);
}

function createPlotButton(row, rowElement) {
  const kind = getPlotKind(row);
  const button = createElement("button", "", kind);
  let plotRow = null;
  button.setAttribute("aria-expanded", false);
  button.addEventListener("click", () => {
    if (plotRow) {
      plotRow.remove();
      plotRow = null;
    } else {
      const drawPlot = { attention: drawAttention, spectrogram: drawSpectrogram }[kind];
      plotRow = createElement("tr", "", createElement("td", "", drawPlot(row[kind])));
      plotRow.firstChild.colSpan = columns.length + 1;
      rowElement.after(plotRow);
    }
    button.setAttribute("aria-expanded", Boolean(plotRow));
  });
  return button;
}

function renderPage() {
  const rowElements = filteredRows.slice(pageOffset, pageOffset + PAGE_SIZE).map((row) => {
    const cells = columns.map(({ isNumber, getValue, renderCell = getValue }) =>
      createElement("td", isNumber ? "number" : "", renderCell(row) ?? ""),
    );
    const rowElement = createElement("tr", "", ...cells);
    if (hasPlots) rowElement.append(createElement("td", "", getPlotKind(row) ? createPlotButton(row, rowElement) : ""));
    return rowElement;
  });
  getElement("rows").replaceChildren(...rowElements);
  const [from, to, total] = [pageOffset + 1, pageOffset + rowElements.length, filteredRows.length].map((n) => n.toLocaleString("en"));
  getElement("count").textContent = filteredRows.length ? `${from} to ${to} of ${total}` : "None";
  getElement("previous").disabled = pageOffset === 0;
  getElement("next").disabled = pageOffset + PAGE_SIZE >= filteredRows.length;
}

function applyFilters() {
  const query = getElement("filter").value.normalize().toLowerCase();
  const kind = getElement("kind").value;
  const getSearchText = (row) =>
    (row.searchText ??= [row.input, row.output?.join(""), row.reference?.join("")].join("\n").toLowerCase());
  filteredRows = rows.filter((row) => (!kind || row.kinds.includes(kind)) && (!query || getSearchText(row).includes(query)));
  pageOffset = 0;
  renderPage();
}

function sortRows({ getValue, isNumber }, headerCell) {
  const sign = headerCell.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of getElement("header").children) other.removeAttribute("aria-sort");
  headerCell.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const compare = isNumber ? (a, b) => a - b : collator.compare;
  const keys = new Map(rows.map((row) => [row, getValue(row)]));
  rows.sort((leftRow, rightRow) => {
    const [a, b] = [keys.get(leftRow), keys.get(rightRow)];
    return (a === null) - (b === null) || sign * compare(a, b);
  });
  applyFilters();
}

for (const column of columns) {
  const headerCell = createElement("th", column.isNumber ? "number" : "", createElement("button", "", column.name));
  headerCell.addEventListener("click", () => sortRows(column, headerCell));
  getElement("header").append(headerCell);
}
const kindCounts = new Map();
for (const kind of rows.flatMap((row) => row.kinds)) kindCounts.set(kind, (kindCounts.get(kind) ?? 0) + 1);
getElement("kind").append(new Option("every kind", ""));
for (const [kind, count] of kindCounts) getElement("kind").append(new Option(`${kind} (${count.toLocaleString("en")})`, kind));
getElement("kind").hidden = !hasKinds;
getElement("kind").addEventListener("change", applyFilters);
getElement("filter").addEventListener("input", applyFilters);
for (const [id, step] of [["previous", -PAGE_SIZE], ["next", PAGE_SIZE]]) {
  getElement(id).addEventListener("click", () => {
    pageOffset += step;
    renderPage();
  });
}
applyFilters();

for (const word of document.querySelectorAll(".gallery button")) {
  highlightOnHover(word, word.closest("figure").querySelector("canvas"), decodeWeights(word.dataset.weights));
}
