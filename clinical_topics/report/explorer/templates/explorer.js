"use strict";
// Words, labels and notes enter the DOM only as text nodes and attribute values, never as HTML.

const getElement = (id) => document.getElementById(id);
const { topics, labels, unit, notice } = JSON.parse(getElement("data").textContent);
const tree = getElement("tree");
const searchInput = getElement("search");
const labelSelect = getElement("label");

const WORDS_PER_ROW = 8;
const PINNED_WORD_COUNT = 2; // A row lists these words first, then the search matches, then the others.
const EXPANDED_ASSOCIATION_COUNT = 8;
const MAP_ROW_PIXELS = 18;
const ROWS_PER_PAGE = 15;
const TOP_TOPIC_COUNT = 10;
const MAX_LABEL_MATCHES = 4;
const NO_LABEL = -1;

const root = { children: [], level: -1 };
const maxPrevalenceByLevel = [];
const topicsByIndex = new Map(topics.map((topic) => [topic.index, topic])); // Hidden topics are absent.
for (const topic of topics) {
  topic.id = `topic_${topic.index}`;
  topic.title = topic.name === topic.id ? "" : topic.name;
  topic.heading = topic.title ? `${topic.id} (${topic.title})` : topic.topic;
  topic.children = [];
  topic.parentNode = topicsByIndex.get(topic.parent) ?? root;
  maxPrevalenceByLevel[topic.level] = Math.max(maxPrevalenceByLevel[topic.level] ?? 0, topic.prevalence);
}
for (const topic of [...topics].sort((a, b) => b.prevalence - a.prevalence)) topic.parentNode.children.push(topic);

let selectedTopic = root.children[0];
let labelIndex = NO_LABEL;
let searchTerms = [];
let visibleTopics = [];

function createElement(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else element.setAttribute(name, value);
  }
  element.append(...children);
  return element;
}

const formatPercent = (proportion) => (proportion < 0.0005 ? "<0.1%" : `${(100 * proportion).toFixed(1)}%`);
const getAncestors = (topic) => (topic.parentNode === root ? [] : [...getAncestors(topic.parentNode), topic.parentNode]);
const getAuc = (topic) => topic.auc[labelIndex] ?? 0.5;
const getMaxSubtreeAuc = (topic) => Math.max(getAuc(topic), ...topic.children.map(getMaxSubtreeAuc));
const getRelativePrevalence = (topic) => topic.prevalence / maxPrevalenceByLevel[topic.level];
const getMatchingChildren = (topic) => topic.children.filter((child) => child.subtreeMatches);

// Each word of the result follows a space, so that `includes(" term")` matches word prefixes only.
const normalizeText = (text) => ` ${text.toLowerCase().replace(/[\s,()]+/g, " ")}`;
const matchesSearch = (word) => searchTerms.some((term) => normalizeText(word).includes(` ${term}`));
const matchesAllTerms = (text) => searchTerms.every((term) => normalizeText(text).includes(` ${term}`));
const getBestSubtreeRank = (topic) => Math.min(topic.searchRank, ...topic.children.map(getBestSubtreeRank));
const highlightMatch = (word) => (matchesSearch(word) ? createElement("mark", {}, word) : word);

const mixColor = (variable, weight) => `color-mix(in srgb, var(${variable}) ${(100 * weight).toFixed(0)}%, #eef1f4)`;
const getDirectionVariable = (auc) => (auc > 0.5 ? "--positive" : "--negative");
const getAucColor = (auc, maxWeight = 1) => mixColor(getDirectionVariable(auc), 2 * maxWeight * Math.abs(auc - 0.5));
const createBar = (width, style = "") => createElement("span", { class: "bar", style: `width: ${100 * width}%; ${style}` });
const createMeter = (bar, text) => createElement("span", { class: "meter" }, bar, text);

// The map: an icicle chart of all topics, with each parent above its children.

function renderMap() {
  const countLeaves = (topic) => topic.children.reduce((sum, child) => sum + countLeaves(child), 0) || 1;
  const leafWidth = 100 / countLeaves(root);
  const appendCells = (parent, left) => {
    for (const topic of parent.children) {
      const width = leafWidth * countLeaves(topic);
      topic.cell = createElement("div", {
        style: `left: ${left}%; width: ${width}%; top: ${MAP_ROW_PIXELS * topic.level}px`,
        title: `${topic.heading}: ${topic.words.slice(0, WORDS_PER_ROW).join(", ")}`,
        onclick: () => revealTopic(topic),
      });
      getElement("map").append(topic.cell);
      appendCells(topic, left);
      left += width;
    }
  };
  appendCells(root, 0);
  getElement("map").style.height = `${MAP_ROW_PIXELS * maxPrevalenceByLevel.length}px`;
}

