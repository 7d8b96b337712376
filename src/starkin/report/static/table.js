// A table that can be searched and sorted, and that shows one page of its rows.
"use strict";

const LINKED_ROWS = 10; // on a page of the table that chooses an item
const PLAIN_ROWS = 50;
const STATUS_SIGNS = { new: "● ", known: "○ ", missed: "× " };

const simplified = (text) => text.toLowerCase().replace(/[\s_]+/g, "");
const addressOf = (name) => `#${encodeURIComponent(name)}`;

class Table {
  // With `onChange`, a row is a link to the item of its name, and that is called when other rows are shown.
  constructor(parent, { headings, rows, more }, onChange = null) {
    Object.assign(this, { headings, rows, more, onChange });
    this.size = onChange ? LINKED_ROWS : PLAIN_ROWS;
    this.status = onChange ? headings.findIndex(({ name }) => name === "status") : -1;
    this.sorted = [...rows.keys()];
    this.hidden = new Set();
    this.query = "";
    this.addFilters(add(parent, "div", "", { className: "bar", hidden: !onChange && rows.length <= this.size }));
    const table = add(add(parent, "div", "", { className: "scroll" }), "table");
    this.addHeadings(add(add(table, "thead"), "tr"));
    this.body = add(table, "tbody");
    this.pager = add(parent, "div", "", { className: "bar", hidden: rows.length <= this.size });
    add(this.pager, "button", "Earlier rows", { onclick: () => this.show(this.first - this.size) });
    add(this.pager, "button", "Later rows", { onclick: () => this.show(this.first + this.size) });
    this.place = add(this.pager, "span", "", { role: "status" });
    this.filter();
  }

  addFilters(bar) {
    const search = add(bar, "input", "", { type: "search", placeholder: "Search", ariaLabel: "Search the table" });
    search.oninput = () => {
      this.query = simplified(search.value);
      this.filter();
    };
    search.addEventListener("keydown", ({ key }) => key === "Enter" && this.body.querySelector("a")?.click());
    for (const [status, sign] of Object.entries(STATUS_SIGNS)) {
      const count = this.rows.filter((row) => row[this.status] === status).length;
      if (!count) continue;
      const label = add(bar, "label");
      const box = add(label, "input", "", { type: "checkbox", checked: true });
      label.append(` ${sign}${status} (${counted(count)})`);
      box.onchange = () => {
        this.hidden[box.checked ? "delete" : "add"](status);
        this.filter();
      };
    }
  }

  addHeadings(line) {
    this.headings.forEach(({ name, unit, about, is_text }, column) => {
      const cell = add(line, "th", "", { scope: "col", className: is_text ? "text" : "" });
      const button = add(cell, "button", name, { title: about ?? "" });
      add(cell, "small", unit);
      button.onclick = () => {
        const sign = cell.ariaSort === "ascending" ? -1 : 1;
        for (const other of line.children) other.ariaSort = null;
        cell.ariaSort = sign > 0 ? "ascending" : "descending";
        const compare = is_text ? new Intl.Collator("en", { numeric: true }).compare : (a, b) => a - b;
        const order = (a, b) => (a === "") - (b === "") || sign * compare(a, b);
        this.sorted.sort((i, j) => order(this.rows[i][column], this.rows[j][column]));
        this.filter();
      };
    });
  }

  // Only text is searched, or "22" would match a digit of nearly every row.
  filter() {
    const texts = [...this.headings.keys()].filter((column) => this.headings[column].is_text);
    const matches = (row) => !this.query || texts.some((column) => simplified(row[column]).includes(this.query));
    this.order = this.sorted.filter((at) => !this.hidden.has(this.rows[at][this.status]) && matches(this.rows[at]));
    this.show(0);
    this.onChange?.(this.order);
  }

  show(first) {
    if (first < 0 || (first && first >= this.order.length)) return;
    this.first = first;
    this.body.replaceChildren();
    const shown = this.order.slice(first, first + this.size);
    for (const index of shown) this.addRow(index);
    this.markCurrent();
    const range = `${counted(first + 1)} to ${counted(first + shown.length)} of ${counted(this.order.length)}`;
    this.place.textContent = (shown.length ? range : "No row matches") + (this.more ? `; the file has ${counted(this.more)} more` : "");
  }

  addRow(index) {
    const row = this.rows[index];
    const line = add(this.body, "tr", "", { className: row[this.status] ?? "" });
    line.dataset.index = index;
    row.forEach((text, column) => {
      const cell = add(line, "td", "", { className: this.headings[column].is_text ? "text" : "" });
      if (column === 0 && this.onChange) {
        const link = add(cell, "a", text, { href: addressOf(text) });
        line.addEventListener("click", ({ target }) => target !== link && link.click());
      } else {
        cell.textContent = column === this.status ? STATUS_SIGNS[text] + text : text;
      }
    });
  }

  markCurrent() {
    for (const line of this.body.children) line.ariaCurrent = String(Number(line.dataset.index) === this.current);
  }

  // Turns to the page of a row, unless that is in view: drawing it again would take the keyboard's focus away.
  select(index) {
    this.current = index;
    const first = Math.floor(this.order.indexOf(index) / this.size) * this.size;
    if (first !== this.first) this.show(first);
    this.markCurrent();
  }
}
