const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const on = (selector, event, act) =>
  all(selector).forEach((element) => element.addEventListener(event, () => act(element)));
const controls = all("#rule, #metric, #filter");
const [rule, metric, filter] = controls;
const [status] = all("#status");
const METHODS = JSON.parse(status.dataset.methods);
const OF_ALL = "Verdicts and marks are those of the whole study.";
let kept = METHODS;

const packed = Uint8Array.from(atob(all("#attachments")[0].content.textContent), (c) => c.charCodeAt(0));
const unpacked = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
const { texts, figures, vega } = await new Response(unpacked).json();
document.head.append(Object.assign(document.createElement("script"), { textContent: vega }));

// A figure's description, with the methods that the filter keeps in the order that a table gave.
function describe(figure) {
  const description = figures[figure.dataset.figure];
  const [methods, ...others] = description.params;
  const place = (label) => figure.order?.indexOf(label) ?? 0;
  const value = methods.value.filter((label) => kept.includes(label));
  value.sort((a, b) => place(a) - place(b));
  return { ...description, params: [{ ...methods, value }, ...others] };
}

// With `ast`, Vega interprets its expressions: the page's security policy allows no eval.
const OPTIONS = { mode: "vega-lite", renderer: "svg", actions: false, ast: true };
const embed = (description) => vegaEmbed(document.createElement("div"), description, OPTIONS);

async function draw(figure) {
  const description = { ...describe(figure), title: undefined };
  if (!figure.matches(".broad")) description.width = figure.clientWidth || description.width;
  const state = JSON.stringify([description.width, description.params]);
  if (state === figure.state) return;
  figure.state = state;
  // It is drawn aside and then swapped in, so that the page keeps its height meanwhile.
  const drawn = await embed(description);
  if (state !== figure.state) return drawn.finalize();
  figure.drawn?.finalize();
  figure.drawn = drawn;
  figure.querySelector(".chart").replaceChildren(drawn.view.container());
}

// Only what is near the screen is drawn, so that a page of hundreds of figures opens at once.
const nearby = new IntersectionObserver(
  (entries) => entries.forEach((entry) => entry.isIntersecting && draw(entry.target)),
  { rootMargin: "300px" },
);
function redraw() {
  nearby.disconnect();
  for (const figure of all("figure")) nearby.observe(figure);
}
addEventListener("resize", redraw);
addEventListener("beforeprint", () => all(".card:not([hidden]) figure:not(.filtered)").forEach(draw));

// A word that is a whole label picks that method alone. Any other picks those that contain it.
function matching(text) {
  const named = (word) => METHODS.filter((label) => label.toLowerCase() === word);
  const containing = (word) => METHODS.filter((label) => label.toLowerCase().includes(word));
  const words = named(text).length ? [text] : text.split(",").map((word) => word.trim()).filter(Boolean);
  if (!words.length) return METHODS;
  return [...new Set(words.flatMap((word) => (named(word).length ? named(word) : containing(word))))];
}

function update() {
  for (const part of all("[data-rule], [data-metric]")) {
    // A dataset that lacks the chosen metric shows its headline.
    const own = JSON.parse(part.closest("[data-metrics]")?.dataset.metrics ?? "[]");
    const wanted = own.includes(metric.value) ? metric.value : own[0];
    const { rule: ofRule = rule.value, metric: ofMetric = wanted } = part.dataset;
    part.hidden = ofRule !== rule.value || ofMetric !== wanted;
  }
  kept = matching(filter.value.trim().toLowerCase());
  const keep = (selector, test) => all(selector).forEach((one) => one.classList.toggle("filtered", !test(one)));
  keep("tr[data-method]", (row) => kept.includes(row.dataset.method));
  keep("figure", (figure) => describe(figure).params[0].value.length);
  keep(".card[data-methods]", (card) => JSON.parse(card.dataset.methods).some((label) => kept.includes(label)));
  keep(".card:has(figure, tr[data-method])", (card) => card.querySelector(":is(figure, tr[data-method]):not(.filtered)"));
  const shown = `Filtered by “${filter.value}”: ${kept.length} of ${METHODS.length} methods. ${OF_ALL}`;
  status.textContent = !kept.length ? `No method matches “${filter.value}”.` : kept.length < METHODS.length ? shown : "";
  redraw();
}

// The address holds what the controls say, so that a reload or a link shows the same.
for (const control of controls) {
  const first = control.options?.[0].value ?? "";
  control.value = new URL(location).searchParams.get(control.id) ?? control.value;
  control.value ||= first;
  control.addEventListener("input", () => {
    update();
    const address = new URL(location);
    address.searchParams.set(control.id, control.value);
    if (control.value === first) address.searchParams.delete(control.id);
    history.replaceState(null, "", address);
  });
}
update();

