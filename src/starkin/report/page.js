// Draws what report/page.py describes. Text only ever enters the page as text nodes.
"use strict";
const { sections, colours, ramp } = JSON.parse(document.getElementById("content").textContent);
const ROWS = 25, WIDTH = 305, HEIGHT = 275, LEFT = 54, BOTTOM = 40, TOP = 20, RIGHT = 10;

function add(parent, tag, text = "", properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text }, properties));
}

function ticks(from, to, log, most) {
  const low = Math.min(from, to), high = Math.max(from, to), found = [];
  if (log && high - low > 0.8) {
    const every = Math.ceil((high - low) / most);
    for (let power = Math.floor(low); power <= high; power++)
      for (const lead of high - low < 2.2 ? [1, 2, 5] : power % every ? [] : [1]) found.push(lead * 10 ** power);
  } else {
    const [a, b] = log ? [10 ** low, 10 ** high] : [low, high], unit = 10 ** Math.floor(Math.log10((b - a) / most));
    const step = unit * [1, 2, 5, 10].find((lead) => (b - a) / (lead * unit) <= most);
    for (let i = Math.ceil(a / step); i * step <= b; i++) found.push(i * step);
  }
  const text = (v) => (v && (Math.abs(v) < 1e-3 || Math.abs(v) >= (log ? 1e5 : 1e6)) ? v.toExponential(0) : String(+v.toPrecision(8)));
  return found.map((v) => [log ? Math.log10(v) : v, text(v)]).filter(([v]) => v >= low && v <= high);
}

function drawLayer(pen, kind, colour, places, shade) {
  pen.fillStyle = pen.strokeStyle = colours[colour];
  pen.lineWidth = kind === "spans" ? 4 : 1.2;
  pen.beginPath();
  places.forEach(([x, y], i) => {
    if (kind === "points") {
      const size = colour === "grey" ? 1.6 : places.length > 800 ? 2 : 3.4;
      if (shade) pen.fillStyle = ramp[shade[i]];
      pen.fillRect(x - size / 2, y - size / 2, size, size);
    } else if (kind === "rings") {
      pen.moveTo(x + 5, y);
      pen.arc(x, y, 5, 0, 7);
    } else if (!i || isNaN(places[i - 1][0] + places[i - 1][1]) || (kind === "spans" && i % 2 === 0)) pen.moveTo(x, y);
    else {
      if (kind === "steps") pen.lineTo(x, places[i - 1][1]);
      pen.lineTo(x, y);
    }
  });
  pen.stroke();
}

function drawPanel(parent, [style, [x0, x1, y0, y1], layers], styles) {
  const [xLabel, yLabel, title, log, wide, names, precise] = styles ? styles[style] : style;
  const width = WIDTH * wide, across = width - LEFT - RIGHT, up = HEIGHT - TOP - BOTTOM, scale = devicePixelRatio;
  const canvas = add(parent, "canvas", "", { width: width * scale, height: HEIGHT * scale, role: "img" });
  canvas.ariaLabel = `${title} ${yLabel} against ${xLabel}`;
  canvas.style.width = `${width}px`;
  const pen = canvas.getContext("2d"), X = (u) => LEFT + u * across, Y = (v) => TOP + (1 - v) * up, legend = [];
  pen.scale(scale, scale);
  for (const layer of layers) {
    const [kind, colour, label, data, shade] = styles ? [...styles[layer[0]], ...layer.slice(1)] : layer;
    const bytes = Uint8Array.from(atob(data), (letter) => letter.charCodeAt(0)), top = precise ? 65534 : 254;
    const values = Array.from(precise ? new Uint16Array(bytes.buffer) : bytes, (v) => (v > top ? NaN : v / top));
    const places = Array.from({ length: values.length / 2 }, (_, i) => [X(values[2 * i]), Y(values[2 * i + 1])]);
    drawLayer(pen, kind, colour, places, shade);
    if (label) legend.push([kind, colour, label]);
  }
  pen.font = "11px system-ui, sans-serif";
  legend.forEach(([kind, colour, label], i) => {
    const y = TOP + 12 + 14 * i, marker = { line: [6, 18], steps: [6, 18] }[kind] || [12];
    pen.fillStyle = "#fffc";
    pen.fillRect(LEFT + 3, y - 8, pen.measureText(label).width + 24, 14);
    drawLayer(pen, kind === "spans" ? "points" : kind, colour, marker.map((x) => [LEFT + x, y]));
    pen.fillStyle = "#222";
    pen.fillText(label, LEFT + 23, y + 4);
  });
  Object.assign(pen, { fillStyle: "#222", strokeStyle: "#555", lineWidth: 1, textAlign: "center" });
  pen.strokeRect(LEFT, TOP, across, up);
  for (const [value, text] of names.length ? names.map((name, i) => [i, name]) : ticks(x0, x1, log.includes("x"), 5 * wide)) {
    pen.fillRect(X((value - x0) / (x1 - x0)), TOP + up, 1, 4);
    pen.fillText(text, X((value - x0) / (x1 - x0)), TOP + up + 16);
  }
  pen.textAlign = "right";
  for (const [value, text] of ticks(y0, y1, log.includes("y"), 6)) {
    pen.fillRect(LEFT - 4, Y((value - y0) / (y1 - y0)), 4, 1);
    pen.fillText(text, LEFT - 6, Y((value - y0) / (y1 - y0)) + 4);
  }
  Object.assign(pen, { textAlign: "center", font: "12px system-ui, sans-serif" });
  pen.fillText(xLabel, X(0.5), HEIGHT - 6);
  pen.fillText(title, X(0.5), 13, across);
  pen.rotate(-Math.PI / 2);
  pen.fillText(yLabel, -Y(0.5), 11);
}

