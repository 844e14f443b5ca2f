// Shows the page that the kernel sends, and sends back what the user does. It decides nothing.

const SVG_TAGS = new Set(["svg", "rect", "path"]);
const DATA = new Set(["figure", "grid", "stops"]); // kept on an element, and not in the markup
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowDown: [0, -1], ArrowUp: [0, 1] };
const REST_MS = 2000; // of stillness, before a picture is taken for the saved notebook

// Changes an element in place, so that focus, a drag and an open menu all outlast a new page.
function patch(element, [, attributes, children]) {
  const before = element.given ?? {};
  element.given = attributes;
  for (const name of Object.keys({ ...before, ...attributes })) {
    if (DATA.has(name)) element[name] = attributes[name];
    else if (name === "checked" || attributes[name] === before[name]) continue;
    else if (name in attributes) element.setAttribute(name, attributes[name]);
    else element.removeAttribute(name);
  }
  if (attributes.figure) return;
  children.forEach((child, place) => {
    let present = element.childNodes[place];
    const kind = typeof child === "string" ? "#text" : child[0] + ("figure" in child[1] ? child[1].class : "");
    if (present?.kind !== kind) {
      const made = Object.assign(create(child), { kind });
      present ? present.replaceWith(made) : element.append(made);
      present = made;
    }
    if (kind !== "#text") patch(present, child);
    else if (present.data !== child) present.data = child;
  });
  while (element.childNodes.length > children.length) element.lastChild.remove();
}

function create(child) {
  if (typeof child === "string") return document.createTextNode(child);
  if (SVG_TAGS.has(child[0])) return document.createElementNS("http://www.w3.org/2000/svg", child[0]);
  return document.createElement(child[0]);
}

function valueOf(control) {
  if (control.stops) return control.stops[control.value];
  if (control.type === "checkbox") return control.checked;
  return control.type === "number" ? Number(control.value) : JSON.parse(control.value);
}

// The clipboard's own interface is there only over HTTPS and on localhost.
async function copy(button) {
  const fill = (event) => {
    event.clipboardData.setData("text/plain", button.dataset.copy);
    event.preventDefault();
    event.stopPropagation();
  };
  document.addEventListener("copy", fill, true);
  button.classList.toggle("lk-done", document.execCommand("copy"));
  document.removeEventListener("copy", fill, true);
  setTimeout(() => button.classList.remove("lk-done"), 1500);
}

function render({ model, el }) {
  const root = el.appendChild(document.createElement("div"));
  root.className = "labkit-panel";
  const top = root.appendChild(document.createElement("div"));
  const page = Math.random().toString(36).slice(2);
  const plots = new Set();
  let [serial, answered, held, drawing, stale, resting] = [0, true, null, false, false, 0];

  function send(control, more = {}) {
    const { field, ...message } = JSON.parse(control.dataset.send);
    if (field) message[field] = valueOf(control);
    root.ariaBusy = "true";
    tell(model, { ...message, ...more, page, serial: ++serial });
  }

  function visit(plot, column, row, opening = true) {
    const [x, y] = [plot.grid?.x[column], plot.grid?.y[row]];
    if (x !== undefined && y !== undefined) send(plot, { x, y, opening });
  }

  // A control under the hand, or ahead of the kernel, is left where the user put it.
  function settleControls() {
    for (const control of answered ? root.querySelectorAll("input, select") : []) {
      const { value, checked } = control.given;
      if (checked) control.checked = checked === "True";
      else if (control !== held && control.value !== value) control.value = value;
    }
  }

  function forget(plot) {
    resized.unobserve(plot);
    plots.delete(plot);
    if (plot.drawn) globalThis.Plotly.purge(plot.firstChild);
  }

  // Pages that arrive during a draw collapse into one more.
  async function draw() {
    stale = true;
    if (drawing) return;
    drawing = true;
    root.ariaBusy = "true";
    try {
      while (stale) {
        await new Promise((resolve) => setTimeout(resolve));
        stale = false;
        const shown = JSON.parse(model.get("shown"));
        answered = (shown.heard[page] ?? 0) === serial;
        patch(top, shown.page);
        settleControls();
        for (const plot of plots) if (!root.contains(plot)) forget(plot);
        for (const plot of root.querySelectorAll(".lk-cells, .lk-paper")) {
          if (!plots.has(plot)) resized.observe(plot);
          plots.add(plot);
          await drawPlot(plot, visit);
        }
        root.ariaBusy = String(stale || (shown.heard[page] ?? 0) !== serial);
      }
    } finally {
      drawing = false;
    }
    clearTimeout(resting);
    resting = setTimeout(() => root.ariaBusy === "true" || tell(model, { wants: "still" }), REST_MS);
  }

  async function hear({ still }, [buffer] = []) {
    if (!still) return takeLibrary(buffer);
    const Plotly = await library.ready;
    tell(model, { picture: await Plotly.toImage(still, { width: 900, height: still.layout.height }) });
  }

  function letGo() {
    held = null;
    if (root.ariaBusy === "false") settleControls();
  }

  root.addEventListener("input", ({ target }) => {
    if (target.type === "number") held = target;
    else send(target);
  });
  root.addEventListener("change", ({ target }) => target.type === "number" && send(target));
  root.addEventListener("pointerdown", ({ target }) => (held = target.stops ? target : null));
  for (const name of ["pointerup", "pointercancel", "focusout"]) root.addEventListener(name, letGo);
  root.addEventListener("click", ({ target }) => {
    if (target.dataset.copy) copy(target);
    else if (target.matches("button:not([aria-disabled])")) send(target);
  });
  root.addEventListener("keydown", (event) => {
    const { target, key } = event;
    // JupyterLab would take the arrows and letters. It keeps such keys as Ctrl+S and Shift+Enter.
    if (event.ctrlKey || event.metaKey || event.altKey || event.shiftKey || key === "Escape") return;
    event.stopPropagation();
    if (!target.grid?.cursor || !(key in ARROWS || key === "Enter")) return;
    const [across, up] = ARROWS[key] ?? [0, 0];
    visit(target, target.grid.cursor[0] + across, target.grid.cursor[1] + up, key === "Enter");
    event.preventDefault();
  });

  const resized = new ResizeObserver((entries) => {
    for (const { target, contentRect } of entries) target.size = contentRect;
    draw();
  });
  model.on("change:shown", draw);
  model.on("msg:custom", hear);
  askForLibrary(model);
  draw();
  return () => {
    clearTimeout(resting);
    plots.forEach(forget);
  };
}

export default { render };
