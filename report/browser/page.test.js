// The pages that the real binary writes, in a real browser. scripts/test-report runs this.

import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";

import { instance as graphviz } from "@viz-js/viz";
import { chromium } from "playwright-core";

/** @typedef {import("playwright-core").Page} Page */

const { DBSUBSET, CHROMIUM } = process.env;
assert(DBSUBSET && CHROMIUM, "run this through scripts/test-report");
const folder = mkdtempSync(join(tmpdir(), "dbsubset-report-"));
const browser = await chromium.launch({ executablePath: CHROMIUM, args: ["--disable-gpu", "--disable-quic"] });
after(async () => {
  await browser.close();
  rmSync(folder, { recursive: true });
});

/** @type {(words: string[], status?: number) => void} */
const dbsubset = (words, status = 0) => {
  const done = spawnSync(DBSUBSET, words, { cwd: folder, encoding: "utf8" });
  assert.equal(done.status, status, done.stderr);
};
/** @type {(file: string, script: string) => void} */
const sqlite = (file, script) =>
  void execFileSync("sqlite3", ["-bail", file], { cwd: folder, input: `BEGIN; ${script}; COMMIT;` });
/** @type {(page: Page, selector: string) => Promise<string[]>} */
const texts = (page, selector) => page.locator(selector).filter({ visible: true }).allTextContents();
/** @type {(page: Page, name: string) => import("playwright-core").Locator} */
const node = (page, name) => page.locator(".node").filter({ has: page.getByText(name, { exact: true }) });
/** @type {(page: Page) => Promise<string[]>} */
const lit = async (page) => (await texts(page, ".node:not(.dim) .name")).toSorted();

/** Opens a page, which must cause no error, dialog or request. @type {(file: string, check: (page: Page) => Promise<void>) => Promise<void>} */
async function visit(file, check) {
  const [page, url] = [
    await browser.newPage({ viewport: { width: 1400, height: 900 } }),
    pathToFileURL(join(folder, file)).href,
  ];
  /** @type {string[]} */
  const problems = [];
  page.setDefaultTimeout(10_000);
  page.on("console", (message) => problems.push(message.text()));
  page.on("pageerror", (error) => problems.push(error.message));
  page.on("request", (request) => request.url() === url || problems.push(request.url()));
  page.on("dialog", (dialog) => problems.push(dialog.message()) && dialog.dismiss());
  await page.goto(url);
  await check(page);
  assert.deepEqual(problems, []);
  await page.close();
}

const GERMANS = ["--from", "shop.db", "--where", "customer", "country = 'DE'"];
dbsubset(["demo", "--out", "."]);
dbsubset(["report", ...GERMANS, "--out", "shop.html"]);

test("tables are shaded, links are weighted, and only cycles of keys are cycles", () =>
  visit("shop.html", async (page) => {
    assert.deepEqual(await lit(page), ["address", "category", "customer", "order_line", "orders", "product"]);
    assert.deepEqual(await texts(page, ".node.seed .name"), ["customer"]);
    const fill = (name = "") =>
      node(page, name)
        .locator("rect")
        .evaluate((box) => getComputedStyle(box).fill);
    assert.equal(await fill("customer"), await fill("orders"));
    assert.notEqual(await fill("customer"), await fill("category"));
    const width = async (rows = "") =>
      Number(await page.locator(`.link:has(text:text-is("${rows}")) path`).getAttribute("stroke-width"));
    assert((await width("1,200")) > (await width("400")));
    // Customers and addresses reference each other, and categories themselves.
    assert.equal(await page.locator(".link.cycle").count(), 3);
  }));

test("a click shows what feeds a table and what it pulls in", () =>
  visit("shop.html", async (page) => {
    await node(page, "order_line").click();
    assert.deepEqual([await texts(page, "#feeds button"), await texts(page, "#feeds span")], [["orders"], ["1,200"]]);
    assert.deepEqual(await texts(page, "#pulls button"), ["product"]);
    assert.deepEqual(await lit(page), ["order_line", "orders", "product"]);
    await page.locator("#pulls button").click();
    assert.deepEqual(await texts(page, "#panel h3"), ["product"]);
    await page.locator("#canvas").click({ position: { x: 5, y: 5 } });
    assert.deepEqual([await texts(page, "#panel"), (await lit(page)).length], [[], 6]);
    await node(page, "orders").press("Enter");
    assert.deepEqual(await texts(page, "#panel h3"), ["orders"]);
    await page.locator("#empty [data-table]").click();
    assert.deepEqual([await lit(page), (await texts(page, "#panel p"))[0]], [["setting"], "Left empty"]);
  }));

