// What the reader has decided about each kind. The browser keeps it, under a key that belongs to this run alone.
const storageKey = "bayesncl-report-" + document.documentElement.dataset.report;
let decisions = {}; // by kind: its name, how many pictures lie above its cut-off, and the exceptions to that
let hasStorage = true;

function withStorage(action) {
  try {
    action(localStorage);
  } catch {
    hasStorage = false;
    document.getElementById("no-storage").hidden = false;
  }
}

function loadDecisions() {
  withStorage(storage => { decisions = JSON.parse(storage.getItem(storageKey)) ?? {}; });
}

function decisionOn(kind) {
  return { name: "", aboveCutOff: data.kinds[kind].rows.length, exceptions: [], ...decisions[kind] };
}

function decide(kind, change) {
  decisions[kind] = { ...decisions[kind], ...change };
  withStorage(storage => storage.setItem(storageKey, JSON.stringify(decisions)));
}

function labelOf(kind) {
  return decisionOn(kind).name.normalize().replace(/\s+/g, " ").trim();
}

// An exception is a file's name, and whether it is kept wherever the cut-off lies.
function keptRows(kind) {
  const { aboveCutOff, exceptions } = decisionOn(kind), isKept = new Map(exceptions);
  return data.kinds[kind].rows.filter((row, place) => isKept.get(data.files[row]) ?? place < aboveCutOff);
}

// The rows of each name. Kinds with the same name are one class.
function namedClasses() {
  const classes = new Map();
  for (const kind of Object.keys(decisions).filter(kind => kind in data.kinds && labelOf(kind))) {
    const rows = (classes.get(labelOf(kind)) ?? []).concat(keptRows(kind));
    if (rows.length) classes.set(labelOf(kind), rows);
  }
  return classes;
}
