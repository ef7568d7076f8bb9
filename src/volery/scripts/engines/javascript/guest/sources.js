// Compiles scripts, and tells errors where in the user's own files they arose.

const evaluate = eval;
const BaseError = Error;

// QuickJS calls all evaluated code "<input>", so each file gets its own range of line numbers.
// The lowest are left to whatever the script evaluates itself.
const files = [];
let nextLine = 10_000;

/** "FILE:LINE" for a position in evaluated code, if it is the user's. */
function place(line, column) {
  const file = files.findLast(({ firstLine }) => firstLine <= line);
  if (!file) return undefined;
  const index = Math.min(line - file.firstLine, file.lineCount - 1);
  const marks = file.sourceMap?.[index];
  const mark = marks?.findLast(([start]) => start < column) ?? marks?.[0];
  return `${file.name}:${mark ? mark[1] : index + 1}`;
}

BaseError.stackTraceLimit = 16;
BaseError.prepareStackTrace = (_, frames) => {
  let stack = "";
  for (const frame of frames) {
    if (frame.getFileName() !== "<input>") continue;
    const at = place(frame.getLineNumber(), frame.getColumnNumber());
    if (at) stack += `    at ${at}\n`;
  }
  return stack;
};

/** An error as a person should see it. */
function describe(error) {
  if (!(error instanceof BaseError)) return `Uncaught ${show(error)}`;
  const frames = new Set(String(error.stack ?? "").split("\n"));
  return [`${error.name}: ${error.message}`, ...frames].join("\n").trimEnd();
}

const EXPORT = /\bexport(?=\s+(?:const|let|var|async|function|class)\b)|\bexport\s*\{\s*\}/;
const IMPORT = /^\s*import\b/;

/** A function that takes `names` and returns the script as an async function. */
function compile(name, source, sourceMap, names = "") {
  const lines = source.replace(/^\uFEFF?(#!.*)?/, "").split(/\r\n?|\n/);
  const file = { name, firstLine: nextLine, lineCount: lines.length, sourceMap };
  files.push(file);
  nextLine += lines.length + 1;
  const head = `(${names}) => async function () {"use strict";${"\n".repeat(file.firstLine - 1)}`;
  for (;;) {
    try {
      return evaluate(`${head}${lines.join("\n")}\n}`);
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
      const at = /:(\d+)\n/.exec(error.stack)?.[1];
      // An `export` goes only where the parser stops at one, so those in prompts are safe.
      const index = lines.findIndex(
        (text, index) => EXPORT.test(text) && place(file.firstLine + index, Infinity).endsWith(`:${at}`),
      );
      if (index >= 0 && error.message.includes("export")) {
        lines[index] = lines[index].replace(EXPORT, (text) => " ".repeat(text.length));
        continue;
      }
      if (!sourceMap && IMPORT.test(lines[at - 1])) error.message = "a script cannot import modules";
      throw error;
    }
  }
}