function getCellColor(topic) {
  if (labelIndex !== NO_LABEL) return getAucColor(getAuc(topic));
  return searchTerms.length ? "var(--accent)" : mixColor("--accent", getRelativePrevalence(topic));
}

function createLegend() {
  const createScale = (colors) => createElement("span", { class: "scale", style: `background: linear-gradient(to right, ${colors})` });
  if (labelIndex !== NO_LABEL) return ["AUC 0", createScale([0, 0.5, 1].map((auc) => getAucColor(auc))), "1"];
  return searchTerms.length ? [] : ["rare", createScale([0, 1].map((weight) => mixColor("--accent", weight))), "common"];
}

function updateMapColors() {
  for (const topic of topics) {
    topic.cell.style.background = getCellColor(topic);
    topic.cell.classList.toggle("unmatched", !topic.matches);
  }
  getElement("legend").replaceChildren(...createLegend());
}

// The tree.

function listVisibleDescendants(parent) {
  const children = getMatchingChildren(parent);
  if (labelIndex !== NO_LABEL) children.sort((a, b) => getMaxSubtreeAuc(b) - getMaxSubtreeAuc(a));
  else children.sort((a, b) => getBestSubtreeRank(a) - getBestSubtreeRank(b));
  return children.flatMap((topic) => [topic, ...(topic.expanded ? listVisibleDescendants(topic) : [])]);
}

// The cells of a row that follow the topic's id.
function createRowCells(topic) {
  const unpinnedWords = topic.words.slice(PINNED_WORD_COUNT).sort((a, b) => matchesSearch(b) - matchesSearch(a));
  const words = [...topic.words.slice(0, PINNED_WORD_COUNT), ...unpinnedWords].slice(0, WORDS_PER_ROW);
  const wordNodes = words.flatMap((word) => [", ", highlightMatch(word)]).slice(1);
  const auc = topic.auc[labelIndex];
  return [
    createElement("span", {}, topic.title && createElement("b", {}, topic.title), topic.title && " · ", ...wordNodes),
    createMeter(createBar(getRelativePrevalence(topic)), formatPercent(topic.prevalence)),
    auc == null ? "" : createElement("span", { class: "auc", style: `background: ${getAucColor(auc, 0.7)}` }, auc.toFixed(2)),
  ];
}

function createTreeRow(topic) {
  const depth = getAncestors(topic).length; // Below `level` if an ancestor is hidden.
  const expander = createElement("span", { class: "expander" });
  const name = createElement("span", { class: "name", style: `padding-left: ${depth}rem` }, expander, topic.id);
  topic.row = createElement(
    "div",
    {
      id: `row-${topic.id}`,
      class: topic.matches ? "row" : "row unmatched",
      role: "treeitem",
      "aria-level": depth + 1,
      "aria-selected": false,
      ...(getMatchingChildren(topic).length && { "aria-expanded": topic.expanded }),
      onclick: (event) => (event.target === expander ? toggleTopic(topic) : selectTopic(topic)),
    },
    name,
    ...createRowCells(topic),
  );
  return topic.row;
}

// Render the visible rows, and select `targetTopic` or its nearest visible ancestor.
function renderTree(targetTopic = selectedTopic) {
  visibleTopics = listVisibleDescendants(root);
  tree.replaceChildren(...visibleTopics.map(createTreeRow));
  const path = [...getAncestors(targetTopic), targetTopic];
  if (visibleTopics.length) selectTopic(path.findLast((topic) => visibleTopics.includes(topic)) ?? visibleTopics[0]);
  else renderTopTopics();
}

// The top ten: matching topics of all levels, by AUC if a label is chosen, else by search rank and prevalence.

function listTopTopics() {
  const candidates = topics.filter((topic) => topic.matches && (labelIndex === NO_LABEL || topic.auc[labelIndex] !== null));
  const compareTopics = (a, b) => getAuc(b) - getAuc(a) || a.searchRank - b.searchRank || b.prevalence - a.prevalence;
  return candidates.sort(compareTopics).slice(0, TOP_TOPIC_COUNT);
}

