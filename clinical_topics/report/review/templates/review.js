// The list of predictions, its filters, and the reviewer's marks. State is held in memory only.

const { labels, defaultThresholds, idColumn, unit, documents } = JSON.parse(getElement("index").textContent);
const [labelSelect, thresholdInput, commentInput, list] = ["label", "threshold", "comment", "list"].map(getElement);

const ROWS_PER_PAGE = 100;
const ALL_LABELS = -1;
const FALLBACK_THRESHOLD = 0.5; // That of a predictor that records no prevalences.
const PROBABILITY_TOLERANCE = 1e-4; // A spreadsheet may round the probabilities of a saved review.
const CSV_COLUMNS = ["label", "probability", "threshold", "prediction", "true_label", "review", "comment"];
const RESULT_NAMES = {
  TP: "True positive",
  FP: "False positive",
  FN: "False negative",
  TN: "True negative",
  "+": "Predicted positive",
  "−": "Predicted negative",
  "?": "No prediction",
};
const COMPARATORS = {
  descending: (a, b) => (b.probability ?? -1) - (a.probability ?? -1),
  ascending: (a, b) => (a.probability ?? 2) - (b.probability ?? 2),
  input: () => 0,
};

const csvIdColumn = CSV_COLUMNS.includes(idColumn.toLowerCase()) ? "id" : idColumn;
const thresholds = [...defaultThresholds];
// A case is one label of one document. `judgement` is the reviewer's own label: true, false or null.
const cases = documents.flatMap(([id, isTrained, predictions], documentIndex) =>
  predictions.map(([labelIndex, probability, trueLabel], predictionIndex) => (
    { id, isTrained, documentIndex, predictionIndex, labelIndex, probability, trueLabel, judgement: null, comment: "" }
  )),
);
const hasTrueLabels = cases.some((item) => item.trueLabel !== null);
const unsavedCases = new Set();
let resultFilter = "";
let listedCases = [];
let selectedIndex = 0;
let evidence;

const getSelectedCase = () => listedCases[selectedIndex];
const getLabelFilter = () => Number(labelSelect.value);
const isPositive = (item) => item.probability >= thresholds[item.labelIndex];
const formatAnswer = (value) => (value ? "yes" : "no"); // "Positive" misleads for an outcome such as stage N0.
const hasMark = (item) => item.judgement !== null || item.comment !== "";

function getResult(item) {
  if (item.probability === null) return "?";
  if (item.trueLabel === null) return isPositive(item) ? "+" : "−";
  return (isPositive(item) === Boolean(item.trueLabel) ? "T" : "F") + (isPositive(item) ? "P" : "N");
}

function getReview(item) {
  if (item.judgement === null) return "";
  return item.judgement === isPositive(item) ? "agree" : "disagree";
}

function applyFilters() {
  const selectedCase = getSelectedCase();
  const labelFilter = getLabelFilter();
  const query = getElement("search").value.trim().toLowerCase();
  const reviewFilter = getElement("review").value;
  const candidates = cases.filter(
    (item) => [ALL_LABELS, item.labelIndex].includes(labelFilter) && ["all", getReview(item)].includes(reviewFilter) && item.id.toLowerCase().includes(query),
  );
  const casesByResult = Object.groupBy(candidates, getResult);
  listedCases = (resultFilter ? (casesByResult[resultFilter] ?? []) : candidates).toSorted(COMPARATORS[getElement("order").value]);
  renderResultButtons({ "": candidates, ...casesByResult });
  renderThresholdNote();
  selectCase(listedCases.indexOf(selectedCase));
}

function renderResultButtons(casesByResult) {
  for (const button of getElement("results").children) {
    const count = casesByResult[button.value]?.length ?? 0;
    const isPermanent = (hasTrueLabels ? ["", "TP", "FP", "FN", "TN"] : ["", "+", "−"]).includes(button.value);
    button.lastChild.textContent = formatCount(count);
    button.ariaPressed = button.value === resultFilter;
    button.hidden = !count && !isPermanent && button.value !== resultFilter;
  }
}

function renderThresholdNote() {
  const labelIndex = getLabelFilter();
  const isOneLabel = labelIndex !== ALL_LABELS;
  const rule = defaultThresholds.every((value) => value === FALLBACK_THRESHOLD) ? "" : " (about its prevalence in the training set)";
  getElement("threshold-control").hidden = !isOneLabel;
  getElement("reset").hidden = thresholds[labelIndex] === defaultThresholds[labelIndex];
  getElement("threshold-note").textContent = isOneLabel
    ? `Default: ${formatThreshold(defaultThresholds[labelIndex])}%${rule}.`
    : `Each outcome has its own default threshold${rule}. Choose an outcome to change it.`;
}

