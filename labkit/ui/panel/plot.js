// Draws the model's `figure`. All state is in that one trait, so a reloaded page is up to date.

// Plotly is 5 MB, so a page asks the kernel for it once, however many plots it has.
function library(model) {
  globalThis.labkitPlotly ??= new Promise((resolve) => (globalThis.labkitLoaded = resolve));
  if (!globalThis.labkitAsked) {
    globalThis.labkitAsked = true;
    setTimeout(() => (globalThis.labkitAsked = globalThis.labkitArrived), 3000);
    model.on("msg:custom", async (_, [source]) => {
      globalThis.labkitArrived = true;
      await import(URL.createObjectURL(new Blob([source], { type: "text/javascript" })));
      globalThis.labkitLoaded(globalThis.Plotly);
    });
    model.send({ wants: "library" });
  }
  return globalThis.labkitPlotly;
}

function render({ model, el }) {
  const plot = el.appendChild(document.createElement("div"));
  let queued = false;
  let listening = false;
  let resting;

  async function draw() {
    const Plotly = await library(model);
    queued = false;
    const figure = model.get("figure");
    plot.hidden = !figure;
    if (!figure) return;
    const spec = JSON.parse(figure);
    if (el.clientWidth) spec.layout.width = el.clientWidth;
    await Plotly.react(plot, spec);
    clearTimeout(resting);
    resting = setTimeout(async () => model.send({ picture: await Plotly.toImage(plot) }), 2000);
    if (!listening) {
      listening = true;
      plot.on("plotly_click", ({ points: [point] }) =>
        model.send({ click: [point.data.meta, point.x, point.y] }),
      );
    }
  }

  // Changes that arrive during a draw collapse into one more.
  function redraw() {
    if (!queued) setTimeout(draw);
    queued = true;
  }

  let width = 0;
  const resized = new ResizeObserver(() => {
    if (el.clientWidth && el.clientWidth !== width) redraw();
    width = el.clientWidth;
  });
  resized.observe(el);
  model.on("change:figure", redraw);
  redraw();
  return () => resized.disconnect();
}

export default { render };
