// Render one prediction's notes and evidence. Data enters the DOM only as text nodes, never as HTML.

const SVG_TAGS = new Set(["svg", "path", "circle", "text", "title"]);
const CHART = { width: 340, height: 100, left: 42, right: 332, top: 9, bottom: 78 };

const getElement = (id) => document.getElementById(id);

function createElement(tag, attributes, ...children) {
  const element = SVG_TAGS.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else element.setAttribute(name, value);
  }
  for (const child of children.flat()) element.append(child);
  return element;
}

const formatCount = (count) => count.toLocaleString("en");
const formatThreshold = (threshold) => `${Number((100 * threshold).toPrecision(10))}`;

function formatProbability(probability) {
  if (probability === null) return "none";
  if (probability < 0.0005) return "<0.1%";
  if (probability > 0.9995) return ">99.9%";
  return `${(100 * probability).toFixed(1)}%`;
}

function formatOdds(logOdds) {
  const factor = Math.exp(Math.abs(logOdds)).toLocaleString("en", { maximumSignificantDigits: Math.abs(logOdds) < 0.4 ? 3 : 2 });
  return `odds ${logOdds < 0 ? "÷" : "×"}${factor === "1" ? "<1.01" : factor}`;
}

const getDirection = (contribution) => (contribution < 0 ? "lowering" : "raising");
const getArrow = (contribution) => (contribution < 0 ? "▼" : "▲");

// Documents are parsed on selection, so that the page's load time does not depend on their evidence.
function loadEvidence(documentIndex, predictionIndex) {
  const { text, notes, evidence } = JSON.parse(getElement(`document-${documentIndex}`).textContent);
  const { topics, probabilities, sentences: rows } = evidence[predictionIndex];
  const characters = Array.from(text); // Offsets count code points, and string indices count UTF-16 units.
  const sentences = rows.map(([spans, contribution, noteIndex, terms]) => ({ spans, contribution, noteIndex, terms }));
  const groups = { raising: [], lowering: [] };
  for (const sentence of sentences.sort((a, b) => Math.abs(b.contribution) - Math.abs(a.contribution))) {
    const rank = groups[getDirection(sentence.contribution)].push(sentence);
    sentence.tag = `${getArrow(sentence.contribution)}${rank}`;
  }
  return {
    sliceText: (start, end) => characters.slice(start, end).join(""),
    notes: notes.map(([start, end, id, time], index) => ({ start, end, id, time, probability: probabilities[index] ?? null })),
    sentences: [...groups.raising, ...groups.lowering],
    topics,
  };
}

// Return the nodes of the text from `start` to `end`, with `wrapSpan` applied to each of `spans`, clipped.
function wrapSpans(evidence, start, end, spans, wrapSpan) {
  const nodes = [];
  let offset = start;
  for (const span of spans.toSorted((a, b) => a.start - b.start)) {
    const clippedStart = Math.max(span.start, offset);
    const clippedEnd = Math.min(span.end, end);
    if (clippedStart >= clippedEnd) continue;
    nodes.push(evidence.sliceText(offset, clippedStart), wrapSpan(clippedStart, clippedEnd, span));
    offset = clippedEnd;
  }
  return [...nodes, evidence.sliceText(offset, end)];
}

function renderSentenceText(evidence, sentence, start, end) {
  const spans = sentence.terms
    .filter(([, , , contribution]) => contribution * sentence.contribution > 0)
    .map(([, termStart, termEnd]) => ({ start: termStart, end: termEnd }));
  return wrapSpans(evidence, start, end, spans, (...span) => createElement("b", {}, evidence.sliceText(...span)));
}

function renderNotes(evidence) {
  const spans = evidence.sentences.flatMap((sentence) => sentence.spans.map(([start, end], copyIndex) => ({ start, end, sentence, copyIndex })));
  const renderHighlight = (start, end, { sentence, copyIndex }) => {
    const attributes = { class: getDirection(sentence.contribution), "data-tag": sentence.tag, title: formatOdds(sentence.contribution) };
    const highlight = createElement("mark", attributes, renderSentenceText(evidence, sentence, start, end));
    if (!copyIndex) sentence.highlight ??= highlight;
    return highlight;
  };
  return evidence.notes.map((note, index, notes) => {
    const title = [notes.length > 1 && `Note ${index + 1} of ${notes.length}`, note.time, note.id && `id ${note.id}`].filter(Boolean).join(" · ");
    const probabilities = notes.slice(Math.max(index - 1, 0), index + 1).map((each) => formatProbability(each.probability));
    const change = notes.length > 1 ? `Probability ${probabilities.join(" → ")}` : "";
    const heading = title && createElement("h3", {}, createElement("span", {}, title), createElement("span", {}, change));
    const text = createElement("div", { class: "note-text", dir: "auto" }, wrapSpans(evidence, note.start, note.end, spans, renderHighlight));
    note.element = createElement("article", {}, heading, text);
    return note.element;
  });
}

