"use strict";
// An SVG figure of some topics, one in each row. It contains no example note. Lengths are in pixels.

const FIGURE = { width: 672, margin: 10, indent: 16, rowHeight: 30, lineHeight: 15, prevalenceX: 604, aucX: 640 };
const FIGURE_FONT = "Arial, Helvetica, sans-serif";
const FIGURE_MUTED_COLOR = "#57616b";
const textMeasurer = document.createElement("canvas").getContext("2d");

function createSvgElement(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

// Join `parts` with `separator` into lines of at most `width`. A part is never divided.
function wrapParts(parts, separator, width, font) {
  textMeasurer.font = `${font} ${FIGURE_FONT}`;
  const lines = [];
  for (const part of parts) {
    const joined = `${lines.at(-1)}${separator}${part}`;
    if (lines.length && textMeasurer.measureText(joined).width <= width) lines[lines.length - 1] = joined;
    else lines.push(part);
  }
  return lines;
}

// XML forbids most control characters.
const createFigureText = (x, y, text, attributes = {}) => createSvgElement("text", { x, y, ...attributes }, text.replace(/\p{Cc}/gu, " "));

// `rows` has `heading`, `words`, `prevalence` (text), `depth`, and `auc` if `hasAuc`. A parent precedes its children.
function createTopicFigure(title, notes, rows, hasAuc) {
  const { width, margin, indent, rowHeight, lineHeight, prevalenceX, aucX } = FIGURE;
  const elements = [];
  let y = margin;
  const addParagraph = (text, font, attributes) => {
    for (const line of wrapParts(text.split(" "), " ", width - 2 * margin, font)) {
      elements.push(createFigureText(margin, (y += lineHeight), line, attributes));
    }
  };
  addParagraph(title, "bold 13px", { "font-size": 13, "font-weight": "bold" });
  y += lineHeight + 4;
  elements.push(createFigureText(prevalenceX, y, "Prevalence", { "text-anchor": "end" }));
  if (hasAuc) elements.push(createFigureText(aucX, y, "AUC", { "text-anchor": "middle" }));
  y += 5;
  const lastTopByDepth = [];
  for (const { heading, words, prevalence, depth, auc } of rows) {
    const x = margin + indent * depth;
    const textWidth = prevalenceX - 50 - x;
    if (depth) {
      const d = `M${x - indent + 4} ${lastTopByDepth[depth - 1] + rowHeight - 2}V${y + 9}H${x - 3}`;
      elements.push(createSvgElement("path", { d, fill: "none", stroke: FIGURE_MUTED_COLOR, "stroke-width": 0.7 }));
    }
    lastTopByDepth[depth] = y;
    elements.push(
      createFigureText(x, y + 12, wrapParts(heading.split(" "), " ", textWidth, "bold 11px")[0], { "font-weight": "bold" }),
      createFigureText(x, y + 24, wrapParts(words, ", ", textWidth, "11px")[0] ?? "", { fill: FIGURE_MUTED_COLOR }),
      createFigureText(prevalenceX, y + 18, prevalence, { "text-anchor": "end" }),
    );
    if (auc != null) {
      const fill = { fill: auc > 0.5 ? "#d55e00" : "#0072b2", "fill-opacity": 1.4 * Math.abs(auc - 0.5) };
      elements.push(
        createSvgElement("rect", { x: aucX - 20, y: y + 5, width: 40, height: 18, rx: 3, ...fill }),
        createFigureText(aucX, y + 18, auc.toFixed(2), { "text-anchor": "middle" }),
      );
    }
    y += rowHeight;
  }
  for (const note of notes) addParagraph(note, "10px", { "font-size": 10, fill: FIGURE_MUTED_COLOR });
  const height = y + margin;
  const attributes = { width, height, viewBox: `0 0 ${width} ${height}`, "font-family": FIGURE_FONT, "font-size": 11 };
  return createSvgElement("svg", attributes, createSvgElement("rect", { width, height, fill: "#fff" }), ...elements);
}

function downloadFigure(figure, fileName) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([new XMLSerializer().serializeToString(figure)], { type: "image/svg+xml" }));
  link.download = fileName;
  link.click();
  URL.revokeObjectURL(link.href);
}

// Open the print dialog with only `figure` on the page, to be saved as a PDF file.
function printFigure(figure) {
  figure.id = "printed-figure";
  document.body.append(figure);
  addEventListener("afterprint", () => figure.remove(), { once: true });
  print();
}
