// A swarm's event log, folded into what the views draw. An unknown event is passed over.

export const STATUSES = ["done", "failed", "timeout", "killed", "running", "queued"];

const noCounts = () => Object.fromEntries(STATUSES.map((status) => [status, 0]));

export class Board {
  children = [];
  phases = new Map();
  /** The session tree. What is `below` a node are children, and phases of children. */
  root = { below: [] };
  counts = noCounts();
  usage = { inputTokens: 0, outputTokens: 0, costUsd: null };
  narration = "";
  lines = [];
  journalEntries = 0;
  lastAt = 0;
  #byRunId = new Map();
  #bySession = new Map();
  #groups = new Map();

  /** Calls that have no child yet, as they wait at the live cap. */
  get waiting() {
    const gaps = [...this.#groups.values()].map((group) =>
      Math.max(0, group.asked - group.spawned),
    );
    return gaps.reduce((sum, gap) => sum + gap, 0);
  }

  apply(event) {
    const child = this.#byRunId.get(event.runId);
    const before = this.lastAt;
    this.lastAt = event.at ?? before;
    switch (event.type) {
      case "spawned":
        return this.#add(event);
      case "started":
        return this.#move(child, "running", event.at, { model: event.model });
      case "parked":
        return this.#move(child, "queued", event.at);
      case "ended":
        return this.#move(child, event.status, event.at, { error: event.error, endedAt: event.at });
      case "unowned":
        return this.#parkAll(before);
      case "changed":
        if (event.status === "running") this.#parkAll(before);
        return void this.lines.push(event);
      case "spent":
        return [this, child].forEach(
          (payer) => payer && (payer.usage = sum(payer.usage, event.usage)),
        );
      case "expected":
        return void (this.#group(event.groupId).asked = event.total);
      case "phase":
        this.#phase(event.title);
        return void this.lines.push(event);
      case "logged":
        if (!event.level) this.narration = event.text;
        return void this.lines.push(event);
      case "journaled":
        return void (this.journalEntries += 1);
      case "handedoff":
        return void this.lines.push({ ...event, child });
      case "measured":
      case "escalated":
      case "notice":
        return void this.lines.push(event);
    }
  }

  #group(id) {
    if (!this.#groups.has(id)) this.#groups.set(id, { asked: 0, spawned: 0 });
    return this.#groups.get(id);
  }

  #phase(title) {
    if (!this.phases.has(title))
      this.phases.set(title, { title, children: [], counts: noCounts() });
    return this.phases.get(title);
  }

  #add({ runId, groupId, sessionKey, parentKey, kind, label, phase, at }) {
    const number = runId.slice(runId.lastIndexOf(".") + 1);
    const row = this.#phase(phase ?? "");
    const child = {
      runId,
      number,
      kind,
      label,
      row,
      queuedAt: at,
      status: "queued",
      stretches: [],
      below: [],
    };
    const parent = (sessionKey !== parentKey && this.#bySession.get(parentKey)) || this.root;
    for (const list of [this.children, row.children, fold(parent, phase).below]) list.push(child);
    for (const counts of [this.counts, row.counts]) counts.queued += 1;
    this.#byRunId.set(runId, child);
    this.#bySession.set(sessionKey, child);
    this.#group(groupId).spawned += 1;
  }

  /** An owner that was killed never said that its children had stopped. */
  #parkAll(at) {
    for (const child of this.children) {
      if (child.status === "running") this.#move(child, "queued", at);
    }
  }

  #move(child, status, at, facts) {
    if (!child) return;
    if (child.status === "running") child.stretches.at(-1).to = at;
    if (status === "running") child.stretches.push({ from: at });
    for (const counts of [this.counts, child.row.counts]) {
      counts[child.status] -= 1;
      counts[status] += 1;
    }
    Object.assign(child, facts).status = status;
  }
}

/** Where in the tree the children of that parent and phase go. */
function fold(parent, title) {
  if (!title) return parent;
  parent.folds ??= new Map();
  if (!parent.folds.has(title)) {
    parent.folds.set(title, { title, below: [] });
    parent.below.push(parent.folds.get(title));
  }
  return parent.folds.get(title);
}

function sum(before, more) {
  const isUnpriced = before?.costUsd == null && more.costUsd == null;
  const add = (name) => (before?.[name] ?? 0) + (more[name] ?? 0);
  return {
    inputTokens: add("inputTokens"),
    outputTokens: add("outputTokens"),
    costUsd: isUnpriced ? null : add("costUsd"),
  };
}