function describeTopTopics() {
  const subject = searchTerms.length ? `Topics that match “${searchInput.value.trim()}”` : "Topics";
  if (labelIndex !== NO_LABEL) return `${subject} with the highest AUC for ${labels[labelIndex].label}`;
  return searchTerms.length ? `${subject}, best first` : "The most prevalent topics";
}

function renderTopTopics() {
  const createRow = (topic) => {
    const attributes = { class: "row", "aria-current": topic === selectedTopic, onclick: () => revealTopic(topic) };
    return createElement("button", attributes, createElement("span", { class: "name" }, topic.id), ...createRowCells(topic));
  };
  const isFlat = maxPrevalenceByLevel.length === 1; // The tree is then the same list.
  getElement("top").hidden = isFlat || (labelIndex === NO_LABEL && !searchTerms.length);
  getElement("top").firstChild.textContent = describeTopTopics();
  getElement("top-rows").replaceChildren(...listTopTopics().map(createRow));
}

// Figures to save.

function listSubtree(topic) {
  return [topic, ...topic.children.toSorted((a, b) => getMaxSubtreeAuc(b) - getMaxSubtreeAuc(a)).flatMap(listSubtree)];
}

// `kind` is "branch" for the selected topic with its ancestors and descendants, or "top" for the top ten.
function createFigure(kind) {
  const isBranch = kind === "branch";
  const figureTopics = isBranch ? [...getAncestors(selectedTopic), ...listSubtree(selectedTopic)] : listTopTopics();
  const rows = figureTopics.map((topic) => ({
    heading: topic.title ? topic.heading : topic.id,
    words: topic.words,
    prevalence: formatPercent(topic.prevalence),
    depth: isBranch ? getAncestors(topic).length : 0,
    auc: topic.auc[labelIndex],
  }));
  const label = labels[labelIndex]?.label;
  const notes = [`Prevalence: the topic's mean proportion of a ${unit}.`, notice];
  if (label) notes.splice(1, 0, `AUC: area under the ROC curve of that proportion alone for ${label}. The best of many is optimistic.`);
  const branchTitle = `The branch of ${selectedTopic.id}${label ? ` and its association with ${label}` : ""}`;
  return createTopicFigure(isBranch ? branchTitle : describeTopTopics(), notes.filter(Boolean), rows, Boolean(label));
}

// The URL's fragment holds the selected topic, label and search.

function writeUrlState() {
  const state = { topic: selectedTopic.id, label: labels[labelIndex]?.label, search: searchInput.value };
  history.replaceState(null, "", `#${new URLSearchParams(Object.entries(state).filter(([, value]) => value))}`);
}

function readUrlState() {
  const state = new URLSearchParams(location.hash.slice(1));
  searchTopics(state.get("search") ?? "");
  selectLabel(labels.findIndex(({ label }) => label === state.get("label")));
  const topic = topics.find(({ id }) => id === state.get("topic"));
  if (topic?.subtreeMatches) revealTopic(topic);
}

// The detail pane of the selected topic.

function createWordEntry(word, rank) {
  const weight = selectedTopic.weights[rank];
  const attributes = { class: "entry", title: `Search for ${word}`, onclick: () => searchTopics(word, true) };
  const bar = createBar(weight / Math.max(...selectedTopic.weights), "background: var(--accent)");
  return createElement("button", attributes, createElement("span", {}, highlightMatch(word)), createMeter(bar, formatPercent(weight)));
}

function createAssociationEntry(index) {
  const auc = selectedTopic.auc[index];
  const { label, positives } = labels[index];
  const style = `margin-left: ${100 * Math.min(auc, 0.5)}%; background: var(${getDirectionVariable(auc)})`;
  const attributes = {
    class: "entry",
    title: `${label}: about ${positives.toLocaleString("en")} ${unit}s`,
    "aria-pressed": index === labelIndex,
    onclick: () => {
      rankByLabel(index === labelIndex ? NO_LABEL : index);
      tree.focus();
    },
  };
  const bar = createElement("span", { class: "axis" }, createBar(Math.abs(auc - 0.5), style));
  return createElement("button", attributes, createElement("span", {}, label), createMeter(bar, auc.toFixed(2)));
}

// The odd-numbered `segments` are the topic's words.
function createExample({ id, proportion, segments }) {
  const caption = createElement("small", {}, `${unit} ${id} · ${formatPercent(proportion)} this topic`);
  const passage = segments.map((segment, index) => (index % 2 ? createElement("mark", {}, segment) : segment));
  return createElement("blockquote", {}, caption, ...passage);
}

