// Draws the panels of report/figure.py with Bokeh.
"use strict";

const LINE_WIDTHS = { line: 1.5, bars: 3 };
// Bokeh's marker, its size in pixels, whether it is filled, and its sign in the key.
const MARKERS = {
  specks: ["circle", 2.2, true, "·"],
  points: ["circle", 4.5, true, "●"],
  triangles: ["triangle", 6, true, "▲"],
  discs: ["circle", 7.5, true, "●"],
  rings: ["circle", 8, false, "○"],
  squares: ["square", 14, false, "□"],
  crosses: ["x", 6, false, "×"],
};
const TAP_PIXELS = 20; // within which a tap on a map chooses an item
const KEY_STEP = 0.2; // of a panel's range, that a key moves or zooms it
const PRINT_PIXELS = { width: 420, height: 440 }; // of a saved panel that is one column wide

const plain = (text) => new Bokeh.PlainText({ text }); // or Bokeh would look for TeX in it

// For a logarithmic axis that is too short to have several powers of ten.
function finerTicks(leads) {
  const powers = Array.from({ length: 20 }, (_, at) => at - 10);
  const ticks = powers.flatMap((power) => leads.map((lead) => Number(`${lead}e${power}`)));
  return { ticker: new Bokeh.FixedTicker({ ticks }), formatter: new Bokeh.CustomJSTickFormatter({ code: "return String(tick)" }) };
}

function between(value, range) {
  return Math.min(Math.max(value, range.min), range.max);
}

// One panel. `sources` gives the Stars for each of its layers' numbers.
class Plot {
  constructor(panel, sources, palette, options = {}) {
    this.panel = panel;
    this.palette = palette;
    this.figure = Bokeh.Plotting.figure({
      x_range: new Bokeh.Range1d({ start: panel.x_limits[0], end: panel.x_limits[1] }),
      y_range: new Bokeh.Range1d({ start: panel.y_limits[0], end: panel.y_limits[1] }),
      x_axis_type: panel.log.includes("x") ? "log" : "linear",
      y_axis_type: panel.log.includes("y") ? "log" : "linear",
      tools: [],
      toolbar_location: null,
      outline_line_color: "#555",
      min_border_left: 64, // so that the frame stays put when a zoom lengthens the ticks
      min_border_right: 12,
      ...options,
    });
    this.ranges = [this.figure.x_range, this.figure.y_range];
    this.labelAxes();
    this.entries = [];
    for (const layer of panel.layers) this.drawLayer(layer, sources(layer.rows));
    this.strays = new Bokeh.ColumnDataSource({ data: { x: [], y: [] } });
    this.mark(this.strays, { marker: "diamond", size: 11, color: palette.colours.black });
  }

  labelAxes() {
    const { figure, panel } = this;
    const [x, y] = [figure.xaxes[0], figure.yaxes[0]];
    for (const [axis, label] of [[x, panel.x_label], [y, panel.y_label]]) {
      axis.setv({ axis_label: plain(label), axis_label_text_font_style: "normal", minor_tick_line_color: null });
    }
    for (const grid of figure.center) grid.visible = false;
    if (panel.title) figure.title = new Bokeh.Title({ text: plain(panel.title), text_font_style: "normal" });
    x.ticker.desired_num_ticks = 4 * panel.wide;
    for (const [axis, name] of [[x, "x"], [y, "y"]]) {
      const [start, end] = panel[`${name}_limits`];
      const decades = Math.abs(Math.log10(end / start));
      if (panel.log.includes(name) && decades < 3) axis.setv(finerTicks(decades < 1.7 ? [1, 2, 5] : [1, 3]));
    }
    if (panel.x_names.length) {
      x.ticker = new Bokeh.FixedTicker({ ticks: [...panel.x_names.keys()] });
      x.major_label_overrides = new Map(panel.x_names.map((name, place) => [place, plain(name)]));
    }
    if (panel.x_wraps) {
      x.ticker = new Bokeh.AdaptiveTicker({ mantissas: [1, 2, 3, 6] });
      x.formatter = new Bokeh.CustomJSTickFormatter({ code: "return String(+((tick % 360 + 360) % 360).toFixed(6))" });
    }
  }