// Marks the columns that are partly behind the labels or beyond the edge.
function markCut(box) {
  const headings = all("thead th", box);
  const edges = headings.map((heading) => heading.getBoundingClientRect());
  const labels = box.closest(".two-labels") ? 2 : 1;
  const [left, right] = [edges[labels - 1].right - 6, box.getBoundingClientRect().left + box.clientWidth + 6];
  box.style.setProperty("--first", `${edges[0].width}px`);
  box.classList.toggle("continues", edges.at(-1).right > right);
  edges.forEach((edge, i) => {
    const isCut = i >= labels && edge.width > 0 && edge.width < right - left && (edge.left < left || edge.right > right);
    if (isCut === headings[i].matches(".cut")) return;
    for (const row of box.firstChild.rows) row.cells[i].classList.toggle("cut", isCut);
  });
}
const resized = new ResizeObserver((entries) => {
  new Set(entries.map(({ target }) => target.closest(".scroll"))).forEach(markCut);
});
for (const part of all(".scroll:has(thead), .scroll thead th")) resized.observe(part);
on(".scroll:has(thead)", "scroll", markCut);

on(".more", "click", (button) => {
  button.closest(".card").classList.add("open");
  button.remove();
});

for (const body of all("tbody")) all("tr", body).forEach((row, i) => (row.dataset.line = i));

// A heading sorts its table: numbers from the highest, words from A, and missing figures last.
on("thead th", "click", (heading) => {
  const body = heading.closest("table").tBodies[0];
  const numeric = !heading.matches(".words");
  const before = heading.getAttribute("aria-sort");
  const ascending = before ? before === "descending" : !numeric;
  const sign = ascending ? 1 : -1;
  for (const other of heading.parentNode.children) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");

  const cell = (row) => row.cells[heading.cellIndex];
  const missing = (row) => cell(row).dataset.value === undefined;
  const byNumber = (a, b) =>
    missing(a) - missing(b) || sign * (cell(a).dataset.value - cell(b).dataset.value) || 0;
  const byText = (a, b) =>
    sign * cell(a).textContent.localeCompare(cell(b).textContent, "en", { numeric: true });
  body.append(...[...body.rows].sort(numeric ? byNumber : byText));

  // The plot of differences follows. A table of tests lacks the baseline, which then goes first.
  if (!heading.closest(".held_out, .baseline, .by_target")) return;
  const order = [...body.rows].map((row) => row.dataset.method);
  for (const figure of all(".difference:not([hidden]) figure", heading.closest("section"))) figure.order = order;
  redraw();
});

const BODIES = { latex: /(?<=\\midrule\n)[^]*?(?=\n\\bottomrule)/g, csv: /(?<=\n)[^]*(?=\n$)/ };

// A table is copied with the rows that the reader sees, in their order, and says if some are missing.
function textOf(card, format) {
  if (!(format in BODIES)) return card.querySelector("pre, code").textContent;
  const rows = all("tbody tr", card);
  const shown = rows.filter((row) => !row.matches(".filtered"));
  const text = texts[card.dataset.copy][format].replace(BODIES[format], (body) => {
    const lines = body.split("\n");
    return shown.map((row) => lines[row.dataset.line]).join("\n");
  });
  if (shown.length === rows.length) return text;
  const note = `Filtered to ${shown.length} of ${rows.length} rows. ${OF_ALL}`;
  if (format === "latex") return text.replace(/\}(\\label\{.*\})?\\smallskip$/gm, ` ${note}$&`);
  return text.replace(/\n/g, (end, at) => `,${at === text.indexOf(end) ? "Note" : note}${end}`);
}

on("[data-as]", "click", (button) => {
  const text = textOf(button.closest(".card, .command"), button.dataset.as);
  // navigator.clipboard is absent from a page that is served by plain HTTP, as on a cluster.
  const fill = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", fill, { once: true });
  button.classList.toggle("done", document.execCommand("copy"));
  button.focus();
});
on("[data-as]", "blur", (button) => button.classList.remove("done"));

on(".save", "click", async (button) => {
  const figure = button.closest("figure");
  const drawn = await embed(describe(figure));
  const file = new Blob([await drawn.view.toSVG()], { type: "image/svg+xml" });
  drawn.finalize();
  const link = { href: URL.createObjectURL(file), download: `${figure.dataset.name}.svg` };
  Object.assign(document.createElement("a"), link).click();
});
