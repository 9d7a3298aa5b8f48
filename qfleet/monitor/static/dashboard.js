// Polls the monitor, and keeps the page up to date.

import { makeCharts } from "./charts.js";
import { find, hasEnded, showBanner, showPicture, showRun, showRuns } from "./panels.js";

const POLL_MS = 2000;
const TIMEOUT_MS = 8000;
const POINTS = { inAll: 2400, most: 600, fewest: 50 }; // of a curve, shared among the runs
const GROWTH = 1.005; // a run that has grown less would move its curves by a pixel or two
const LONGEST_LAG_SECONDS = 30;

const dark = matchMedia("(prefers-color-scheme: dark)");
const showCharts = makeCharts(find("#charts"));
const histories = new Map(); // by name: { seconds, state, curves }
let runs = [];
let chosen;
let closing = false; // the monitor is about to go with its run, so there is no more to ask

async function get(path, query = {}) {
  // From the origin, since fetch refuses an address that was opened with a password in it.
  const url = new URL(`api/${path}?${new URLSearchParams(query)}`, location.origin + location.pathname);
  const response = await fetch(url, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  throw new Error(detail ?? `The monitor answered with status ${response.status}.`);
}

const selected = () => runs.find((run) => run.name === chosen) ?? runs[0];

function showPanels() {
  find("#run").hidden = !runs.length;
  showRuns(runs, selected()?.name);
  if (runs.length) showRun(selected());
}

function showCurves() {
  showCharts({
    runs: runs.map(({ name }) => ({ name, curves: histories.get(name)?.curves ?? {} })),
    selected: selected()?.name,
    axis: find("#axis :checked").value,
    dark: dark.matches,
  });
}

async function updateCurves() {
  const points = Math.max(Math.min(Math.floor(POINTS.inAll / runs.length), POINTS.most), POINTS.fewest);
  const outdated = runs.filter(({ name, seconds, state }) => {
    const known = histories.get(name);
    if (known?.state !== state || seconds < known.seconds) return true;
    return seconds > Math.min(known.seconds * GROWTH, known.seconds + LONGEST_LAG_SECONDS);
  });
  const results = await Promise.allSettled(
    outdated.map(async ({ name, seconds, state }) => {
      const { curves } = await (await get("history", { run: name, points })).json();
      histories.set(name, { seconds, state, curves });
    }),
  );
  if (outdated.length) showCurves();
  const failed = results.find(({ status }) => status === "rejected");
  if (failed) throw failed.reason;
}

async function updatePicture() {
  if (runs.length) showPicture(await (await get("picture", { run: selected().name })).blob());
}

/** A hidden page asks only for the states, so that it still learns how a run has ended. */
async function update() {
  const answer = await (await get("runs")).json();
  runs = answer.runs;
  closing = answer.ends_with_run && runs.length > 0 && runs.every(hasEnded);
  showBanner("#problems", answer.problems.join("\n") || (runs.length ? "" : "There is no run yet."));
  showPanels();
  if (!document.hidden || runs.every(hasEnded)) await Promise.all([updateCurves(), updatePicture()]);
}

async function poll() {
  let trouble = "";
  const next = new Promise((resolve) => setTimeout(resolve, POLL_MS));
  try {
    await update();
  } catch (error) {
    const lost = error.name === "TypeError" || error.name === "TimeoutError";
    trouble = lost ? "The connection is lost. These are the last figures that came." : error.message;
  }
  showBanner("#connection", trouble && `${trouble} Trying again…`);
  document.body.classList.toggle("disconnected", Boolean(trouble));
  if (!trouble && closing) return;
  await next;
  poll();
}

find("#runs").addEventListener("click", ({ target }) => {
  if (!target.matches("button")) return;
  chosen = target.value;
  showPanels();
  find("#runs [aria-pressed=true]").focus();
  showCurves();
  updatePicture().catch(() => {}); // the next poll reports a lost connection
});
find("#axis").addEventListener("change", showCurves);
dark.addEventListener("change", showCurves);
poll();
