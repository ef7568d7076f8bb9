// The dialect of Claude Code workflows.

const WORKFLOW_OPTIONS = [...OPTIONS, "agentType", "stallMs"];
const META = /^\s*export\s+const\s+meta\b/m;
const ignoredOptions = new Set();

function agent(prompt, options) {
  return request("agent", () => turn(prompt, translate(options)), reply, SwarmAgentError);
}

/** Claude Code ignores options that it does not know, and published workflows count on that. */
function translate(options) {
  const known = {};
  for (const [name, value] of Object.entries(checkObject(options, "the options"))) {
    if (name === "effort") known.thinking ??= value;
    else if (WORKFLOW_OPTIONS.includes(name)) known[name] = value;
    else if (!ignoredOptions.has(name)) {
      ignoredOptions.add(name);
      warn(`agent() ignores its unknown option "${name}"`);
    }
  }
  return known;
}

/** A failure becomes null. A cap or a wrong call would fail every item alike, so it is thrown. */
async function orNull(work, what, index) {
  try {
    return await work();
  } catch (error) {
    if (mistakes.has(error) || isOutOfMemory(error)) throw error;
    if (!(error instanceof SwarmAgentError)) warn(`${what}[${index}] is null: ${describe(error)}`);
    return null;
  }
}

function checkFunctions(list, message) {
  if (!Array.isArray(list) || list.some((item) => typeof item !== "function"))
    throw mistake(message);
}

async function parallel(thunks) {
  checkFunctions(thunks, "parallel takes an array of functions, such as () => agent(...)");
  return BasePromise.all(thunks.map((thunk, index) => orNull(thunk, "parallel", index)));
}

async function pipeline(items, ...stages) {
  if (!Array.isArray(items)) throw mistake("pipeline takes an array of items first");
  checkFunctions(stages, "each stage of a pipeline must be a function");
  const flow = async (item, index) => {
    let value = item;
    for (const stage of stages) {
      if (value === null) break;
      value = await stage(value, item, index);
    }
    return value;
  };
  return BasePromise.all(
    items.map((item, index) => orNull(() => flow(item, index), "pipeline", index)),
  );
}

const savedWorkflows = new Map();

async function workflow(reference, input) {
  const name = checkText(reference?.scriptPath ?? reference, "the name of a workflow");
  const source = await request("workflow", () => ({ name }));
  if (!savedWorkflows.has(source)) {
    const file = /\.m?js$/.test(name) ? name : `${name}.js`;
    try {
      savedWorkflows.set(source, compile(file, source, null, "args, workflow"));
    } catch (error) {
      mistakes.add(error);
      throw error;
    }
  }
  return savedWorkflows.get(source)(input, nestedWorkflow)();
}

async function nestedWorkflow() {
  throw mistake("workflows nest only one level deep");
}

function installWorkflows({ source, max_tokens: total }) {
  const budget = {
    total,
    spent: () => tokensSpent,
    remaining: () => (total === null ? Infinity : Math.max(0, total - tokensSpent)),
  };
  Object.assign(globalThis, { agent, parallel, pipeline, workflow, budget });
  // A workflow that was given nothing expects undefined.
  if (META.test(source)) globalThis.args ??= undefined;
}