function renderThresholdInput() {
  thresholdInput.value = formatThreshold(thresholds[getLabelFilter()] ?? 0);
}

function renderResultBadge(item, isAbbreviated) {
  const result = getResult(item);
  const attributes = { class: "result", "data-result": result, title: RESULT_NAMES[result] };
  return createElement("span", attributes, isAbbreviated ? result : RESULT_NAMES[result]);
}

function renderRow(item, index) {
  const review = getReview(item);
  return createElement(
    "div",
    { id: `row-${index}`, role: "option", "aria-selected": index === selectedIndex, onclick: () => selectCase(index) },
    createElement("span", { class: "id", title: `${item.id}: ${labels[item.labelIndex]}` }, item.id, getLabelFilter() === ALL_LABELS ? createElement("small", {}, labels[item.labelIndex]) : ""),
    createElement("span", { class: "probability" }, formatProbability(item.probability)),
    renderResultBadge(item, true),
    createElement("span", { class: "review", title: review }, { agree: "✓", disagree: "✗" }[review] ?? (item.comment && "…")),
  );
}

// Only the page that contains the selection is in the DOM.
function renderList() {
  const start = selectedIndex - (selectedIndex % ROWS_PER_PAGE);
  const end = Math.min(start + ROWS_PER_PAGE, listedCases.length);
  list.replaceChildren(...listedCases.slice(start, end).map((item, index) => renderRow(item, start + index)));
  list.setAttribute("aria-activedescendant", end ? `row-${selectedIndex}` : "");
  getElement("position").textContent = `${formatCount(Math.min(selectedIndex + 1, end))} of ${formatCount(listedCases.length)}`;
  getElement("previous-page").disabled = !start;
  getElement("next-page").disabled = end === listedCases.length;
  getElement(`row-${selectedIndex}`)?.scrollIntoView({ block: "nearest" });
}

function renderPrediction(item) {
  const threshold = ` (threshold ${formatThreshold(thresholds[item.labelIndex])}%).`;
  const prediction = item.probability === null
    ? [`The model knows no word of this ${unit}.`]
    : ["Predicted ", createElement("b", {}, formatAnswer(isPositive(item))), ", with probability ", createElement("b", {}, formatProbability(item.probability)), threshold];
  const outcome = hasTrueLabels ? [" Recorded: ", createElement("b", {}, item.trueLabel === null ? "unknown" : formatAnswer(item.trueLabel)), "."] : [];
  getElement("prediction").replaceChildren(
    createElement("h2", {}, labels[item.labelIndex]),
    renderResultBadge(item, false),
    createElement("span", { class: "note" }, `${idColumn} ${item.id}${item.isTrained ? " · used in training" : ""}`),
    createElement("p", {}, prediction, outcome),
  );
}

function renderMarks() {
  const item = getSelectedCase();
  const reviewedCount = cases.filter((each) => each.judgement !== null).length;
  const unsavedNotice = unsavedCases.size ? createElement("b", {}, `, ${formatCount(unsavedCases.size)} not saved`) : "";
  getElement("progress").replaceChildren(`${formatCount(reviewedCount)} reviewed`, unsavedNotice);
  renderList();
  if (!item) return;
  getElement("agree").textContent = `✓ Agree (${formatAnswer(isPositive(item))})`;
  getElement("disagree").textContent = `✗ Disagree (${formatAnswer(!isPositive(item))})`;
  for (const review of ["agree", "disagree"]) {
    getElement(review).ariaPressed = getReview(item) === review;
    getElement(review).hidden = item.probability === null;
  }
}

function selectCase(index) {
  selectedIndex = Math.max(0, Math.min(index, listedCases.length - 1));
  const item = getSelectedCase();
  getElement("case").hidden = !item;
  getElement("empty").hidden = Boolean(item);
  renderMarks();
  if (!item) return;
  evidence = loadEvidence(item.documentIndex, item.predictionIndex);
  commentInput.value = item.comment;
  renderPrediction(item);
  getElement("notes").replaceChildren(...renderNotes(evidence));
  getElement("evidence").replaceChildren(...renderEvidence(evidence, thresholds[item.labelIndex]));
  getElement("notes").scrollTop = 0;
  const mainSentence = evidence.sentences.find((sentence) => sentence.contribution > 0 === isPositive(item)) ?? evidence.sentences[0];
  if (mainSentence) selectSentence(evidence, mainSentence);
  getElement("evidence").scrollTop = 0;
}