function renderDetail() {
  const createSection = (title, entries) => (entries.length ? [createElement("h3", {}, title), ...entries] : []);
  const associations = [...labels.keys()]
    .filter((index) => selectedTopic.auc[index] !== null)
    .sort((a, b) => (b === labelIndex) - (a === labelIndex) || selectedTopic.auc[b] - selectedTopic.auc[a])
    .map(createAssociationEntry);
  const collapsed = associations.splice(EXPANDED_ASSOCIATION_COUNT);
  if (collapsed.length) {
    associations.push(createElement("details", {}, createElement("summary", {}, `${collapsed.length} more`), ...collapsed));
  }
  const createBreadcrumb = (ancestor) => [createElement("button", { onclick: () => revealTopic(ancestor) }, ancestor.heading), " › "];
  const childNote = selectedTopic.children.length ? ` · ${selectedTopic.children.length} below it` : "";
  getElement("detail").replaceChildren(
    createElement("p", { class: "note breadcrumbs" }, ...getAncestors(selectedTopic).flatMap(createBreadcrumb)),
    createElement("h2", {}, selectedTopic.heading),
    createElement("p", { class: "note" }, `${formatPercent(selectedTopic.prevalence)} of the average ${unit}${childNote}`),
    ...createSection("Words", [createElement("div", { class: "columns" }, ...selectedTopic.words.map(createWordEntry))]),
    ...createSection("Association with each outcome (AUC)", associations),
    ...createSection("Example notes", selectedTopic.examples.map(createExample)),
  );
}

// User actions.

function selectTopic(topic) {
  if (!topic) return;
  selectedTopic.row?.setAttribute("aria-selected", false);
  selectedTopic.cell.classList.remove("selected");
  selectedTopic = topic;
  topic.row.setAttribute("aria-selected", true);
  topic.cell.classList.add("selected");
  tree.setAttribute("aria-activedescendant", topic.row.id);
  renderTopTopics();
  topic.row.scrollIntoView({ block: "nearest" });
  renderDetail();
  writeUrlState();
}

function toggleTopic(topic, expanded = !topic.expanded) {
  topic.expanded = expanded;
  renderTree(topic);
}

function showLevels(levelCount) {
  for (const topic of topics) topic.expanded = topic.level + 1 < levelCount;
  renderTree();
}

function revealTopic(topic) {
  if (!topic.subtreeMatches) searchTopics("");
  for (const ancestor of getAncestors(topic)) ancestor.expanded = true;
  renderTree(topic);
  tree.focus();
}

// The topic's id ranks first, then whole entries, whole words of a phrase and prefixes, each by word position.
function computeSearchRank(topic) {
  const entries = [topic.id, ...topic.words, topic.title].map((word) => `${normalizeText(word).trimEnd()} `);
  const rankTerm = (term) => {
    const tests = [(entry) => entry === ` ${term} `, (entry) => entry.includes(` ${term} `), (entry) => entry.includes(` ${term}`)];
    const positions = tests.map((test) => entries.findIndex(test));
    const tier = positions.findIndex((position) => position >= 0);
    return 100 * tier + positions[tier];
  };
  return topic.matches ? searchTerms.reduce((sum, term) => sum + rankTerm(term), 0) : Number.MAX_SAFE_INTEGER;
}

function renderLabelMatches() {
  const indices = [...labels.keys()].filter((index) => searchTerms.length && matchesAllTerms(labels[index].label));
  indices.sort((a, b) => labels[a].label.length - labels[b].label.length);
  const createButton = (index) => {
    const onclick = () => {
      searchTopics("");
      selectLabel(index);
      tree.focus();
    };
    return [" ", createElement("button", { class: "button", onclick }, labels[index].label)];
  };
  const buttons = indices.slice(0, MAX_LABEL_MATCHES).flatMap(createButton);
  getElement("label-matches").replaceChildren(...(buttons.length ? ["Rank by", ...buttons] : []));
}