function showTable(parent, { names, rows, more, details, styles }) {
  const order = rows.map((_, i) => i), named = names.findIndex(([name]) => name === "status");
  const table = add(add(parent, "div", "", { className: "scroll" }), "table"), head = add(add(table, "thead"), "tr");
  const body = add(table, "tbody"), pager = add(parent, "nav"), figures = add(parent, "div");
  function show(first) {
    for (const part of [body, pager, figures]) part.replaceChildren();
    for (const index of order.slice(first, first + ROWS)) {
      const row = rows[index], line = add(body, "tr", "", { className: row[named] === "new" ? "new" : "" });
      row.forEach((cell) => add(line, "td", cell));
      if (!details || !details[index]) continue;
      const box = add(figures, "div", "", { className: "detail" });
      const told = names.map(([name], i) => row[i] && `${name} ${row[i]}`).filter((text, i) => text && (!i || /^(known_name|target|nature|n_members|significance) /.test(text)));
      add(box, "h3", told.join(" · ").replace(/known_name |nature /g, "").replace(/_id /, " ").replace("n_members", "members"));
      details[index].forEach((panel) => drawPanel(box, panel, styles));
      line.classList.add("link");
      line.onclick = () => box.scrollIntoView();
    }
    if (rows.length <= ROWS) return;
    add(pager, "button", "Previous", { disabled: !first, onclick: () => show(first - ROWS) });
    add(pager, "span", ` ${first + 1} to ${Math.min(first + ROWS, rows.length)} of ${rows.length} `);
    add(pager, "button", "Next", { disabled: first + ROWS >= rows.length, onclick: () => show(first + ROWS) });
    if (more) add(pager, "span", ` The table's file has ${more} more.`);
  }
  names.forEach(([name, unit, title], column) => {
    const cell = add(head, "th", name, { title, tabIndex: 0 });
    add(cell, "small", unit);
    cell.onclick = () => {
      const sign = cell.ariaSort === "ascending" ? -1 : 1;
      for (const other of head.children) other.ariaSort = null;
      cell.ariaSort = sign > 0 ? "ascending" : "descending";
      const compare = (a, b) => (a === "") - (b === "") || sign * (isNaN(a - b) ? a.localeCompare(b) : a - b);
      order.sort((i, j) => compare(rows[i][column], rows[j][column]));
      show(0);
    };
    cell.onkeydown = (event) => event.key === "Enter" && cell.click();
  });
  show(0);
}

for (const section of sections) {
  const box = add(document.querySelector("main"), "section");
  add(box, "h2", section.title);
  if (section.text) add(box, "p", section.text);
  section.panels.forEach((panel) => drawPanel(box, panel));
  if (section.rows) showTable(box, section);
}