function renderTimeline(notes, threshold) {
  const points = notes.map((note, index) => ({ ...note, index })).filter((note) => note.probability !== null);
  if (notes.length < 2 || !points.length) return [];
  const maxProbability = points.reduce((max, point) => Math.max(max, point.probability), threshold);
  const limit = [0.02, 0.1, 0.2, 0.5].find((value) => value > maxProbability) ?? 1;
  const getX = (index) => CHART.left + 6 + ((CHART.right - CHART.left - 12) * index) / (notes.length - 1);
  const getY = (probability) => CHART.bottom - ((CHART.bottom - CHART.top) * probability) / limit;
  const renderLine = (value, style) => createElement("path", { class: style, d: `M${CHART.left} ${getY(value)}H${CHART.right}` });
  const renderLabel = (x, y, anchor, text) => createElement("text", { x, y, "text-anchor": anchor }, text);
  const steps = points.map(({ index, probability }, step) => (step ? `H${getX(index)}V` : `M${getX(index)} `) + getY(probability));
  const description = `Probability after each note: ${notes.map((note) => formatProbability(note.probability)).join(", ")}`;
  const chart = createElement(
    "svg",
    { viewBox: `0 0 ${CHART.width} ${CHART.height}`, role: "img", "aria-label": description },
    [0, limit / 2, limit].flatMap((value) => [renderLine(value, "grid"), renderLabel(CHART.left - 5, getY(value) + 4, "end", `${formatThreshold(value)}%`)]),
    renderLine(threshold, "threshold"),
    createElement("path", { class: "steps", d: steps.join("") }),
    points.map(({ index, probability, time, element }) => {
      const title = createElement("title", {}, `Note ${index + 1} ${time}: ${formatProbability(probability)}`);
      return createElement("circle", { cx: getX(index), cy: getY(probability), r: 4, onclick: () => element.scrollIntoView() }, title);
    }),
    renderLabel(CHART.left, CHART.height - 6, "start", "Note 1"),
    renderLabel((CHART.left + CHART.right) / 2, CHART.height - 6, "middle", `- - - threshold ${formatThreshold(threshold)}%`),
    renderLabel(CHART.right, CHART.height - 6, "end", `Note ${notes.length}`),
  );
  return [createElement("h3", {}, "Probability as notes arrived"), chart];
}

function renderSentenceCard(evidence, sentence) {
  const repeatCount = sentence.spans.length - 1;
  const location = [evidence.notes.length > 1 && `note ${sentence.noteIndex + 1}`, repeatCount && `written ${repeatCount + 1} times`].filter(Boolean);
  const terms = sentence.terms.map(([term, , , contribution]) =>
    createElement("span", { class: "term", title: formatOdds(contribution) }, `${getArrow(contribution)} ${term}`),
  );
  sentence.card = createElement(
    "button",
    { class: `sentence ${getDirection(sentence.contribution)}`, onclick: () => selectSentence(evidence, sentence) },
    createElement("span", { class: "effect" }, createElement("span", { class: "tag" }, sentence.tag), formatOdds(sentence.contribution), createElement("small", {}, location.join(", "))),
    createElement("span", { class: "quote", dir: "auto" }, renderSentenceText(evidence, sentence, ...sentence.spans[0])),
    createElement("span", { class: "terms" }, terms),
  );
  return sentence.card;
}

function renderTopic([column, path, contribution, terms]) {
  return createElement(
    "div",
    { class: `branch ${getDirection(contribution)}` },
    createElement("span", { class: "effect" }, createElement("span", { class: "tag" }, getArrow(contribution)), formatOdds(contribution), createElement("small", {}, column)),
    createElement("span", { class: "path" }, path.map((name, depth) => createElement("span", { style: `margin-left: ${Math.max(depth - 1, 0)}em` }, depth ? `↳ ${name}` : name))),
    createElement("span", { class: "terms" }, terms.map((term) => createElement("span", { class: "term" }, term))),
  );
}

function renderEvidence(evidence, threshold) {
  const renderSection = (title, items) => [createElement("h3", {}, title), ...(items.length ? items : [createElement("p", { class: "note" }, "None.")])];
  const topicNote = createElement("small", { class: "topic-note" }, "A name describes the topic, not this patient. The boxed terms are from these notes.");
  const renderCards = (direction) =>
    evidence.sentences.filter((sentence) => getDirection(sentence.contribution) === direction).map((sentence) => renderSentenceCard(evidence, sentence));
  return [
    ...renderTimeline(evidence.notes, threshold),
    ...renderSection("Sentences that raised the probability", renderCards("raising")),
    ...renderSection("Sentences that lowered it", renderCards("lowering")),
    ...(evidence.topics.length ? renderSection("Topics", [topicNote, ...evidence.topics.map(renderTopic)]) : []),
  ];
}

function selectSentence(evidence, sentence) {
  evidence.selectedSentence = sentence;
  for (const each of evidence.sentences) {
    for (const element of [each.card, each.highlight]) element?.classList.toggle("selected", each === sentence);
  }
  sentence.card.scrollIntoView({ block: "nearest" });
  sentence.highlight?.scrollIntoView({ block: "center" });
}

