// Plotly's figures, each drawn to the size of its element.

// Plotly is 5 MB, so a page asks one kernel for it, however many panels it has.
const library = (globalThis.labkitLibrary ??= { asked: -Infinity });
library.ready ??= new Promise((resolve) => (library.arrived = resolve));
const ASK_AGAIN_MS = 5000; // the kernel that was asked may have gone

function tell(model, message) {
  try {
    model.send(message);
  } catch {
    // Its kernel has gone, and the panel stays as it last was.
  }
}

function askForLibrary(model) {
  if (library.source) return;
  if (performance.now() - library.asked >= ASK_AGAIN_MS) {
    library.asked = performance.now();
    tell(model, { wants: "library" });
  }
  return setTimeout(askForLibrary, ASK_AGAIN_MS, model);
}

async function takeLibrary(buffer) {
  if (library.source) return;
  library.source = URL.createObjectURL(new Blob([buffer], { type: "text/javascript" }));
  await import(library.source);
  library.arrived(globalThis.Plotly);
}

// A heatmap writes its values, and keeps its ticks level, only where they fit.
function fitted({ data, layout, config, needs }, width, height) {
  layout = { ...layout, width, height };
  if (needs) {
    const { l, r, t, b } = layout.margin;
    const room = Math.min((width - l - r) / needs.width, (height - t - b) / needs.height);
    const written = (trace) => ({
      ...trace,
      visible: room >= 1,
      textfont: { ...trace.textfont, size: Math.floor(trace.textfont.size * Math.min(room, 1.4)) || 1 },
    });
    layout.xaxis = { ...layout.xaxis, tickangle: needs.ticks <= width - l - r ? 0 : -45 };
    data = data.map((trace) => (trace.name === "values" ? written(trace) : trace));
  }
  return { data, layout, config };
}

async function drawPlot(element, clicked) {
  const Plotly = await library.ready;
  // Measuring makes the browser lay out the page, so a size is kept until it changes.
  const { width, height } = (element.size ??= element.getBoundingClientRect());
  if (!width || !height) return; // it is hidden, and is drawn when it next has a size
  const figure = fitted(element.figure, width, height);
  const [data, layout] = [figure.data, figure.layout].map((part) => JSON.stringify(part));
  const before = element.drawn ?? {};
  if (data === before.data && layout === before.layout) return;
  element.drawn = { data, layout };
  const plot = element.firstChild ?? element.appendChild(document.createElement("div"));
  // Given the very arrays that it has, Plotly redraws only what the layout changed.
  const traces = data === before.data ? plot.data : JSON.parse(data);
  await Plotly.react(plot, traces, JSON.parse(layout), figure.config);
  if (!before.data) plot.on("plotly_click", ({ points: [at] }) => clicked(element, at.x, at.y));
}
