// The surface that agents.d.ts describes.

const OPTIONS = [
  ...["label", "model", "thinking", "fastMode", "agentId", "schema", "phase", "timeoutSeconds"],
  ...["tools", "key", "isolation", "branch", "base", "placement"],
];

let currentPhase = null;
let maxPrompt;

function checkText(text, what) {
  if (typeof text === "string") return text;
  const found = text instanceof BasePromise ? "a promise: await it" : show(text).slice(0, 80);
  throw mistake(`${what} must be a string, not ${found}`);
}

function checkObject(value, what) {
  if (value === undefined || (typeof value === "object" && !Array.isArray(value)))
    return value ?? {};
  throw mistake(`${what} must be an object, not ${show(value).slice(0, 80)}`);
}

function checkOptions(options) {
  const checked = checkObject(options, "the options");
  for (const name of Object.keys(checked)) {
    if (!OPTIONS.includes(name)) {
      throw mistake(`unknown option "${name}"; the options are ${OPTIONS.join(", ")}`);
    }
  }
  return checked;
}

function turn(prompt, options) {
  // The host's limit counts characters, of one or two units each. It decides the close cases.
  if (checkText(prompt, "the prompt").length > 2 * maxPrompt) {
    const limit = String(maxPrompt).replace(/\B(?=(\d{3})+$)/g, ",");
    const refusal = new SwarmRefusedError(`The prompt is over the limit of ${limit} characters.`);
    mistakes.add(refusal);
    throw refusal;
  }
  return { prompt, options, phase: currentPhase };
}

function reply({ value, spent }) {
  countTokens(spent);
  return value;
}

const openSession = (session) => ({
  send: (input, options) =>
    request("session.send", () => ({ session, ...turn(input, checkOptions(options)) }), reply),
  close: () =>
    request(
      "session.close",
      () => ({ session }),
      () => undefined,
    ),
});

const agents = {
  run: (prompt, options) => request("agent", () => turn(prompt, checkOptions(options)), reply),
  session: (system, options) =>
    request(
      "session.open",
      () => ({ system: checkText(system, "the system prompt"), options: checkOptions(options) }),
      openSession,
    ),
};

function toolbox(names) {
  const tools = {};
  for (const name of names) {
    tools[name] = (params) =>
      request("tool", () => ({ name, params: checkObject(params, `the input of tools.${name}`) }));
  }
  return new Proxy(tools, {
    get(_, name) {
      // `await` and JSON.stringify look for these on anything.
      if (name in tools || typeof name === "symbol" || name === "then" || name === "toJSON") {
        return tools[name];
      }
      throw mistake(`there is no tool "${name}"; this script has ${names.join(", ") || "none"}`);
    },
  });
}

function installSurface(program, declarations) {
  maxPrompt = program.max_prompt;
  if (program.agents) globalThis.agents = agents;
  Object.assign(globalThis, {
    args: parse(program.args),
    tools: toolbox(program.tools),
    phase(title) {
      currentPhase = show(title);
      note("phase", { title: currentPhase });
    },
    log: (...values) => note("log", { message: showAll(values) }),
    API: {
      read(name) {
        if (name === "agents.d.ts") return declarations;
        throw mistake(`API.read knows only "agents.d.ts", not ${show(name)}`);
      },
    },
  });
}
