// Draws the diagram from the page's data, and answers clicks and searches. Names only ever become text nodes.

/** @typedef {[number, number]} Point */
/** @typedef {{name: string, label: string, caption: string, makeup: string, rows: number, seed: number, shade: number, width: number, height: number}} Table */
/** @typedef {{from: number, to: number, rows: number, up: boolean, cycle: boolean, width: number}} Link */
/** @typedef {{label: string, description: string, from: number, to: number, rows: number}} Rule */
/** @typedef {{nodes: [number, Point][], links: [number, Point[]][]}} Layout */
/** @typedef {{tables: Table[], links: Link[], rules: Rule[], overview: Layout, omission: string | null}} Data */

const NEIGHBOURS_A_SIDE = 10;
const ARROW = 10;

/** @type {(id: string) => HTMLElement} */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** @type {(selector: string) => HTMLElement[]} */
const all = (selector) => [.../** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll(selector))];
/** @type {(namespace: string) => (tag: string, attributes: Record<string, string | number>, ...children: (Node | string)[]) => Element} */
const maker =
  (namespace) =>
  (tag, attributes, ...children) => {
    const element = document.createElementNS(`http://www.w3.org/${namespace}`, tag);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
    element.append(...children);
    return element;
  };
const [html, svg] = [maker("1999/xhtml"), maker("2000/svg")];
/** @type {(number: number) => string} */
const count = (number) => number.toLocaleString("en");

/** @type {Data} */
const { tables, links, rules, overview, omission } = JSON.parse(byId("data").textContent);
const [canvas, panel, search] = [byId("canvas"), byId("panel"), /** @type {HTMLInputElement} */ (byId("search"))];
const drawing = /** @type {SVGGElement} */ (/** @type {Element} */ (byId("drawing")));
let [shown, view, dragged] = [overview, { x: 0, y: 0, scale: 1 }, 0];

/** @type {(table: number) => Set<number>} */
const neighbours = (table) =>
  new Set(links.flatMap(({ from, to }) => (from === table ? [to] : to === table ? [from] : [])));
/** @type {(layout: Layout, table: number) => boolean} */
const has = (layout, table) => layout.nodes.some(([at]) => at === table);
/** @type {(table: number) => number} */
const undrawn = (table) => [...neighbours(table)].filter((other) => !has(shown, other)).length;

/** Where a link that comes from `toward` meets a table's side. @type {(table: Table, centre: Point, toward: Point, gap: number) => Point} */
const port = ({ width, height }, [x, y], toward, gap) => [
  x + Math.sign(toward[0] - x) * (width / 2 + gap),
  y + Math.tanh((toward[1] - y) / 90) * (height / 2 - 4),
];

/** @type {(at: number, bends: Point[], centres: Map<number, Point>) => Element} */
function drawLink(at, bends, centres) {
  const { from, to, rows, up, cycle, width } = links[at];
  const [start, end] = /** @type {Point[]} */ ([centres.get(from), centres.get(to)]);
  const top = start[1] - tables[from].height / 2;
  let [path, label] = [`M${start[0] - 18},${top} c0,-32 36,-32 36,${-ARROW}`, [start[0] + 34, top - 18]];
  if (from !== to) {
    const points = [
      port(tables[from], start, bends[0], 0),
      ...bends,
      port(tables[to], end, bends[bends.length - 1], ARROW),
    ];
    const curves = points
      .slice(1)
      .map(
        ([x, y], step) =>
          `C${(points[step][0] + x) / 2},${points[step][1]} ${(points[step][0] + x) / 2},${y} ${x},${y}`,
      );
    [path, label] = [`M${points[0]} ${curves.join(" ")}`, bends[bends.length >> 1]];
  }
  const line = svg("path", { d: path, "stroke-width": width });
  const kind = `link${up ? " up" : ""}${cycle ? " cycle" : ""}`;
  const half = count(rows).length * 3.4 + 2;
  const backing = svg("rect", {
    x: label[0] - half,
    y: label[1] - 7,
    width: 2 * half,
    height: 14,
    rx: 4,
    fill: "#fff",
  });
  return svg(
    "g",
    { class: kind, "data-link": at },
    line,
    backing,
    svg("text", { x: label[0], y: label[1] + 4 }, count(rows)),
  );
}

/** @type {(at: number, centre: Point) => Element} */
function drawTable(at, centre) {
  const { name, label, caption, seed, shade, width, height } = tables[at];
  const more = undrawn(at);
  return svg(
    "g",
    {
      class: `node shade${shade}${seed ? " seed" : ""}`,
      transform: `translate(${centre})`,
      "data-table": at,
      tabindex: 0,
      role: "button",
    },
    svg("title", {}, more ? `${name} (linked tables not drawn: ${count(more)})` : name),
    svg("rect", { x: -width / 2, y: -height / 2, width, height, rx: 6 }),
    svg("text", { class: "name", y: -2 }, label),
    svg("text", { y: 13 }, caption),
    svg("text", { class: "hidden-links", x: width / 2 - 4, y: 2 - height / 2 }, more ? `+${count(more)}` : ""),
  );
}

/** @type {(layout: Layout, caption: string) => void} */
function draw(layout, caption) {
  shown = layout;
  const centres = new Map(layout.nodes);
  drawing.replaceChildren(
    ...layout.links.map(([at, bends]) => drawLink(at, bends, centres)),
    ...layout.nodes.map(([at, centre]) => drawTable(at, centre)),
  );
  byId("showing").textContent = caption;
  byId("overview").hidden = layout === overview;
  byId("diagram").style.setProperty("--height", `${drawing.getBBox().height + 80}px`);
  fit();
}

function drawOverview() {
  const hint = omission
    ? `${omission}. Search, or click a table, to reach the others.`
    : "Click a table to see what feeds it and what it pulls in.";
  draw(overview, overview.nodes.length ? hint : "The subset has no rows.");
}

/** Draws a table between the heaviest of those that feed it and those that it pulls in. @type {(table: number) => void} */
function drawAround(table) {
  const own = [...links.entries()]
    .filter(([, { from, to }]) => from === table || to === table)
    .toSorted(([, a], [, b]) => b.rows - a.rows);
  const feeders = [...new Set(own.filter(([, link]) => link.from !== table).map(([, link]) => link.from))];
  const pulled = [...new Set(own.map(([, link]) => link.to))].filter(
    (other) => other !== table && !feeders.includes(other),
  );
  /** @type {Map<number, Point>} */
  const centres = new Map([[table, [0, 0]]]);
  for (const [side, others] of [feeders, pulled].map((column) => column.slice(0, NEIGHBOURS_A_SIDE)).entries()) {
    const x = (other = 0) => (side ? 1 : -1) * ((tables[table].width + tables[other].width) / 2 + 200);
    others.forEach((other, row) => centres.set(other, [x(other), (row - (others.length - 1) / 2) * 58]));
  }
  /** @type {(link: Link) => Point[]} */
  const bends = ({ from, to }) => {
    const [x, y] = centres.get(from === table ? to : from) ?? [0, 0];
    const isReturn = from === table && feeders.includes(to);
    return [[Math.sign(x) * (tables[table].width / 2 + 145), y + (isReturn ? 20 : 0)]];
  };
  const drawn = own.filter(([, { from, to }]) => centres.has(from) && centres.has(to));
  const caption = `Around ${tables[table].label}: ${centres.size - 1} of ${count(feeders.length + pulled.length)} linked tables`;
  draw({ nodes: [...centres], links: drawn.map(([at, link]) => [at, bends(link)]) }, caption);
}

/** @type {(x: number, y: number, scale: number) => void} */
function look(x, y, scale) {
  view = { x, y, scale };
  drawing.setAttribute("transform", `translate(${x},${y}) scale(${scale})`);
}

function fit() {
  const [box, { width, height }] = [drawing.getBBox(), canvas.getBoundingClientRect()];
  const scale = Math.min(1.25, width / (box.width + 40), height / (box.height + 30));
  look(width / 2 - (box.x + box.width / 2) * scale, height / 2 - (box.y + box.height / 2) * scale, scale);
}

/** @type {(factor: number, x?: number, y?: number) => void} */
function zoom(factor, x = canvas.clientWidth / 2, y = canvas.clientHeight / 2) {
  const step = Math.min(6, Math.max(0.05, view.scale * factor)) / view.scale;
  look(x - (x - view.x) * step, y - (y - view.y) * step, view.scale * step);
}

/** Dims the rest of the diagram, and fills the panel. @type {(isLit: (table: number) => boolean, chosen: number | null, content: Element[]) => void} */
function highlight(isLit, chosen, content) {
  for (const node of all(".node")) {
    node.classList.toggle("dim", !isLit(Number(node.dataset.table)));
    node.classList.toggle("chosen", Number(node.dataset.table) === chosen);
  }
  for (const line of all(".link")) {
    const ends = [links[Number(line.dataset.link)].from, links[Number(line.dataset.link)].to];
    line.classList.toggle("dim", chosen === null ? !ends.every(isLit) : !ends.includes(chosen));
  }
  panel.replaceChildren(...content);
  panel.scrollTop = 0;
  if (panel.hidden !== !content.length) {
    panel.hidden = !content.length;
    fit();
  }
}

/** @type {(table: number, rows: number, remark?: string) => Element} */
const item = (table, rows, remark = "") =>
  html(
    "li",
    {},
    html("button", { "data-table": table }, tables[table].name),
    html("span", {}, count(rows)),
    html("small", {}, remark),
  );

/** @type {(table: number, wantsAround?: boolean) => void} */
function choose(table, wantsAround = false) {
  const { name, caption, makeup, rows, seed } = tables[table];
  const isAround = wantsAround || shown !== overview || !has(overview, table);
  if (isAround) drawAround(table);
  /** @type {(id: string, title: string, own: "from" | "to", other: "from" | "to") => Element} */
  const list = (id, title, own, other) => {
    const found = rules.filter((rule) => rule[own] === table).toSorted((a, b) => b.rows - a.rows);
    const items = found.map((rule) => item(rule[other], rule.rows, `${rule.label} ${rule.description}`));
    if (own === "to" && seed)
      items.unshift(html("li", {}, html("span", {}, "Its own seeds"), html("span", {}, count(seed))));
    return html(
      "div",
      { id },
      html("h4", {}, title),
      items.length ? html("ul", {}, ...items) : html("p", {}, "No link."),
    );
  };
  const near = neighbours(table).add(table);
  highlight((other) => near.has(other), table, [
    html("h3", {}, name),
    html("p", {}, rows ? `${caption} (${makeup})` : "Left empty"),
    ...(!isAround && undrawn(table) ? [html("button", { "data-around": table }, "Draw its linked tables")] : []),
    list("feeds", "Fed by", "to", "from"),
    list("pulls", "Pulls in", "from", "to"),
  ]);
  byId("diagram").scrollIntoView({ block: "nearest" });
}

/** Filters the diagram and the tables of figures, and gives the matches, the best first. @type {() => number[]} */
function find() {
  const words = search.value.trim().toLowerCase();
  /** @type {(table: number) => boolean} */
  const matches = (table) => tables[table].name.toLowerCase().includes(words);
  /** @type {(table: number) => number} */
  const rank = (table) => (tables[table].name.toLowerCase() === words ? Number.MAX_VALUE : tables[table].rows);
  const found = words ? [...tables.keys()].filter(matches).toSorted((a, b) => rank(b) - rank(a)) : [];
  const results = [
    html("h4", {}, `Matching tables: ${count(found.length)}`),
    html("ul", { id: "found" }, ...found.map((at) => item(at, tables[at].rows))),
  ];
  highlight(matches, null, words ? results : []);
  for (const row of all(":is(#tables, #empty, #rules, #written, #changes) tbody tr")) {
    row.hidden = ![...row.querySelectorAll("td:not([data-n])")].some((cell) =>
      cell.textContent.toLowerCase().includes(words),
    );
  }
  return found;
}

/** @type {(heading: HTMLTableCellElement) => void} */
function sortBy(heading) {
  const [body, isFigure] = [
    /** @type {HTMLTableElement} */ (heading.closest("table")).tBodies[0],
    heading.matches(".figure"),
  ];
  const descends = heading.ariaSort ? heading.ariaSort === "ascending" : isFigure;
  for (const other of heading.parentElement?.children ?? []) other.ariaSort = null;
  heading.ariaSort = descends ? "descending" : "ascending";
  const { compare } = new Intl.Collator("en", { numeric: true });
  /** @type {(a: HTMLElement, b: HTMLElement) => number} */
  const order = (a, b) =>
    isFigure ? Number(a.dataset.n) - Number(b.dataset.n) : compare(a.textContent, b.textContent);
  body.append(
    ...[...body.rows].toSorted(
      (a, b) => (descends ? -1 : 1) * order(a.cells[heading.cellIndex], b.cells[heading.cellIndex]),
    ),
  );
}

/** @type {(event: Event) => void} */
function activate(event) {
  const target = /** @type {Element} */ (event.target);
  if (dragged > 4 && canvas.contains(target)) return;
  const [heading, named] = [
    target.closest("th"),
    /** @type {HTMLElement | null} */ (target.closest("[data-table], [data-around]")),
  ];
  if (heading) sortBy(heading);
  else if (named) choose(Number(named.dataset.table ?? named.dataset.around), "around" in named.dataset);
  else if (canvas.contains(target)) find();
}

document.addEventListener("click", activate);
canvas.addEventListener("keydown", (event) => {
  dragged = 0;
  if (event.key === "Enter") activate(event);
});
search.addEventListener("input", find);
search.addEventListener(
  "keydown",
  (event) =>
    event.key === "Enter" &&
    find()
      .slice(0, 1)
      .forEach((table) => choose(table)),
);
canvas.addEventListener("pointerdown", () => (dragged = 0));
canvas.addEventListener("pointermove", ({ buttons, movementX, movementY }) => {
  if (buttons !== 1) return;
  dragged += Math.abs(movementX) + Math.abs(movementY);
  look(view.x + movementX, view.y + movementY, view.scale);
});
// The wheel alone scrolls the page, which the diagram would otherwise trap. A pinch comes with ctrlKey too.
canvas.addEventListener("wheel", (event) => {
  if (!event.ctrlKey && !event.metaKey) return;
  event.preventDefault();
  const { left, top } = canvas.getBoundingClientRect();
  zoom(Math.exp(-Math.max(-25, Math.min(25, event.deltaY)) / 100), event.clientX - left, event.clientY - top);
});
byId("zoom-in").addEventListener("click", () => zoom(1.3));
byId("zoom-out").addEventListener("click", () => zoom(1 / 1.3));
byId("fit").addEventListener("click", fit);
byId("overview").addEventListener("click", () => {
  drawOverview();
  find();
});
window.addEventListener("resize", fit);
drawOverview();