// A topic matches if each term equals its id or is a prefix of one of its words. Its ancestors stay visible.
function searchTopics(query, keepsSelection = false) {
  if (searchInput.value !== query) searchInput.value = query;
  searchTerms = normalizeText(query).split(" ").filter(Boolean);
  for (const topic of topics) {
    const text = normalizeText([topic.title, ...topic.words].join(" "));
    topic.matches = searchTerms.every((term) => term === topic.id || text.includes(` ${term}`));
    topic.subtreeMatches = topic.matches;
    topic.searchRank = computeSearchRank(topic);
  }
  const matches = topics.filter((topic) => topic.matches);
  for (const ancestor of searchTerms.length ? matches.flatMap(getAncestors) : []) {
    ancestor.subtreeMatches = true;
    ancestor.expanded = true;
  }
  getElement("status").textContent = searchTerms.length ? `${matches.length} of ${topics.length} topics match` : "";
  updateMapColors();
  renderLabelMatches();
  renderTree(searchTerms.length && !keepsSelection ? listTopTopics()[0] : selectedTopic);
}

function rankByLabel(index) {
  labelIndex = index;
  labelSelect.value = index;
  document.body.classList.toggle("by-label", index !== NO_LABEL);
  updateMapColors();
  renderTree();
}

// Rank the tree by the label at `index`, and select the matching topic with the highest AUC.
function selectLabel(index) {
  rankByLabel(index);
  const [bestTopic] = listTopTopics();
  if (index === NO_LABEL || !bestTopic) return;
  for (const ancestor of getAncestors(bestTopic)) ancestor.expanded = true;
  tree.scrollTop = 0;
  renderTree(bestTopic);
}

function moveSelection(rowOffset) {
  const index = visibleTopics.indexOf(selectedTopic) + rowOffset;
  selectTopic(visibleTopics[Math.max(0, Math.min(visibleTopics.length - 1, index))]);
}

function cycleLabel(offset) {
  const optionCount = labels.length + 1; // The first option is NO_LABEL.
  selectLabel(((labelIndex + 1 + offset + optionCount) % optionCount) - 1);
}

function focusSearch() {
  searchInput.focus();
  searchInput.select();
}

const isSelectionExpanded = () => selectedTopic.row.getAttribute("aria-expanded") === "true";
const TREE_KEY_HANDLERS = {
  ArrowDown: () => moveSelection(1),
  ArrowUp: () => moveSelection(-1),
  PageDown: () => moveSelection(ROWS_PER_PAGE),
  PageUp: () => moveSelection(-ROWS_PER_PAGE),
  Home: () => moveSelection(-Infinity),
  End: () => moveSelection(Infinity),
  ArrowRight: () => (isSelectionExpanded() ? moveSelection(1) : toggleTopic(selectedTopic, true)),
  ArrowLeft: () => (isSelectionExpanded() ? toggleTopic(selectedTopic, false) : selectTopic(getAncestors(selectedTopic).at(-1))),
  Enter: () => toggleTopic(selectedTopic),
  " ": () => toggleTopic(selectedTopic),
};
const SEARCH_KEY_HANDLERS = { ArrowDown: () => tree.focus(), Enter: () => tree.focus(), Escape: () => searchTopics("") };
const PAGE_KEY_HANDLERS = {
  "/": focusSearch,
  Escape: () => searchTopics(""),
  "]": () => cycleLabel(1),
  "[": () => cycleLabel(-1),
  ...Object.fromEntries([..."123456789"].map((key) => [key, () => showLevels(Number(key))])),
};

document.onkeydown = (event) => {
  const { key, target } = event;
  if (event.metaKey || event.ctrlKey !== event.altKey) return; // A browser shortcut. Ctrl with Alt is AltGr.
  const treeHasFocus = (target === tree || target === document.body) && visibleTopics.length;
  const handler = target === searchInput ? SEARCH_KEY_HANDLERS[key] : (treeHasFocus && TREE_KEY_HANDLERS[key]) || PAGE_KEY_HANDLERS[key];
  if (!handler) return;
  event.preventDefault();
  handler();
};
searchInput.oninput = () => searchTopics(searchInput.value);
labelSelect.onchange = () => selectLabel(Number(labelSelect.value));
for (const button of document.querySelectorAll("[data-level-count]")) {
  button.onclick = () => {
    showLevels(Number(button.dataset.levelCount));
    tree.focus();
  };
}
for (const button of document.querySelectorAll("[data-save]")) {
  const kind = button.dataset.save;
  button.onclick = () => downloadFigure(createFigure(kind), `${kind === "branch" ? selectedTopic.id : "top-topics"}.svg`);
}
for (const button of document.querySelectorAll("[data-print]")) button.onclick = () => printFigure(createFigure(button.dataset.print));
onhashchange = readUrlState;

renderMap();
for (const topic of topics) topic.expanded = topic.level === 0;
readUrlState();
tree.focus();