function moveSentenceSelection(step) {
  const { sentences, selectedSentence } = evidence;
  if (sentences.length) selectSentence(evidence, sentences.at((sentences.indexOf(selectedSentence) + step) % sentences.length));
}

// The filters are not applied again, so that a marked case stays selected for its comment.
function updateMark(changes) {
  unsavedCases.add(Object.assign(getSelectedCase(), changes));
  renderMarks();
}

function toggleReview(review) {
  const item = getSelectedCase();
  if (item.probability !== null) updateMark({ judgement: getReview(item) === review ? null : (review === "agree") === isPositive(item) });
}

function showMessage(text) {
  getElement("message").textContent = text;
  getElement("message").hidden = !text;
}

function saveReview() {
  if (!cases.some(hasMark) && !unsavedCases.size) return showMessage("There is nothing to save yet: agree, disagree or comment first.");
  const rows = cases.filter(hasMark).map((item) => {
    const prediction = item.probability === null ? null : Number(isPositive(item));
    return [item.id, labels[item.labelIndex], item.probability, thresholds[item.labelIndex], prediction, item.trueLabel, getReview(item), item.comment];
  });
  const header = [csvIdColumn, ...CSV_COLUMNS];
  const url = URL.createObjectURL(new Blob([formatCsv([header, ...rows])], { type: "text/csv" }));
  createElement("a", { href: url, download: "chart-review.csv" }).click();
  unsavedCases.clear();
  showMessage("");
  renderMarks();
}

// Return the rows of a saved review as objects.
function parseReview(bytes) {
  let text;
  try {
    text = new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw new Error("It is not UTF-8 text. Save it as “CSV UTF-8”.");
  }
  const [header, ...rows] = parseCsv(text, "probability");
  const names = header.map((name) => name.trim().toLowerCase());
  const missingName = [...CSV_COLUMNS, csvIdColumn].find((name) => !names.includes(name.trim().toLowerCase()));
  if (missingName) throw new Error(`Its first row has no column “${missingName}”.`);
  return rows.flatMap((cells, index) => {
    if (!cells.join("").trim()) return [];
    if (cells.slice(names.length).join("").trim()) throw new Error(`Row ${index + 2} has more cells than the first row.`);
    const row = Object.fromEntries(CSV_COLUMNS.map((name) => [name, cells[names.indexOf(name)] ?? ""]));
    const id = cells[names.indexOf(csvIdColumn.trim().toLowerCase())];
    const review = row.review.trim().toLowerCase();
    const [prediction, threshold] = [row.prediction, row.threshold].map(parseNumber);
    if (!["", "agree", "disagree"].includes(review)) throw new Error(`In row ${index + 2}, review must be agree, disagree or empty.`);
    if (review && ![0, 1].includes(prediction)) throw new Error(`In row ${index + 2}, prediction must be 0 or 1.`);
    if (!(threshold >= 0 && threshold <= 1)) throw new Error(`In row ${index + 2}, threshold must be a number from 0 to 1.`);
    const mark = { judgement: review ? (review === "agree") === (prediction === 1) : null, comment: row.comment };
    return { rowNumber: index + 2, id, label: row.label, probability: parseNumber(row.probability) || 0, threshold, mark };
  });
}

// A row belongs to this page only if its probability matches too: ids alone recur across datasets and models.
function matchRows(rows) {
  const casesByKey = new Map(cases.map((item) => [JSON.stringify([item.id, labels[item.labelIndex]]), item]));
  const matches = new Map();
  for (const row of rows) {
    const item = casesByKey.get(JSON.stringify([row.id, row.label]));
    if (!item || Math.abs(item.probability - row.probability) > PROBABILITY_TOLERANCE) continue;
    if (matches.has(item)) throw new Error(`Rows ${matches.get(item).rowNumber} and ${row.rowNumber} review the same prediction.`);
    matches.set(item, row);
  }
  return matches;
}