  mark(source, style) {
    return this.figure.scatter({ x: { field: "x" }, y: { field: "y" }, source, ...style });
  }

  drawLayer(layer, stars) {
    const shift = layer.shift ? { transform: new Bokeh.Dodge({ value: layer.shift }) } : {};
    const place = { x: { field: layer.x, ...shift }, y: { field: layer.y }, source: stars.source };
    let color = this.palette.colours[layer.colour];
    let renderer;
    if (layer.kind in LINE_WIDTHS) {
      renderer = this.figure.line({ ...place, line_color: color, line_width: LINE_WIDTHS[layer.kind] });
    } else {
      const [marker, size, isFilled] = MARKERS[layer.kind];
      if (layer.shade) color = { field: layer.shade, transform: this.shades() };
      const paint = isFilled ? { fill_color: color, line_color: null } : { fill_color: null, line_color: color, line_width: 1.4 };
      const view = new Bokeh.CDSView({ filter: stars.filter });
      renderer = this.figure.scatter({ ...place, ...paint, marker, size, view });
      const chosen = { size: Math.max(size, 6) + 1, line_color: this.palette.colours.red, line_width: 1.5 };
      renderer.selection_glyph = renderer.glyph.clone(chosen);
      renderer.nonselection_glyph = renderer.glyph.clone({ fill_alpha: 0.35, line_alpha: 0.35 });
      stars.label ??= layer.label;
    }
    const entry = this.entries.find((other) => other.stars === stars && other.layers[0].label === layer.label);
    if (entry) entry.layers.push(layer), entry.renderers.push(renderer);
    else this.entries.push({ stars, layers: [layer], renderers: [renderer], isLine: layer.kind in LINE_WIDTHS });
  }

  shades() {
    return new Bokeh.LinearColorMapper({ palette: this.palette.ramp, low: 0, high: 1 });
  }

  // Where a row lies in each of an entry's layers that gives it a place.
  placesOf({ stars: { columns }, layers }, row) {
    const known = layers.filter(({ x, y }) => columns[x][row] !== null && columns[y][row] !== null);
    return known.map(({ x, y, shift }) => [columns[x][row] + shift, columns[y][row]]);
  }

  // Marks the members that are off the scale now, and gives each entry's text, as report/drawing.py words it too.
  count() {
    const strays = [];
    const texts = this.entries.map((entry) => {
      const { stars, layers: [{ label, shade }] } = entry;
      if (entry.isLine) return label;
      let [outside, lacking] = [0, 0];
      for (const row of stars.rows) {
        const places = this.placesOf(entry, row);
        const off = places.filter((place) => place.some((value, axis) => value !== between(value, this.ranges[axis])));
        outside += off.length > 0;
        lacking += !places.length;
        if (shade === "probability") strays.push(...off);
      }
      const drawn = stars.shown.length;
      const hidden = drawn - stars.rows.length;
      const isCounted = label && (stars.total || stars.columns._item);
      const parts = [
        isCounted && (stars.total > drawn ? `${counted(drawn)} of ${counted(stars.total)} drawn` : counted(drawn)),
        hidden && `${counted(hidden)} ${stars.columns._item ? "hidden" : "below the cut"}`,
        outside && `${counted(outside)} off the scale`,
        isCounted && lacking && `${counted(lacking)} without values`,
      ];
      return [label, parts.filter(Boolean).join(", ")].filter(Boolean).join(": ");
    });
    const [x, y] = this.ranges.map((range, axis) => strays.map((place) => between(place[axis], range)));
    this.strays.data = { x, y };
    return texts;
  }

  // Goes back to the first limits. If a unit must be as long on both axes, one of them is widened.
  reset(view, limits = [this.panel.x_limits, this.panel.y_limits]) {
    const pixels = [view.frame.bbox.width, view.frame.bbox.height];
    const scales = limits.map(([start, end], axis) => Math.abs(end - start) / pixels[axis]);
    limits.forEach(([start, end], axis) => {
      const more = this.panel.is_equal ? ((end - start) * (Math.max(...scales) / scales[axis] - 1)) / 2 : 0;
      this.ranges[axis].setv({ start: start - more, end: end + more });
    });
  }
}

