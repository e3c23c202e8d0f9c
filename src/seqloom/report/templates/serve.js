const { task, options = [] } = JSON.parse(getElement("data").textContent);
const MAX_OUTPUTS = 10;
let fileUrl = null; // the uploaded file, as a data URL
let isRequestPending = false;
let isStale = false;

function renderTable(columnNames, rows) {
  const renderCell = (value) =>
    typeof value === "number"
      ? createElement("td", "number", value.toFixed(3))
      : createElement("td", "", createTextBlock("", value));
  const header = createElement("tr", "", ...columnNames.map((name) => createElement("th", "", name)));
  return createElement("table", "", header, ...rows.map((row) => createElement("tr", "", ...row.map(renderCell))));
}

function renderNbest(nbest) {
  return renderTable(["output", "score", "log P"], nbest.map((output) => [output.text, output.score, output.log_prob]));
}

function renderCaption({ text: caption, tokens, attention }) {
  const canvas = createElement("canvas");
  const separator = tokens.join("").trim() === caption ? "" : " ";
  const words = tokens.flatMap((token, index) => {
    const word = createElement("button", "", token);
    if (attention) highlightOnHover(word, canvas, attention[index]);
    return [word, separator];
  });
  const image = Object.assign(createElement("img"), { src: fileUrl, alt: caption });
  const overlay = createElement("div", "overlay", image, canvas);
  const hint = createElement("div", "quiet", attention ? "Point at a word to see where the model looked." : "");
  return createElement("figure", "", overlay, createElement("figcaption", "", ...words), hint);
}

function renderAttention({ tokens, attention }, sourceTokens) {
  if (!attention) return "";
  const columnCount = attention[0].length;
  const columnLabels = [...sourceTokens, ...Array(columnCount).fill("¶")].slice(0, columnCount);
  return drawHeatMap([...tokens, "¶"].slice(0, attention.length), columnLabels, attention.flat());
}

// Render any task's result as a table of its JSON fields.
function renderFields(result) {
  const formatValue = (value) => (["string", "number"].includes(typeof value) ? value : JSON.stringify(value));
  const fields = Object.entries(result).filter(([name]) => name !== "input");
  return [renderTable(["field", "value"], fields.map(([name, value]) => [name, formatValue(value)]))];
}

// A view maps one result to a list of nodes. A task that has no view uses `renderFields`.
const VIEWS = {
  translate: ({ nbest, source_tokens }) => [renderNbest(nbest), renderAttention(nbest[0], source_tokens)],
  caption: ({ nbest }) => [renderCaption(nbest[0]), renderNbest(nbest)],
  classify: ({ probabilities }) => [
    renderTable(["label", "probability"], Object.entries(probabilities).sort((a, b) => b[1] - a[1])),
  ],
  tag: ({ tokens, tags }) => [renderTable(["token", "tag"], tokens.map((token, index) => [token, tags[index]]))],
  lm: ({ log_prob, tokens, token_log_probs }) => [
    createElement("p", "", `log P = ${log_prob.toFixed(3)}`),
    renderTable(["token", "log P"], token_log_probs.map((value, index) => [tokens[index] ?? "¶", value])),
  ],
  speech: ({ output, words }) => [
    createTextBlock("", createElement("p", "", output || "No words were heard.")),
    renderTable(
      ["word", "start", "end", "confidence"],
      words.map(({ text, start, end, confidence }) => [text, start, end, confidence]),
    ),
  ],
  trigger: ({ detections }) => [
    detections.length
      ? renderTable(["seconds", "probability"], detections.map(({ time, probability }) => [time, probability]))
      : "The word was not heard.",
  ],
  vectors: ({ neighbours }) => [renderTable(["word", "cosine"], neighbours)],
};
const renderResult = VIEWS[task] ?? renderFields;

// Return the request body for the current controls, or null if the input is empty.
function buildRequest() {
  if (getElement("words")) {
    const words = getElement("words").value.split(/\s+/).filter(Boolean);
    return words.length ? { words } : null;
  }
  const input = getElement("text") ? getElement("text").value : fileUrl?.slice(fileUrl.indexOf(",") + 1);
  if (!input?.trim()) return null;
  const request = { inputs: [input], attention: options.includes("attention") };
  for (const name of ["beam", "alpha"]) if (getElement(name)) request[name] = Number(getElement(name).value);
  if (options.includes("nbest") && request.beam) request.nbest = Math.min(request.beam, MAX_OUTPUTS);
  return request;
}

// Send one request at a time, so that typing cannot fill the server's queue.
async function updateResult() {
  for (const slider of document.querySelectorAll("[type=range]")) slider.nextElementSibling.value = slider.value;
  isStale = isRequestPending;
  if (isRequestPending) return;
  isRequestPending = true;
  let [nodes, errorMessage] = [[], ""];
  try {
    const request = buildRequest();
    if (request) {
      const headers = { "Content-Type": "application/json" };
      const response = await fetch("predict", { method: "POST", headers, body: JSON.stringify(request) });
      const body = await response.json();
      if (response.ok) nodes = renderResult(body.results?.[0] ?? body);
      else errorMessage = body.detail;
    }
  } catch (error) {
    errorMessage = `The server did not answer: ${error.message}`;
  }
  getElement("result").replaceChildren(...nodes);
  getElement("error").textContent = errorMessage;
  isRequestPending = false;
  if (isStale) updateResult();
}

function loadFile(file) {
  if (!file) return;
  const reader = new FileReader();
  reader.addEventListener("load", () => {
    fileUrl = reader.result;
    updateResult();
  });
  reader.readAsDataURL(file);
}

for (const control of document.querySelectorAll("textarea, #words, [type=range]")) {
  control.addEventListener("input", updateResult);
}
if (getElement("file")) {
  getElement("file").addEventListener("change", (event) => loadFile(event.target.files[0]));
  document.addEventListener("dragover", (event) => event.preventDefault());
  document.addEventListener("drop", (event) => {
    event.preventDefault();
    loadFile(event.dataTransfer.files[0]);
  });
}
updateResult();
