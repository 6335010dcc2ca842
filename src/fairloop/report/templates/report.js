const PRINT_WIDTH = 330;  // pixels, as in report.css
const tooltip = document.getElementById("tooltip");
let locale;  // a view's, for its number formats
const element = (tag, ...children) => {
  const made = document.createElement(tag);
  made.append(...children);  // a string goes in as text
  return made;
};
const shown = (row, [field, , style]) => row[field] == null ? "" : style ? locale.format(style)(row[field]) : row[field];

// Hidden series are not drawn, so they cannot be the nearest.
function nearest(chart, { clientX: x, clientY: y }) {
  let best = null, least = 80;
  for (const mark of chart.querySelectorAll("g[class*=pointed] > *")) {
    const box = mark.getBoundingClientRect();
    const outside = Math.hypot(Math.max(box.left - x, 0, x - box.right), Math.max(box.top - y, 0, y - box.bottom));
    const distance = outside + Math.hypot(box.left + box.width / 2 - x, box.top + box.height / 2 - y) / 1000;
    if (distance < least) [best, least] = [mark, distance];
  }
  return best?.__data__.datum;
}

function point(chart, columns, event) {
  const row = nearest(chart, event);
  tooltip.hidden = !row;
  if (!row) return;
  const known = columns.filter((column) => shown(row, column) !== "");
  tooltip.replaceChildren(...known.map((column) => element("div", element("small", column[1]), " ", shown(row, column))));
  const room = document.documentElement.clientWidth - tooltip.offsetWidth - 4;
  const above = event.clientY - tooltip.offsetHeight - 14;
  tooltip.style.left = `${scrollX + Math.max(4, Math.min(event.clientX + 12, room))}px`;
  tooltip.style.top = `${scrollY + (above > 44 ? above : event.clientY + 18)}px`;
}

async function draw(figure) {
  const { spec, columns } = JSON.parse(figure.querySelector("script").textContent);
  const chart = figure.querySelector(".chart");
  const rows = structuredClone(spec.data.values);
  const options = { actions: false, renderer: "svg", mode: "vega-lite", defaultStyle: false, tooltip: false };
  const { view } = await vegaEmbed(chart, { ...spec, width: chart.clientWidth || 280 }, options);
  locale = view.locale();
  const fit = () => chart.clientWidth && view.width(chart.clientWidth).runAsync();
  new ResizeObserver(() => requestAnimationFrame(fit)).observe(figure);
  addEventListener("beforeprint", () => view.width(PRINT_WIDTH).runAsync());
  addEventListener("afterprint", fit);

  for (const kind of ["pointermove", "pointerdown"]) chart.addEventListener(kind, (event) => point(chart, columns, event));
  // A finger leaves when it is lifted, and its tooltip must stay.
  chart.addEventListener("pointerleave", (event) => { tooltip.hidden ||= event.pointerType === "mouse"; });

  const buttons = [...figure.querySelectorAll(".legend button")];
  for (const button of buttons) {
    button.addEventListener("click", () => {
      button.ariaPressed = String(button.ariaPressed === "false");
      view.signal("hidden", buttons.filter((one) => one.ariaPressed === "false").map((one) => one.value)).runAsync();
    });
  }
  figure.querySelector(".values").addEventListener("toggle", ({ target }) => {
    const line = (tag, texts) => element("tr", ...texts.map((text) => element(tag, text)));
    const body = rows.map((row) => line("td", columns.map((column) => shown(row, column))));
    const head = element("thead", line("th", columns.map((column) => column[1])));
    target.lastElementChild.replaceChildren(element("table", head, element("tbody", ...body)));
  });
}

document.addEventListener("pointerdown", ({ target }) => { tooltip.hidden ||= !target.closest(".chart"); });
document.addEventListener("keydown", ({ key }) => { tooltip.hidden ||= key === "Escape"; });

Promise.all([...document.querySelectorAll("figure")].map(draw)).then(() => { document.body.dataset.drawn = "true"; });