test("search narrows the diagram and the figures", () =>
  visit("shop.html", async (page) => {
    await page.fill("#search", "ORDER");
    assert.deepEqual(await lit(page), ["order_line", "orders"]);
    assert.deepEqual(await texts(page, "#tables [data-table]"), ["order_line", "orders"]);
    await page.fill("#search", "nothing");
    assert.deepEqual([await lit(page), await texts(page, "#panel h4")], [[], ["Matching tables: 0"]]);
    await page.fill("#search", "");
    assert.equal((await texts(page, "#tables [data-table]")).length, 6);
  }));

test("the diagram pans and zooms, and a drag is no click", () =>
  visit("shop.html", async (page) => {
    const box = async () =>
      (await node(page, "orders").locator("rect").boundingBox()) ?? assert.fail("it is not drawn");
    const before = await box();
    await page.mouse.move(before.x + 10, before.y + 10);
    await page.mouse.down();
    await page.mouse.move(before.x + 90, before.y + 50, { steps: 4 });
    await page.mouse.up();
    assert.deepEqual([Math.round((await box()).x - before.x), await texts(page, "#panel")], [80, []]);
    await page.click("#zoom-in");
    const zoomed = await box();
    assert(zoomed.width > before.width * 1.2);
    await page.locator("#canvas").dispatchEvent("wheel", { deltaY: 100, ctrlKey: true });
    assert((await box()).width < zoomed.width);
    await page.click("#fit");
    assert.deepEqual(await box(), before);
  }));

test("figures sort as numbers, and names as text", () =>
  visit("shop.html", async (page) => {
    const sorted = async (heading = "", column = 0) => {
      await page.locator("#tables th").getByText(heading, { exact: true }).click();
      return texts(page, `#tables td:nth-child(${column})`);
    };
    const descending = ["12,000", "4,000", "3,000", "1,400", "1,000", "40"];
    assert.deepEqual(await sorted("Source rows", 6), descending);
    assert.deepEqual(await sorted("Source rows", 6), descending.toReversed());
    assert.deepEqual(await sorted("Table", 1), ["address", "category", "customer", "order_line", "orders", "product"]);
    assert.deepEqual(await texts(page, "#advice pre"), ["--all setting"]);
  }));

test("every name is text, on the page, in Mermaid and in DOT", async () => {
  const names = [
    "<script>",
    "</script><script>alert(1)",
    "<img src=x onerror=alert(1)>",
    '"]; a --> b \\N',
    "&lt; #35; `*x*` _y_ %%{",
    "a) up to b",
    "größe 漢字",
  ];
  const quoted = names.map((name) => `"${name.replaceAll('"', '""')}"`);
  const table = (name = "", at = 0) =>
    `CREATE TABLE ${name} (id INTEGER PRIMARY KEY, "<b>" ${at ? `REFERENCES ${quoted[at - 1]}` : ""}); INSERT INTO ${name} VALUES (1, 1)`;
  sqlite("names.db", quoted.map(table).join(";"));
  dbsubset([
    "report",
    "--from",
    "names.db",
    "--where",
    quoted[0],
    "id = 1",
    ...["html", "mmd", "dot"].flatMap((it) => ["--out", `names.${it}`]),
  ]);
  await visit("names.html", async (page) => {
    assert.deepEqual(await texts(page, "#tables [data-table]").then((it) => it.toSorted()), quoted.toSorted());
    assert.deepEqual(await texts(page, "h1"), [`Subset from ${quoted[0]}`]);
    for (const name of quoted) {
      await page.fill("#search", name);
      await page.press("#search", "Enter");
      assert.deepEqual(
        [await texts(page, "#panel h3"), await page.locator(".chosen title").textContent()],
        [[name], name],
      );
    }
    assert.deepEqual(
      await Promise.all(["script", "img", "#panel b", ".link.up"].map((it) => page.locator(it).count())),
      [2, 0, 0, 0],
    );
  });

  const page = await browser.newPage();
  await page.setContent(
    (await graphviz()).renderString(readFileSync(join(folder, "names.dot"), "utf8"), { format: "svg" }),
  );
  assert.deepEqual((await page.locator(".node text:first-of-type").allTextContents()).toSorted(), quoted.toSorted());

  await page.setContent(`<pre class="mermaid"></pre>`);
  await page
    .locator("pre")
    .evaluate((pre, text) => (pre.textContent = text), readFileSync(join(folder, "names.mmd"), "utf8"));
  await page.addScriptTag({ path: createRequire(import.meta.url).resolve("mermaid/dist/mermaid.min.js") });
  await page.evaluate("mermaid.run()");
  // Mermaid wraps a long label where it likes.
  const unwrapped = (labels = [""]) => labels.map((label) => label.replaceAll(" ", "")).toSorted();
  assert.deepEqual(unwrapped(await texts(page, ".node text")), unwrapped(quoted.map((name) => `${name}1 row · 100%`)));
  assert.equal(await page.locator(".flowchart-link").count(), names.length - 1);
  await page.close();
});

