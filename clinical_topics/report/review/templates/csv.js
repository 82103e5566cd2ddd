"use strict";
// The CSV file of a review. An apostrophe precedes any text that a spreadsheet would evaluate as a formula.

const FORMULA_PREFIX = /^'*(\s*[=+\-@]|[\t\r])/;
const BYTE_ORDER_MARK = "\ufeff"; // Excel needs it to read UTF-8.

function formatCell(value) {
  if (typeof value !== "string" || !value) return value ?? "";
  const text = FORMULA_PREFIX.test(value) ? `'${value}` : value;
  return `"${text.replaceAll('"', '""')}"`;
}

const formatCsv = (rows) => BYTE_ORDER_MARK + rows.map((row) => `${row.map(formatCell).join(",")}\r\n`).join("");

function parseCell(cell) {
  const text = cell.startsWith('"') ? cell.slice(1, -1).replaceAll('""', '"') : cell;
  return text.startsWith("'") && FORMULA_PREFIX.test(text) ? text.slice(1) : text;
}

// Return an array of cells for each row. The delimiter is the one that follows `headerName` in the header.
function parseCsv(text, headerName) {
  const delimiter = text.match(new RegExp(`${headerName}"?\\s*?([,;\\t])`, "i"))?.[1] ?? ",";
  const pattern = new RegExp(`("[^"]*(?:""[^"]*)*"|(?!")[^${delimiter}\\r\\n]*)(${delimiter}|\\r\\n?|\\n|$)`, "y");
  const rows = [[]];
  for (;;) {
    const match = pattern.exec(text);
    if (!match) throw new Error(`Row ${rows.length} has an unmatched quotation mark.`);
    rows.at(-1).push(parseCell(match[1]));
    if (!match[2]) return rows;
    if (match[2] !== delimiter) rows.push([]);
  }
}

const parseNumber = (cell) => (cell.trim() ? Number(cell.replace(",", ".")) : NaN);