// A plot on the page, with its tools, its key and its button.
class LivePlot extends Plot {
  constructor(parent, panel, sources, palette, name) {
    super(panel, sources, palette, { sizing_mode: "stretch_both" });
    const box = add(parent, "figure", "", { className: `wide-${panel.wide}` });
    this.name = `${name} ${panel.y_label} against ${panel.x_label || "element"}`;
    this.element = add(box, "div", "", { className: "plot", tabIndex: 0, role: "img", ariaLabel: this.name });
    this.element.onkeydown = (event) => this.press(event);
    const caption = add(box, "figcaption");
    this.key = this.entries.map(({ layers: [{ kind, colour }] }) => {
      const line = add(caption, "span");
      add(line, "span", MARKERS[kind]?.[3] ?? "━", { className: "sign", ariaHidden: "true" }).style.color = palette.colours[colour];
      return add(line, "span");
    });
    add(caption, "button", "Save SVG", { onclick: () => this.save(), ariaLabel: `Save SVG of ${this.name}` });
    this.addTools();
  }

  addTools() {
    const marked = this.entries.filter((entry) => !entry.isLine);
    const renderers = marked.flatMap((entry) => entry.renderers);
    this.items = marked.filter((entry) => entry.stars.columns._item);
    const tooltips = (source, { index }) => {
      const tip = document.createElement("div");
      const { stars } = marked.find((entry) => entry.stars.source === source);
      if (stars.label) add(tip, "b", stars.label);
      for (const [name, value] of stars.entries(index)) add(tip, "div", `${name}: ${value}`);
      return tip;
    };
    const zoom = new Bokeh.BoxZoomTool();
    const select = this.items.length ? zoom : new Bokeh.BoxSelectTool({ renderers });
    const wheel = new Bokeh.WheelZoomTool({ modifiers: { ctrl: true } });
    const tap = this.items.length ? [] : [new Bokeh.TapTool({ renderers })];
    this.drags = { select, zoom, pan: new Bokeh.PanTool(), scroll: null };
    const hover = new Bokeh.HoverTool({ renderers, tooltips, limit: 1 });
    this.figure.add_tools(...new Set([select, zoom, this.drags.pan, wheel, hover, ...tap]));
    this.figure.toolbar.active_scroll = wheel;
    this.figure.on_event("doubletap", () => this.reset(this.view));
    this.current = new Bokeh.ColumnDataSource({ data: { x: [], y: [] } });
    this.mark(this.current, { size: 20, fill_color: null, line_color: this.palette.colours.black, line_width: 2 });
  }

  start(view) {
    this.view = view;
    view.el.tabIndex = -1; // the element around it takes the keys
    this.reset(view);
    for (const range of this.ranges) range.change.connect(() => this.recount());
    this.recount();
  }

  recount() {
    this.count().forEach((text, at) => {
      this.key[at].textContent = text;
      this.key[at].parentElement.hidden = !text;
    });
  }

  setDrag(mode) {
    this.figure.toolbar.active_drag = this.drags[mode];
    this.figure.toolbar.tools.forEach((tool) => {
      if (Object.values(this.drags).includes(tool)) tool.active = tool === this.drags[mode];
    });
  }

  press(event) {
    // How far the left, right, bottom and top edges move.
    const steps = {
      ArrowLeft: [-1, -1, 0, 0], ArrowRight: [1, 1, 0, 0], ArrowDown: [0, 0, -1, -1], ArrowUp: [0, 0, 1, 1],
      "+": [1, -1, 1, -1], "=": [1, -1, 1, -1], "-": [-1, 1, -1, 1],
    }[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey || !(steps || event.key === "0")) return;
    event.preventDefault();
    if (!steps) return this.reset(this.view);
    [this.view.frame.x_scale, this.view.frame.y_scale].forEach((scale, axis) => {
      const [from, to] = [scale.compute(this.ranges[axis].start), scale.compute(this.ranges[axis].end)];
      const moved = (pixel, step) => scale.invert(pixel + KEY_STEP * step * (to - from));
      this.ranges[axis].setv({ start: moved(from, steps[2 * axis]), end: moved(to, steps[2 * axis + 1]) });
    });
  }

