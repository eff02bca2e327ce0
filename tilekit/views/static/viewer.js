// A whole picture: title, panels, legend, findings and extras. `views/wire.py` makes its data.

const GAP_PX = 12;
const ABOVE_PANELS_PX = 290; // the notebook's bars, the cell's code, the title and the verdict
const SEVERITY_SIGNS = { error: "×", warning: "!", info: "i", unchecked: "?", clean: "✓" };

function legendEntry(entry) {
  const sign = element("span", `tk-sign tk-sign-${entry.kind}`);
  if (entry.kind === "ramp") {
    const step = 100 / entry.colors.length;
    const bands = entry.colors.map((color, k) => `${color} ${k * step}% ${(k + 1) * step}%`);
    sign.style.background = `linear-gradient(90deg, ${entry.low ? entry.colors : bands})`;
    const parts = entry.low ? [entry.name, entry.low, sign, entry.high] : [sign, entry.name];
    return element("span", "tk-key", ...parts.map((p) => (p === sign ? p : p && element("span", "", p))));
  }
  if (entry.kind === "outline") {
    sign.style.border = `2px ${entry.dashed ? "dashed" : "solid"} ${entry.color}`;
  } else {
    const path = entry.glyph.map(([x0, y0, x1, y1]) => `M${x0} ${y0}L${x1} ${y1}`).join("");
    const svg = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 1 1"><path d="${path}"
      stroke="${entry.textColor}" stroke-width=".11" stroke-linecap="round"/></svg>`;
    sign.style.background = `url("data:image/svg+xml,${encodeURIComponent(svg)}") ${entry.color}`;
  }
  return element("span", "tk-key", sign, entry.name);
}

function tableOf({ title, header, rows, chosen }) {
  const row = (tag, cells, classes) => element("tr", classes, ...cells.map((text) => element(tag, "", text)));
  const body = rows.map((cells, k) => row("td", cells, k === chosen ? "tk-chosen" : ""));
  const table = element("table", "", row("th", header, ""), ...body);
  return element("div", "tk-table", element("div", "tk-panel-title", title), table);
}

class Viewer {
  // `send` takes a message for the kernel, and is null in an HTML file.
  constructor(parent, plotly, send) {
    Object.assign(this, { plotly, send, tiles: new Map(), opened: new Map(), drawnKeys: {} });
    const names = ["head", "facts", "verdict", "alert", "notice", "message", "source", "panels", "legend", "selection", "words", "extras"];
    this.parts = Object.fromEntries(names.map((name) => [name, element("div", `tk-${name}`)]));
    const { head, facts, verdict, alert, notice, message, source, panels, legend, selection, words, extras } = this.parts;
    const body = element("div", "tk-body", source, element("div", "tk-figure", panels, legend));
    this.node = element("div", "tk-viewer", head, facts, element("div", "tk-status", alert, verdict, notice, message), body, selection, words, extras);
    parent.append(this.node);
    this.resizes = new ResizeObserver(() => panels.clientWidth !== this.widthPx && this.redraw());
    this.resizes.observe(panels);
    this.themes = new MutationObserver(() => this.redraw());
    this.themes.observe(document.body, { attributeFilter: ["data-jp-theme-name", "data-vscode-theme-kind"] });
  }

  show(scene) {
    this.scene = scene;
    this.isNew = true;
    this.redraw();
  }

  // Requests that come while one is being drawn are served by a single redraw of the latest.
  async redraw() {
    this.stale = true;
    if (this.drawing || !this.scene) return;
    this.drawing = true;
    try {
      while (this.stale && !this.removed) {
        await new Promise((resolve) => setTimeout(resolve));
        this.stale = false;
        if (!this.removed) await this.draw(this.scene);
      }
    } finally {
      this.drawing = false;
    }
  }

  async draw(scene) {
    const { origin, title, facts, verdict, selection, findings, notes, extras } = scene;
    this.fill("head", [title, origin], () => [
      element("span", "tk-title", title),
      element("span", `tk-badge tk-badge-${origin.kind}`, origin.text),
    ]);
    this.fill("facts", facts, () => facts.map(([name, value]) => element("span", "", `${name} `, element("b", "", value))));
    this.fill("verdict", verdict, () => (verdict ? [this.finding({ severity: verdict.tone, message: verdict.text })] : []));
    this.fill("selection", selection, () => (selection ? [selection, this.clearButton()] : []));
    this.fill("words", [findings, notes], () => [
      ...findings.map((finding, k) => this.finding(finding, k)),
      ...notes.map((note) => element("div", "tk-note", note)),
    ]);
    this.drawExtras(extras);
    if (this.isNew) this.takeTiles(scene);
    this.isNew = false;
    await this.drawTiles(scene);
    const legend = [...this.tiles.values()].find((tile) => tile.grid?.legend)?.grid.legend ?? scene.legend;
    this.fill("legend", legend, () => legend.map(legendEntry));
    if (this.widthPx) this.node.dataset.revision = scene.revision ?? 0;
  }

  // Rebuild a part only if what it shows has changed, so that scrolling and selected text last.
  fill(name, data, build) {
    const key = JSON.stringify(data);
    if (key === this.drawnKeys[name]) return false;
    this.drawnKeys[name] = key;
    this.parts[name].replaceChildren(...build().filter(Boolean));
    return true;
  }

  takeTiles(scene) {
    const old = this.tiles;
    this.tiles = new Map();
    this.slots = scene.tiles.map((data, k) => {
      if (!data) return null;
      const key = `${k} ${data.kind} ${data.name}`;
      const make = () => new (data.kind === "grid" ? Heatmap : LinePlot)(this.plotly, this.send, () => this.redraw());
      const tile = old.get(key) ?? make();
      old.delete(key);
      tile.take(data);
      const count = scene.weights.length;
      tile.node.style.gridArea = `${3 * Math.floor(k / count) + 1} / ${(k % count) + 1} / span 3`;
      if (!tile.node.parentNode) this.parts.panels.append(tile.node);
      this.tiles.set(key, tile);
      return tile;
    });
    old.forEach((tile) => tile.remove());
  }

  async drawTiles({ weights, aligned, maxHeightPx }) {
    this.widthPx = this.parts.panels.clientWidth;
    if (!this.widthPx) return;
    const theme = this.theme();
    const marginPx = Math.max(0, ...[...this.tiles.values()].map((tile) => tile.marginPx));
    const framePx = marginPx + EDGE_PX;
    const room = Math.max(this.widthPx - weights.length * (framePx + GAP_PX) + GAP_PX, 40);
    const widthOf = (k) => Math.floor(room * weights[k % weights.length]);
    const heightPx = this.send ? Math.min(maxHeightPx, Math.max(380, innerHeight - ABOVE_PANELS_PX)) : maxHeightPx;
    const fit = (tile, k, window) => tile?.cellPx?.(widthOf(k), heightPx, window) ?? Infinity;
    const sharedPx = Math.min(...this.slots.map((tile, k) => fit(tile, k, tile?.data.extent)));
    this.parts.panels.style.gridTemplateColumns = weights
      .map((_, k) => widthOf(k) + framePx)
      .map((widthPx) => (aligned ? `fit-content(${widthPx}px)` : `minmax(0, ${widthPx}fr)`))
      .join(" ");
    for (const [k, tile] of this.slots.entries()) {
      if (tile instanceof LinePlot) await tile.draw(widthOf(k) + framePx, theme);
      else await tile?.draw(marginPx, aligned && !tile.zoom ? sharedPx : fit(tile, k), theme);
    }
  }

  theme() {
    const style = getComputedStyle(this.node);
    const paper = style.getPropertyValue("--tk-paper").trim();
    return { ink: style.color, paper, muted: "#7a8499", font: style.fontFamily };
  }

  clearButton() {
    return this.send && button("Clear", "Clear the selection", () => this.send({ type: "click" }));
  }

  finding({ severity, message, fix, placed }, index) {
    const sign = element("span", "tk-severity", SEVERITY_SIGNS[severity]);
    sign.title = severity;
    const text = element("span", "tk-text", message, fix && element("span", "tk-fix", ` ${fix}`));
    const show = () => this.send({ type: "finding", index });
    const where = placed && this.send && button("Show", "Zoom to where this first happens", show);
    return element("div", `tk-finding tk-${severity}`, sign, text, where);
  }

  drawExtras(extras) {
    const sources = extras.filter((extra) => extra.kind === "source");
    const scrolled = this.parts.source.querySelector("pre")?.scrollTop;
    if (this.fill("source", sources, () => sources.map((source) => this.source(source)))) {
      const pre = this.parts.source.querySelector("pre");
      const line = [".tk-chosen", ".tk-error", ".tk-warning", ".tk-marked"].map((mark) => pre?.querySelector(mark)).find(Boolean);
      if (pre) pre.scrollTop = scrolled ?? (line?.offsetTop ?? 0) - 120;
    }
    this.fill("extras", extras, () =>
      extras.map((extra, k) => (extra.kind === "table" ? tableOf(extra) : extra.kind === "listing" && this.listing(extra, k))),
    );
    this.parts.extras.querySelectorAll("details[open]").forEach((node) => node.fetch());
  }

  listing({ title, text, open }, index) {
    const pre = element("pre", "", text);
    const summary = element("summary", "", title, copyButton(() => pre.textContent));
    const node = element("details", "tk-listing", summary, pre);
    node.dataset.index = index;
    node.open = this.opened.get(title) ?? open;
    node.fetch = () => text === null && this.send({ type: "listing", index });
    summary.addEventListener("click", (event) => {
      if (event.target !== summary) return;
      this.opened.set(title, !node.open);
      if (!node.open) node.fetch();
    });
    return node;
  }

  source({ title, text, marks, chosen, control }) {
    const lines = text.split("\n").map((code, k) => {
      const number = k + 1;
      const classes = ["tk-line", marks[number] && `tk-marked tk-${marks[number]}`, number === chosen && "tk-chosen"];
      const line = element("div", classes.filter(Boolean).join(" "), element("span", "tk-number", String(number)), code);
      if (marks[number] && control && this.send) {
        line.onclick = () => this.send({ type: "set", control, value: number === chosen ? 0 : number });
      }
      return line;
    });
    return element("div", "", element("div", "tk-panel-head tk-panel-title", title), element("pre", "", ...lines));
  }

  // The kernel's answer to a "hover" or a "listing".
  receive(message) {
    if (message.type === "hover") {
      const tile = [...this.tiles.values()].find(({ data }) => data.name === message.panel);
      tile?.tell(message.coord, message.lines);
    } else if (message.type === "listing") {
      const pre = this.parts.extras.querySelector(`[data-index="${Number(message.index)}"] pre`);
      if (pre) pre.textContent = message.text;
    }
  }

  remove() {
    this.removed = true;
    this.resizes.disconnect();
    this.themes.disconnect();
    this.tiles.forEach((tile) => tile.remove());
    this.node.remove();
  }
}
