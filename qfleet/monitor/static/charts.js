// The curves. With one run, colours tell figures apart. With several, they tell runs apart.

import { bytes, duration, number, percent } from "./format.js";

const CHARTS = [
  { title: "Return", lines: { return_mean: "training", eval_return_mean: "evaluation" } },
  {
    title: "Q-values and discounted returns",
    lines: { q_predicted: "predicted", return_earned: "earned", q_mean: "in replay" },
  },
  { title: "Loss", lines: { loss: "loss" }, fromZero: true },
  {
    title: "Agent steps a second",
    lines: { recent_steps_per_second: "recent", steps_per_second: "overall" },
    fromZero: true,
  },
  {
    title: "Time spent waiting",
    lines: { actor_waiting_share: "actors", learner_waiting_share: "learner" },
    format: percent,
    fromZero: true,
  },
  { title: "Exploration", lines: { epsilon: "ε" }, fromZero: true },
  { title: "Replay ratio", lines: { replay_ratio: "samples per insert" }, fromZero: true },
  { title: "Age of actors' weights", lines: { weights_lag_updates: "updates" }, fromZero: true },
  {
    title: "Memory",
    lines: { replay_bytes: "replay", roles_memory_bytes: "other roles" },
    format: bytes,
    fromZero: true,
  },
];
const AXES = {
  env_steps: { label: "steps", format: number },
  seconds: {
    label: "time",
    format: duration,
    incrs: [1, 5, 15, 30, 60, 300, 900, 1800, 3600, 3 * 3600, 12 * 3600].concat(
      [1, 2, 7, 28, 365].map((days) => days * 86400),
    ),
  },
};
const BYTES_AXIS = { size: 68, incrs: Array.from({ length: 40 }, (_, i) => 2 ** (i + 18)) };
const PLUGIN = "plugin/";
const HEIGHT = 180;
const COLOURS = 8;
const DASHES = [[], [6, 4], [2, 3]];

export const colourOf = (index) => `var(--curve-${index % COLOURS})`;
const themed = (name) => getComputedStyle(document.body).getPropertyValue(name);

/** uPlot wants one x for all lines. Equal x's stay apart: steps stand still while actors wait. */
function align(curves, axis) {
  const points = curves.flatMap((curve, line) =>
    (curve?.values ?? []).map((value, i) => [curve[axis][i], line, value]),
  );
  points.sort((a, b) => a[0] - b[0]);
  const columns = curves.map(() => Array(points.length).fill(null));
  points.forEach(([, line, value], row) => (columns[line][row] = value));
  return [points.map(([x]) => x), ...columns];
}

class Chart {
  #spec;
  #box = document.createElement("div");
  #plot;
  #layout;
  #pending;
  #visible = false;
  #zoomed = false;

  constructor(spec, parent) {
    this.#spec = spec;
    const card = parent.appendChild(document.createElement("section"));
    card.className = "card";
    card.appendChild(document.createElement("h2")).textContent = spec.title;
    card.appendChild(this.#box).className = "plot";
    this.#box.addEventListener("dblclick", () => (this.#zoomed = false));
    new ResizeObserver(() => this.#plot?.setSize(this.#size())).observe(this.#box);
    // The browser may share its cores with the run, so a chart out of sight is not redrawn.
    new IntersectionObserver((entries) => {
      this.#visible = entries.at(-1).isIntersecting;
      this.#draw();
    }).observe(this.#box);
  }

  show(view) {
    this.#pending = view;
    this.#draw();
  }

  #size() {
    return { width: this.#box.clientWidth, height: HEIGHT };
  }

  #draw() {
    if (!this.#pending || (this.#plot && !this.#visible)) return;
    const { runs, selected, axis, dark } = this.#pending;
    this.#pending = null;
    const figures = Object.keys(this.#spec.lines);
    const data = align(runs.flatMap((run) => figures.map((figure) => run.curves[figure])), axis);
    const layout = JSON.stringify([runs.map((run) => run.name), selected, axis, dark]);
    if (layout !== this.#layout) {
      this.#plot?.destroy();
      this.#plot = new uPlot(this.#options(runs, selected, AXES[axis]), data, this.#box);
      [this.#layout, this.#zoomed] = [layout, false];
    } else if (!this.#zoomed) {
      this.#plot.setData(data);
    }
    this.#box.dataset.lastX = this.#plot.data[0].at(-1) ?? "";
  }

  #options(runs, selected, x) {
    const { lines, format = number, fromZero } = this.#spec;
    const several = runs.length > 1;
    // Away from the cursor, the legend shows the latest value.
    const latest = (format) => (plot, value, line, row) =>
      format(row == null ? plot.data[line].findLast((each) => each != null) : value);
    const series = runs.flatMap((run, r) =>
      Object.values(lines).map((label, i) => ({
        label,
        class: run.name === selected ? "selected-run" : "other-run",
        stroke: themed(`--curve-${(several ? r : i) % COLOURS}`),
        dash: several ? DASHES[i] : [],
        width: several && run.name !== selected ? 1 : 1.5,
        spanGaps: true,
        points: { show: false },
        value: latest(format),
      })),
    );
    const axis = (format) => ({
      stroke: themed("--faint"),
      font: "11px system-ui, Inter, sans-serif",
      grid: { stroke: themed("--line"), width: 1 },
      ticks: { show: false },
      values: (plot, ticks) => ticks.map(format),
    });
    const zeroUp = (plot, low, high) => uPlot.rangeNum(Math.min(low ?? 0, 0), high || 1, 0.1, true);
    const nearest = (plot, line, row) => {
      const values = plot.data[line];
      for (let away = 0; away < values.length; away++) {
        for (const at of [row - away, row + away]) if (values[at] != null) return at;
      }
      return row;
    };
    return {
      ...this.#size(),
      padding: [8, 20, 0, 0],
      series: [{ label: x.label, value: latest(x.format) }, ...series],
      scales: { x: { time: false }, y: fromZero ? { range: zeroUp } : {} },
      axes: [
        { ...axis(x.format), size: 24, space: 76, incrs: x.incrs },
        { ...axis(format), ...(format === bytes ? BYTES_AXIS : { size: 50 }) },
      ],
      legend: { markers: { dash: (plot, line) => (plot.series[line].dash[0] ? "dashed" : "solid") } },
      cursor: { y: false, dataIdx: nearest },
      hooks: { setSelect: [(plot) => (this.#zoomed ||= plot.select.width > 0)] },
    };
  }
}

/** Gives a function that shows { runs: [{ name, curves }], selected, axis, dark }. */
export function makeCharts(parent) {
  const charts = CHARTS.map((spec) => new Chart(spec, parent));
  const added = new Set(); // the curves of plug-ins' own metrics
  return (view) => {
    for (const figure of view.runs.flatMap((run) => Object.keys(run.curves))) {
      if (!figure.startsWith(PLUGIN) || added.has(figure)) continue;
      added.add(figure);
      charts.push(new Chart({ title: figure.slice(PLUGIN.length), lines: { [figure]: "value" } }, parent));
    }
    charts.forEach((chart) => chart.show(view));
  };
}