test("of 1,000 tables a readable few are drawn, and any other is a search away", () => {
  const table = (at = 0) =>
    `CREATE TABLE t${at} (id INTEGER PRIMARY KEY, up ${at ? `REFERENCES t${(at - 1) >> 2}` : ""}); INSERT INTO t${at} VALUES (1, 1), (2, 2)`;
  sqlite("wide.db", [...Array(1000).keys()].map(table).join(";"));
  dbsubset(["report", "--from", "wide.db", "--where", "t0", "id = 1", "--out", "wide.html"]);
  return visit("wide.html", async (page) => {
    assert.match((await texts(page, "#showing"))[0], /^The main 16 of 1,000 tables/);
    assert(((await node(page, "t0").locator(".name").boundingBox())?.height ?? 0) >= 11);
    await page.fill("#search", "t200");
    await page.press("#search", "Enter");
    assert.deepEqual(await lit(page), ["t200", "t49", "t801", "t802", "t803", "t804"]);
    await node(page, "t49").click();
    assert.deepEqual(await texts(page, "#feeds button"), ["t12"]);
    await page.fill("#search", "");
    await page.click("#overview");
    await node(page, "t4").click();
    await page.click("[data-around]");
    assert.deepEqual(await lit(page), ["t0", "t17", "t18", "t19", "t20", "t4"]);
  });
});

test("a set's second run shows what changed", () => {
  for (const predicate of ["id &lt;= 10", "id &lt;= 25"]) {
    const rule = `<where-clause table="customer">${predicate}</where-clause>`;
    writeFileSync(
      join(folder, "set.xml"),
      `<extraction-set version="1"><controller name="shop" url="shop.db">${rule}</controller></extraction-set>`,
    );
    dbsubset(["report", "--set", "set.xml", "--out", "set.html"]);
  }
  return visit("set.html", async (page) => {
    assert.deepEqual(await texts(page, "#changes tr:has-text('customer') td"), [
      "customer",
      "10",
      "25",
      "+15",
      "10 seed",
      "25 seed",
    ]);
  });
});

test("a load shows its managers, and the one that failed", async () => {
  dbsubset(["copy", ...GERMANS, "--to", "good.db", "--report", "good.html"]);
  await visit("good.html", async (page) => {
    assert.deepEqual(await texts(page, "#load td:first-child"), [
      "05",
      "10",
      "15",
      "20",
      "25",
      "30",
      "35",
      "40",
      "45",
      "50",
    ]);
    assert.deepEqual([await texts(page, "#failure, .error"), (await texts(page, "#written tbody tr")).length], [[], 6]);
  });
  dbsubset(["copy", ...GERMANS, "--keep", "address", "--to", "bad.db", "--report", "bad.html"], 1);
  await visit("bad.html", async (page) => {
    assert.match(
      (await texts(page, "#load tr:has(.error)")).join(),
      /^40.*Foreign Key Manager \(enable\).*Rows break a foreign key/,
    );
    assert.match((await texts(page, "#failure"))[0], /rolled back/);
  });
});

test("a subset with no rows is a page too", () => {
  dbsubset(["report", "--from", "shop.db", "--where", "customer", "0", "--out", "none.html"]);
  return visit("none.html", async (page) => {
    assert.deepEqual(
      [await texts(page, "#showing"), await texts(page, "#notes li")],
      [["The subset has no rows."], ["the seeds select no rows"]],
    );
  });
});
