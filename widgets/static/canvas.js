
// The widget around the viewer: one plotly.js for the whole page, the error and the share bar.

import { firstScene } from "./first-scene.js";
import "./keys.js";

const ASK_AGAIN_MS = 10000;
const FORMS = {
  code: { label: "Python", tooltip: "Code that reopens this" },
  token: { label: "Token", tooltip: "One word that explore(token) reopens" },
  svg: { label: "SVG", tooltip: "Save as a drawing", type: "image/svg+xml" },
  png: { label: "PNG", tooltip: "Save as an image", type: "image/png" },
  html: { label: "HTML", tooltip: "Save as one offline page with hover and zoom", type: "text/html" },
};

const page = (globalThis.tilekitPage ??= { askedAt: -Infinity });
page.plotly ??= new Promise((resolve) => (page.provide = resolve));

// The first widget asks its kernel. Another asks only if that one seems to be gone.
function askForPlotly(model) {
  if (page.received || performance.now() - page.askedAt < ASK_AGAIN_MS) return;
  page.askedAt = performance.now();
  model.send({ type: "plotly" });
}

function download(form, bytes) {
  const href = URL.createObjectURL(new Blob([bytes], { type: FORMS[form].type }));
  Object.assign(element("a"), { href, download: `tilekit.${form}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

class ShareBar {
  constructor(offers, send) {
    this.send = send;
    this.text = element("pre");
    this.title = element("span");
    const close = button("Close", "", () => this.open(null));
    const head = element("div", "tk-share-head", this.title, copyButton(() => this.text.textContent), close);
    this.box = element("div", "tk-listing", head, this.text);
    const choose = (form) => (FORMS[form].type ? send({ type: "share", form }) : this.open(form === this.form ? null : form));
    const buttons = offers.map((form) => button(FORMS[form].label, FORMS[form].tooltip, () => choose(form)));
    this.node = element("div", "tk-share", element("div", "tk-share-bar", "Share", ...buttons), this.box);
    this.open(null);
  }

  open(form) {
    this.form = form;
    this.box.hidden = true;
    this.refresh();
  }

  refresh() {
    if (this.form) this.send({ type: "share", form: this.form });
  }

  receive({ form, text }, buffers) {
    if (FORMS[form].type) download(form, buffers[0]);
    if (form !== this.form) return;
    this.title.textContent = FORMS[form].tooltip;
    this.text.textContent = text;
    this.box.hidden = false;
  }
}

function initialize({ model }) {
  model.on("msg:custom", (message, buffers) => {
    if (message.type !== "plotly" || page.received) return;
    page.received = true;
    page.provide(loadPlotly(buffers[0]));
  });
}

function render({ model, el }) {
  const id = Math.random(); // a widget may have several views, and answers go to all
  const send = (message) => model.send({ ...message, view: id });
  const waiting = element("div", "tk-waiting", "Loading the picture from the kernel…");
  const asking = setInterval(() => askForPlotly(model), 1000);
  let stop = () => {};
  let isRemoved = false;
  // Jupyter marks the widgets of a kernel that restarts, but not those of one that is shut down.
  const shutDown = model.widget_manager?.kernel?.disposed;
  const disconnect = () => el.closest(".tk-explorer")?.classList.add("jupyter-widgets-disconnected");
  shutDown?.connect(disconnect);
  el.classList.add("tk-canvas");
  el.append(waiting);
  askForPlotly(model);

  Promise.all([page.plotly, firstScene(model, () => isRemoved)]).then(([plotly]) => {
    clearInterval(asking);
    if (isRemoved) return;
    waiting.remove();
    const viewer = new Viewer(el, plotly, send);
    const share = new ShareBar(model.get("data").offers, send);
    el.append(share.node);
    const listeners = {
      "change:data": () => {
        viewer.show(model.get("data"));
        share.refresh();
      },
      "change:error": () => {
        const error = model.get("error");
        const parts = [element("pre", "", error), element("span", "tk-caption", "The picture shows the last valid setting.")];
        viewer.parts.alert.replaceChildren(...(error ? parts : []));
        el.classList.toggle("tk-stale", Boolean(error));
        share.refresh();
      },
      "change:notice": () => viewer.parts.notice.replaceChildren(...[model.get("notice")].filter(Boolean)),
      "change:message": () => viewer.parts.message.replaceChildren(...[model.get("message")].filter(Boolean)),
      "msg:custom": (message, buffers) => {
        if (message?.view === id) (message.type === "share" ? share : viewer).receive(message, buffers);
      },
    };
    for (const [event, listener] of Object.entries(listeners)) {
      model.on(event, listener);
      listener();
    }
    stop = () => {
      for (const [event, listener] of Object.entries(listeners)) model.off(event, listener);
      viewer.remove();
    };
  });

  return () => {
    isRemoved = true;
    shutDown?.disconnect(disconnect);
    clearInterval(asking);
    stop();
  };
}

export default { initialize, render };
