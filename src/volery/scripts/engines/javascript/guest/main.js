// The host's one way in. A snapshot holds the prelude that made it, so the shapes of these
// messages, and of what `drain` returns, have to stay as they are.

let script;
let inbox = [];

const commands = {
  load(program, sourceMap, declarations) {
    installSurface(program, declarations);
    if (program.agents) installWorkflows(program);
    script = compile(program.name, program.source, sourceMap)();
  },
  start: () => script().then(finish).catch(fail),
  deliver: (answers) => (inbox = answers.reverse()),
};

/** One answer a turn, so that their order decides a race, however they were batched. */
function hook(message) {
  if (message === undefined && (ending || !inbox.length)) return drain();
  try {
    if (message === undefined) settle(inbox.pop());
    else obey(...parse(message));
  } catch (error) {
    fail(error);
  }
  return "";
}

const obey = (command, ...params) => commands[command](...params);
