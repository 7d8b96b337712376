// Puts the page together, and keeps the item in view in step with the address.
"use strict";

const byId = (id) => document.getElementById(id);
const everyPanels = new Set();

async function unpack(element) {
  const bytes = Uint8Array.fromBase64(element.textContent);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

async function drawPanels(parent, panels, sources, content, name) {
  const drawn = new Panels(parent.querySelector(".panels"), panels, sources, content, name);
  everyPanels.add(drawn);
  await drawn.show(byId("drag").value);
  return drawn;
}

// The cut, the selection and the list of the item's stars.
class Selection {
  constructor() {
    this.list = byId("list").querySelector("select");
    byId("cut").oninput = () => this.cut();
    byId("csv").onclick = () => download(`${this.name}.csv`, asCsv(this.saved()));
    byId("clear").onclick = () => this.panels.stars.forEach((stars) => stars.source.selected.clear());
    byId("list").ontoggle = () => this.fillList();
    this.list.onchange = () => {
      const chosen = [...this.list.selectedOptions].map((option) => this.listed[option.index]);
      for (const stars of this.stars) {
        stars.source.selected.indices = chosen.filter(([own]) => own === stars).map(([, row]) => row);
      }
    };
  }

  use(panels, name) {
    Object.assign(this, { panels, name });
    this.stars = panels.stars.filter((stars) => stars.columns.row).reverse();
    byId("cut-label").hidden = byId("ramp").hidden = !this.stars.some((stars) => stars.columns.probability);
    for (const stars of this.stars) stars.source.selected.change.connect(() => this.describe());
    this.cut();
  }

  cut() {
    const least = byId("cut").valueAsNumber;
    byId("cut-value").value = least.toFixed(2);
    this.panels.keep("probability", (probability) => probability >= least);
    const isListed = (stars) => !["field", "survey"].includes(stars.label);
    this.listed = this.stars.filter(isListed).flatMap((stars) => stars.rows.reverse().map((row) => [stars, row]));
    this.fillList();
    this.describe();
  }

  selected() {
    return this.stars.flatMap((stars) => stars.selected.reverse().map((row) => [stars, row]));
  }

  // Without a selection, all that the cut keeps, but for the field.
  saved() {
    const selected = this.selected();
    return selected.length ? selected : this.listed;
  }

  text([stars, row]) {
    return [stars.label, ...stars.entries(row).map((entry) => entry.join(" "))].join(" · ");
  }

  describe() {
    const selected = this.selected();
    const counts = this.stars.filter((stars) => stars.selected.length).map((stars) => `${counted(stars.selected.length)} ${stars.label}`);
    byId("readout").textContent = selected.length === 1 ? this.text(selected[0]) : counts.length ? `Selected: ${counts.join(", ")}` : "";
    byId("csv").textContent = `Save ${counted(this.saved().length)} ${selected.length ? "selected " : ""}stars as CSV`;
  }

  fillList() {
    this.list.replaceChildren(...(byId("list").open ? this.listed.map((star) => new Option(this.text(star))) : []));
  }
}

class Explorer {
  constructor(content) {
    this.content = content;
    this.names = content.explorer.table.rows.map(([name]) => name);
    this.maps = [];
    this.selection = new Selection();
    this.table = new Table(byId("explorer").querySelector(".table"), content.explorer.table, (order) => this.keep(order));
    byId("previous").onclick = () => this.step(-1);
    byId("next").onclick = () => this.step(1);
    addEventListener("keydown", ({ key, target, ctrlKey, metaKey, altKey }) => {
      const isTyping = target.matches("input[type=search], select") || ctrlKey || metaKey || altKey;
      if (!isTyping && (key === "n" || key === "p")) this.step(key === "n" ? 1 : -1);
    });
    addEventListener("hashchange", () => this.follow());
  }

  addMap(panels) {
    this.maps.push(panels);
    for (const plot of panels.plots) {
      plot.onChoice((index) => (location.hash = addressOf(this.names[index])));
      plot.ring(this.table.current);
    }
    this.keep(this.table.order);
  }

  keep(order) {
    const shown = new Set(order);
    for (const panels of this.maps) panels.keep("_item", (index) => shown.has(index));
  }

  // Through the rows as they are sorted and searched now.
  step(by) {
    const { order } = this.table;
    const index = order[order.indexOf(this.asked()) + by];
    if (index !== undefined) location.hash = addressOf(this.names[index]);
  }

  // The row that the address names; -1 if there is none.
  asked() {
    const name = new URLSearchParams(`name=${location.hash.slice(1).replaceAll("+", "%2B")}`).get("name");
    if (!name) return 0;
    return this.names.includes(name) ? this.names.indexOf(name) : this.names.map(simplified).indexOf(simplified(name));
  }

  // One at a time, and then only the latest that was asked for.
  follow() {
    this.shown = (this.shown ?? Promise.resolve()).catch(reportError).then(async () => {
      const index = this.asked();
      if (Math.max(index, 0) !== this.table.current) await this.show(Math.max(index, 0));
      if (index < 0) byId("note").textContent = "The address names nothing in this run, so this is the first row.";
      if (location.hash) byId("name").scrollIntoView({ block: "nearest" });
    });
    return this.shown;
  }

  async show(index) {
    const { content } = this;
    const name = this.names[index];
    const section = byId("item");
    section.ariaBusy = "true";
    const block = await unpack(document.querySelectorAll(".block")[Math.floor(index / content.block)]);
    const { facts, links, note, panels, sources } = block[index % content.block];
    this.table.select(index);
    for (const plot of this.maps.flatMap((map) => map.plots)) plot.ring(index);
    byId("name").textContent = name;
    byId("note").textContent = note;
    byId("facts").replaceChildren();
    for (const [label, text] of facts) {
      const fact = add(byId("facts"), "div");
      add(fact, "dt", label);
      add(fact, "dd", text);
    }
    byId("links").replaceChildren();
    for (const [label, other] of links) add(byId("links"), "a", `${label} ${this.names[other]}`, { href: addressOf(this.names[other]) });
    section.style.minHeight = `${section.offsetHeight}px`; // or the page would jump while it has no panels
    everyPanels.delete(this.panels);
    this.panels?.remove();
    byId("stars").hidden = !panels.length;
    this.panels = await drawPanels(section, panels, [...content.sources, ...sources], content, name);
    this.selection.use(this.panels, name);
    section.style.minHeight = "";
    section.ariaBusy = "false";
  }
}

let explorer;

async function start() {
  const content = await unpack(byId("content"));
  if (matchMedia("(pointer: coarse)").matches) byId("drag").value = "scroll";
  byId("drag").onchange = () => everyPanels.forEach(({ plots }) => plots.forEach((plot) => plot.setDrag(byId("drag").value)));
  if (content.explorer) {
    explorer = new Explorer(content);
    explorer.addMap(await drawPanels(byId("explorer"), content.explorer.panels, content.sources, content, "map"));
    await explorer.follow();
  }
  for (const [at, section] of document.querySelectorAll("section.plain").entries()) {
    const { panels, table } = content.sections[at];
    if (table) new Table(section.querySelector(".table"), table);
    const drawn = await drawPanels(section, panels, content.sources, content, section.querySelector("h2").textContent);
    explorer?.addMap(drawn);
  }
  document.body.dataset.ready = "true";
}

start();