  // Each item that is shown, with its place.
  itemPlaces() {
    const placed = (entry, row) => this.placesOf(entry, row).map((place) => [entry.stars.columns._item[row], place]);
    return this.items.flatMap((entry) => entry.stars.rows.flatMap((row) => placed(entry, row)));
  }

  onChoice(choose) {
    this.figure.on_event("tap", ({ sx, sy }) => {
      const { x_scale, y_scale } = this.view.frame;
      const apart = ([, [x, y]]) => Math.hypot(x_scale.compute(x) - sx, y_scale.compute(y) - sy);
      const near = this.itemPlaces().filter((one) => apart(one) < TAP_PIXELS);
      // A missed entry may lie on one of our objects, which come first in the table.
      near.sort((a, b) => Math.floor(apart(a) / 4) - Math.floor(apart(b) / 4) || a[0] - b[0]);
      if (near.length) choose(near[0][0]);
    });
  }

  ring(item) {
    const place = this.itemPlaces().find(([index]) => index === item)?.[1];
    this.current.data = { x: place ? [place[0]] : [], y: place ? [place[1]] : [] };
  }

  // As it is now, in vectors, with its key below it.
  async save() {
    const copies = new Map();
    for (const { stars, layers } of this.entries) {
      const copy = new Stars(stars);
      copy.keep((row) => stars.shown[row]);
      copies.set(layers[0].rows, copy);
    }
    const size = { width: PRINT_PIXELS.width * Math.min(this.panel.wide, 2), frame_height: PRINT_PIXELS.height - 120 };
    const limits = this.ranges.map(({ start, end }) => [start, end]);
    const panel = { ...this.panel, x_limits: limits[0], y_limits: limits[1] };
    const plot = new Plot(panel, (number) => copies.get(number), this.palette, { output_backend: "svg", ...size });
    const shaded = panel.layers.find((layer) => layer.shade);
    if (shaded) {
      const bar = { color_mapper: plot.shades(), title: shaded.shade, width: 10, title_text_font_style: "normal" };
      plot.figure.add_layout(new Bokeh.ColorBar(bar), "right");
    }
    const legend = new Bokeh.Legend({ location: "top_left", border_line_color: null, padding: 0, spacing: 0 });
    const listed = () =>
      plot.count().flatMap((value, at) => {
        const { renderers, stars } = plot.entries[at];
        return value ? [new Bokeh.LegendItem({ label: { value }, renderers: [renderers[0]], index: stars.rows.at(-1) })] : [];
      });
    legend.items = listed();
    plot.figure.add_layout(legend, "below");
    const stage = add(document.body, "div", "", { style: "position: fixed; top: 0; left: -3000px" });
    const view = await Bokeh.Plotting.show(plot.figure, stage);
    await view.ready;
    plot.reset(view);
    legend.items = listed();
    await view.ready;
    download(`${this.name}.svg`, await view.export("svg").to_blob());
    plot.figure.document.clear();
    stage.remove();
  }
}

// Panels that share their stars. Bokeh needs those to be in one document.
class Panels {
  constructor(parent, panels, sources, palette, name) {
    const made = new Map();
    const starsOf = (number) => made.get(number) ?? made.set(number, new Stars(sources[number])).get(number);
    this.plots = panels.map((panel) => new LivePlot(parent, panel, starsOf, palette, name));
    this.stars = [...made.values()];
    this.parent = parent;
    this.document = new Bokeh.Document({ roots: this.plots.map((plot) => plot.figure) });
  }

  async show(drag) {
    for (const plot of this.plots) plot.setDrag(drag);
    const roots = this.plots.map((plot) => plot.element);
    const views = await Bokeh.embed.add_document_standalone(this.document, this.parent, roots);
    for (const plot of this.plots) {
      const view = views.get_one(plot.figure);
      await view.ready;
      plot.start(view);
    }
  }

  keep(column, isKept) {
    for (const stars of this.stars.filter((one) => one.columns[column])) {
      stars.keep((row) => isKept(stars.columns[column][row]));
    }
    for (const plot of this.plots) plot.recount();
  }

  remove() {
    this.document.clear();
    Bokeh.documents.splice(Bokeh.documents.indexOf(this.document), 1);
    this.parent.replaceChildren();
  }
}
