// The rows that panels draw, and what a reader can ask of them. Text only ever enters the page as text nodes.
"use strict";

function add(parent, tag, text = "", properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text }, properties));
}

function counted(number) {
  return number.toLocaleString("en");
}

function download(name, blob) {
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: name.replace(/[^\w.+-]+/g, "_") }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// One `Rows` of report/figure.py. Every panel that draws it shares its source, and so its selection and its cut.
class Stars {
  constructor({ columns, total }) {
    this.columns = columns;
    this.total = total;
    this.names = Object.keys(columns).filter((name) => !name.startsWith("_"));
    const data = Object.entries(columns).map(([name, values]) => [name, values.map((value) => value ?? NaN)]);
    this.source = new Bokeh.ColumnDataSource({ data: Object.fromEntries(data) });
    this.shown = data[0][1].map(() => true);
    this.filter = new Bokeh.BooleanFilter({ booleans: this.shown });
  }

  keep(isKept) {
    this.shown = this.shown.map((_, row) => isKept(row));
    this.filter.booleans = this.shown;
  }

  get rows() {
    return [...this.shown.keys()].filter((row) => this.shown[row]);
  }

  get selected() {
    return [...this.source.selected.indices].filter((row) => this.shown[row]).sort((a, b) => a - b);
  }

  // The names and values of a row.
  entries(row) {
    return this.names.map((name) => [name, this.columns[name][row]]).filter(([, value]) => value !== null);
  }
}

// A spreadsheet would run text that begins like a formula.
function csvCell(value) {
  if (typeof value !== "string") return value ?? "";
  const text = /^[=+\-@\t\r]/.test(value) && !/^-\d+$/.test(value) ? `'${value}` : value;
  return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

// `chosen` is a list of [stars, row].
function asCsv(chosen) {
  const names = [...new Set(chosen.flatMap(([stars]) => stars.names))];
  const lines = chosen.map(([stars, row]) => [stars.label, ...names.map((name) => stars.columns[name]?.[row])]);
  const text = [["role", ...names], ...lines].map((cells) => `${cells.map(csvCell).join(",")}\n`).join("");
  return new Blob([text], { type: "text/csv" });
}
