// Everything but the curves. Text from a run enters the page only as text nodes.

import { colourOf } from "./charts.js";
import { bytes, count, duration, number, percent, whole } from "./format.js";

export const find = (selector) => document.querySelector(selector);
export const hasEnded = (run) => !["starting", "running"].includes(run.state);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Replaces only the children that differ, so that focus and selections survive an update. */
function fill(parent, children) {
  const old = [...parent.childNodes];
  children.forEach((child, i) => {
    if (!old[i]) parent.append(child);
    else if (!old[i].isEqualNode(child)) old[i].replaceWith(child);
  });
  old.slice(children.length).forEach((child) => child.remove());
}

const setText = (node, text) => fill(node, text ? [new Text(text)] : []);

function fillTable(section, columns, rows) {
  const line = (tag, cells) => element("tr", {}, ...cells.map((c) => element(tag, {}, ...[c].flat())));
  const cells = (row, index) => Object.values(columns).map((cell) => cell(row, index));
  const lines = rows.map((row, index) => line("td", cells(row, index)));
  fill(find(`${section} table`), [line("th", Object.keys(columns)), ...lines]);
}

export function showBanner(selector, text) {
  setText(find(selector), text);
  find(selector).hidden = !text;
}

export function showRuns(runs, selected) {
  find("#runs").hidden = runs.length < 2;
  const button = (run, index) => {
    const made = element("button", { value: run.name, title: run.name }, run.name);
    made.setAttribute("aria-pressed", run.name === selected);
    made.style.borderColor = colourOf(index);
    return made;
  };
  const state = (run) => {
    const made = element("span", { className: "state" }, run.state);
    made.dataset.state = run.state;
    return made;
  };
  const warnings = (run) => run.diagnosis.filter(({ level }) => level === "warning").length;
  fillTable("#runs", {
    Run: button,
    Task: (run) => run.env_id,
    State: state,
    Warnings: (run) => whole(warnings(run)),
    Time: (run) => duration(run.seconds),
    "Agent steps": (run) => whole(run.env_steps),
    "Steps a second": (run) => whole(run.steps_per_second),
    Return: (run) => number(run.return_mean),
    "Best evaluation": (run) => number(run.best_eval_return_mean),
  }, runs);
}

export function showRun(run) {
  document.title = `${run.name} · ${run.state} · qfleet`;
  setText(find("#name"), run.name);
  const goal = run.goal_score == null ? "" : `, to a score of ${number(run.goal_score)}`;
  setText(find("#task"), run.env_id + goal);
  setText(find("#state"), run.state);
  find("#state").dataset.state = run.state;
  find("#ending").classList.toggle("bad", run.state === "failed");
  showBanner("#ending", hasEnded(run) ? ending(run) : "");
  showFigures(run);
  showDiagnosis(run);
  showTables(run);
}

function ending({ state, reason }) {
  if (state === "failed") return `The run has failed.\n${reason ?? ""}`;
  return reason ? `The run has ended: it ${reason}.` : "The run has ended.";
}

function showFigures(run) {
  const figures = {
    "Training return": number(run.return_mean),
    "Latest evaluation": number(run.eval_return_mean),
    "Best evaluation": number(run.best_eval_return_mean),
    "Agent steps": count(run.env_steps),
    "Steps a second": whole(run.steps_per_second),
    Updates: count(run.updates),
    "Time run": duration(run.seconds),
    "Time left, at most": duration(run.seconds_left),
  };
  const tile = ([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, value));
  fill(find("#figures"), Object.entries(figures).map(tile));
}

function showDiagnosis(run) {
  const item = ({ level, text, advice }) => {
    const flag = level === "warning" ? [element("strong", {}, "Warning: ")] : [];
    const lines = [element("p", {}, ...flag, text), element("p", { className: "advice" }, advice)];
    return element("li", { className: level }, ...lines);
  };
  const findings = [...run.diagnosis];
  if (!findings.length) {
    const text = run.state === "starting" ? "The roles are starting." : "There is none for this run.";
    findings.push({ level: "note", text, advice: "" });
  }
  fill(find("#diagnosis"), findings.map(item));
}

function showTables(run) {
  fillTable("#roles", {
    Role: (role) => `${role.role} ${role.index}`,
    Host: (role) => role.host,
    Process: (role) => String(role.pid),
    Activity: (role) => (hasEnded(run) ? "–" : (role.activity ?? "serving")),
    Waiting: (role) => percent(role.waiting_share),
    "Weights' age, updates": (role) => whole(role.weights_lag_updates),
    Memory: (role) => bytes(role.memory_bytes),
    Restarts: (role) => whole(role.restarts),
  }, run.roles);
  const share = (shard) => shard.transitions / (shard.capacity || 1);
  fillTable("#shards", {
    Shard: (shard) => String(shard.index),
    Fill: (shard) => [element("progress", { value: share(shard) }), percent(share(shard))],
    Transitions: (shard) => whole(shard.transitions),
    Memory: (shard) => bytes(shard.bytes),
  }, run.shards);
}

export function showPicture(png) {
  const image = find("#picture img");
  find("#picture").hidden = !png.size;
  if (!png.size) return;
  const old = image.src;
  image.onload = () => {
    image.classList.toggle("small", image.naturalHeight < image.clientHeight);
    URL.revokeObjectURL(old);
  };
  image.src = URL.createObjectURL(png);
}
