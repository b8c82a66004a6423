// Draw the precomputed frame that a demo's sliders select. Nothing here fits or evaluates a model.
const WIDTH = 440, HEIGHT = 310, LEFT = 68, RIGHT = 12, TOP = 10, BOTTOM = 46;
const ACROSS = WIDTH - LEFT - RIGHT, DOWN = HEIGHT - TOP - BOTTOM;

function add(parent, tag, attributes = {}, text = "") {
  const drawn = tag === "svg" || parent instanceof SVGElement;
  const node = drawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return parent.appendChild(node);
}

// Returns whether part of the mark is off the chart.
function drawMark(area, mark, chart, x, y) {
  const evenly = (place) => chart.x.low + ((chart.x.high - chart.x.low) * place) / (mark.y.length - 1);
  const points = mark.y.map((value, place) => [x(mark.x ? mark.x[place] : evenly(place)), y(value)]);
  const group = add(area, "g", { style: `color: ${mark.colour}` });
  const stroke = { fill: "none", stroke: "currentColor", "stroke-width": mark.size, "stroke-linejoin": "round" };
  if (mark.kind === "dots") {
    for (const [cx, cy] of points) add(group, "circle", { cx, cy, r: mark.size, fill: "currentColor" });
  } else if (mark.kind === "bars") {
    add(group, "path", { d: points.map(([at, top]) => `M${at},${y(0)}V${top}`).join(""), ...stroke });
  } else {
    add(group, "polyline", { points: points.join(" "), "stroke-dasharray": mark.kind === "dashes" ? "5 4" : "none", ...stroke });
  }
  return points.some(([across, down]) => across < -1 || across > ACROSS + 1 || down < -1 || down > DOWN + 1);
}

function drawChart(parent, chart, changing) {
  const figure = add(parent, "figure");
  const label = `${chart.y.label} against ${chart.x.label}`;
  const svg = add(figure, "svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": label });
  const x = (value) => ((value - chart.x.low) / (chart.x.high - chart.x.low)) * ACROSS;
  const y = (value) => ((chart.y.high - value) / (chart.y.high - chart.y.low)) * DOWN;
  const rule = (d) => add(svg, "path", { d, class: "rule" });
  for (const [value, name] of chart.x.ticks) {
    rule(`M${LEFT + x(value)},${TOP}v${DOWN}`);
    add(svg, "text", { x: LEFT + x(value), y: TOP + DOWN + 18, "text-anchor": "middle" }, name);
  }
  for (const [value, name] of chart.y.ticks) {
    rule(`M${LEFT},${TOP + y(value)}h${ACROSS}`);
    add(svg, "text", { x: LEFT - 7, y: TOP + y(value) + 4, "text-anchor": "end" }, name);
  }
  const title = { class: "axis", "text-anchor": "middle" };
  add(svg, "text", { x: LEFT + ACROSS / 2, y: HEIGHT - 8, ...title }, chart.x.label);
  add(svg, "text", { transform: `translate(14,${TOP + DOWN / 2}) rotate(-90)`, ...title }, chart.y.label);
  const area = add(svg, "svg", { x: LEFT, y: TOP, width: ACROSS, height: DOWN }); // an inner svg clips its marks
  const key = add(figure, "figcaption");
  for (const mark of [...chart.marks, ...changing]) {
    const cut = drawMark(area, mark, chart, x, y);
    if (!mark.name) continue;
    const entry = add(key, "span");
    add(entry, "i", { class: mark.kind, style: `color: ${mark.colour}` });
    entry.append(mark.name, cut && changing.includes(mark) ? " (partly off the chart)" : "");
  }
}

// Where the browser withholds the clipboard, select the code and ask it to copy that.
async function copy(code) {
  try {
    await navigator.clipboard.writeText(code.textContent);
    return true;
  } catch {
    code.closest("details").open = true;
    getSelection().selectAllChildren(code);
    return document.execCommand("copy");
  }
}

for (const section of document.querySelectorAll(".demo")) {
  const demo = JSON.parse(section.querySelector("script").textContent);
  const inputs = [...section.querySelectorAll("input")];
  const status = section.querySelector("[role=status]");
  const captions = demo.frames.map((frame) => frame.verdict);
  section.querySelector(".longest").textContent = captions.reduce((a, b) => (b.length > a.length ? b : a));
  const show = () => {
    const frame = demo.frames[inputs.reduce((place, input) => place * (+input.max + 1) + +input.value, 0)];
    inputs.forEach((input, slider) => {
      const shown = demo.labels[slider][input.value];
      input.previousElementSibling.textContent = shown;
      input.setAttribute("aria-valuetext", shown);
    });
    const pictures = section.querySelector(".pictures");
    pictures.replaceChildren();
    demo.charts.forEach((chart, place) => drawChart(pictures, chart, frame.marks[place]));
    section.querySelector(".verdict").textContent = frame.verdict;
    section.querySelector(".call").textContent = frame.call;
    status.textContent = "";
  };
  section.addEventListener("input", () => {
    show();
    section.querySelector(".controls").scrollIntoView({ block: "nearest" });
  });
  // The keyboard brings only a slider into view. A pointer must not have it move while it is held.
  section.querySelector(".sliders").addEventListener("keyup", (event) => {
    if (event.key === "Tab") section.querySelector(".stage").scrollIntoView({ block: "nearest" });
  });
  section.querySelector("button").addEventListener("click", async () => {
    status.textContent = (await copy(section.querySelector("pre"))) ? "Copied" : "Selected: copy it by hand";
  });
  // After Back, a browser moves the thumbs with no input event, and may do so just after pageshow.
  addEventListener("pageshow", () => setTimeout(show));
  show();
}
