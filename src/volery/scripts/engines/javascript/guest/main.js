// The host's one way in. A snapshot holds the prelude that made it, so the shapes of these
// messages, and of what `drain` returns, have to stay as they are.

let script;

const commands = {
  load(program, sourceMap, declarations) {
    installSurface(program, declarations);
    if (program.agents) installWorkflows(program);
    script = compile(program.name, program.source, sourceMap)();
  },
  start: () => script().then(finish).catch(fail),
  deliver: (answers) => answers.forEach(settle),
};

function hook(message) {
  if (message === undefined) return drain();
  try {
    const [command, ...params] = parse(message);
    commands[command](...params);
  } catch (error) {
    fail(error);
  }
}