async function loadReview(file) {
  try {
    const rows = parseReview(await file.arrayBuffer());
    const matches = matchRows(rows);
    const conflicts = [...matches].filter(([item, { mark }]) => hasMark(item) && (item.judgement !== mark.judgement || item.comment !== mark.comment));
    if (conflicts.length && !confirm(`Replace ${conflicts.length} of the marks on this page with those in ${file.name}?`)) return;
    for (const [item, row] of matches) {
      Object.assign(item, row.mark);
      thresholds[item.labelIndex] = row.threshold;
      unsavedCases.delete(item);
    }
    const matchedRows = new Set(matches.values());
    const skippedRow = rows.find((row) => !matchedRows.has(row));
    const warning = skippedRow
      ? ` The others, first row ${skippedRow.rowNumber}, match no id, outcome and probability on this page: they are from another page, or a spreadsheet changed them. Keep that file, as saving omits them.`
      : "";
    showMessage(`Loaded ${matches.size} of the ${rows.length} rows of ${file.name}, with their thresholds.${warning}`);
    renderThresholdInput();
    applyFilters();
  } catch (error) {
    showMessage(`${file.name} was not loaded. ${error.message}`);
  }
}

function changeFilter() {
  listedCases = []; // Discard the selection, so that the new list starts at its first row.
  applyFilters();
}

function setThreshold(threshold) {
  thresholds[getLabelFilter()] = threshold;
  applyFilters();
}

function handleKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || getElement("help").matches(":popover-open")) return;
  if (event.key === "Escape") list.focus();
  if (event.target.matches("input, select, textarea")) return;
  const moveSelection = (step) => () => selectCase(selectedIndex + step);
  const listActions = { arrowdown: moveSelection(1), arrowup: moveSelection(-1), home: moveSelection(-Infinity), end: moveSelection(Infinity) };
  const caseActions = {
    j: moveSelection(1),
    k: moveSelection(-1),
    n: () => moveSentenceSelection(1),
    p: () => moveSentenceSelection(-1),
    a: () => toggleReview("agree"),
    d: () => toggleReview("disagree"),
    c: () => commentInput.focus(),
  };
  const actions = { s: saveReview, ...(getSelectedCase() && caseActions), ...(event.target === list && listActions) };
  const action = actions[event.key.toLowerCase()];
  if (!action) return;
  event.preventDefault();
  action();
}

const listedLabelIndices = [...new Set(cases.map((item) => item.labelIndex))].sort((a, b) => a - b);
if (listedLabelIndices.length !== 1) labelSelect.append(new Option("All outcomes", ALL_LABELS));
for (const index of listedLabelIndices) labelSelect.append(new Option(labels[index], index));
for (const [value, name] of Object.entries({ "": "All predictions", ...RESULT_NAMES })) {
  const onclick = () => {
    resultFilter = value;
    changeFilter();
  };
  const suffix = hasTrueLabels && ["+", "−"].includes(value) ? ", outcome unknown" : "";
  getElement("results").append(createElement("button", { class: "button", value, onclick }, `${name}${suffix} `, createElement("b", {})));
}

// After a choice by pointer, the list takes the focus: otherwise, the shortcut keys would choose other options.
for (const select of document.querySelectorAll("select")) {
  let isPointerInput = false;
  select.onpointerdown = select.onkeydown = (event) => void (isPointerInput = event.type === "pointerdown");
  select.onchange = () => {
    renderThresholdInput();
    changeFilter();
    if (isPointerInput) list.focus();
  };
}
thresholdInput.oninput = () => thresholdInput.validity.valid && setThreshold(Number(`${thresholdInput.valueAsNumber.toFixed(8)}e-2`));
thresholdInput.onblur = renderThresholdInput;
commentInput.oninput = () => updateMark({ comment: commentInput.value });
getElement("reset").onclick = () => {
  setThreshold(defaultThresholds[getLabelFilter()]);
  renderThresholdInput();
};
getElement("search").oninput = changeFilter;
for (const review of ["agree", "disagree"]) getElement(review).onclick = () => toggleReview(review);
getElement("previous-page").onclick = () => selectCase(selectedIndex - (selectedIndex % ROWS_PER_PAGE) - ROWS_PER_PAGE);
getElement("next-page").onclick = () => selectCase(selectedIndex - (selectedIndex % ROWS_PER_PAGE) + ROWS_PER_PAGE);
getElement("save").onclick = saveReview;
getElement("load").onclick = () => getElement("file").click();
getElement("file").onchange = ({ target }) => {
  loadReview(target.files[0]);
  target.value = ""; // Otherwise, choosing the same file again fires no event.
};
addEventListener("keydown", handleKey);
addEventListener("beforeunload", (event) => unsavedCases.size && event.preventDefault());

renderThresholdInput();
applyFilters();
list.focus();
