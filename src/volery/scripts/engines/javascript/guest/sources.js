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
  const shift = file.shifts[index] ?? 0;
  const mark = marks?.findLast(([start]) => start + shift < column) ?? marks?.[0];
  return `${file.name}:${mark ? mark[1] : index + 1}`;
}

function frameAt(line, column) {
  const at = place(line, column);
  return at ? `    at ${at}\n` : "";
}

BaseError.stackTraceLimit = 16;
BaseError.prepareStackTrace = (_, frames) => {
  let stack = "";
  for (const frame of frames) {
    if (frame.getFileName() === "<input>")
      stack += frameAt(frame.getLineNumber(), frame.getColumnNumber());
  }
  return stack;
};

/** The caller's stack in QuickJS's own words, which costs far less. Few are ever read. */
function rawStack() {
  const prepare = BaseError.prepareStackTrace;
  BaseError.prepareStackTrace = undefined;
  const { stack } = new BaseError();
  BaseError.prepareStackTrace = prepare;
  return stack;
}

function readStack(raw = "") {
  const positions = [...raw.matchAll(/<input>:(\d+):(\d+)/g)];
  return positions.map(([, line, column]) => frameAt(+line, +column)).join("");
}

/** An error as a person should see it. */
function describe(error) {
  if (!(error instanceof BaseError)) return `Uncaught ${show(error)}`;
  // What Promise.any rejects with has no message of its own.
  if (error instanceof AggregateError && !error.message && error.errors.length) {
    return `AggregateError: all ${error.errors.length} failed, the first with ${show(error.errors[0])}`;
  }
  const frames = new Set(String(error.stack ?? "").split("\n"));
  return [`${error.name}: ${error.message}`, ...frames].join("\n").trimEnd();
}

/** A function that takes `names` and returns the script as an async function. */
function compile(name, source, sourceMap, names = "") {
  const text = source.replace(/^\uFEFF?(#!.*)?/, "");
  const lines = text.replaceAll("\r\n", "\n").replaceAll("\r", "\n").split("\n");
  const file = { name, firstLine: nextLine, lineCount: lines.length, sourceMap, shifts: [] };
  files.push(file);
  nextLine += lines.length + 1;
  const head = `(${names}) => async function () {"use strict";${"\n".repeat(file.firstLine - 1)}`;
  const build = (body) => evaluate(`${head}${body.join("\n")}\n}`);
  const script = buildWithoutExports(lines, file, build);
  if (text.length > MAX_LANDMARKED_LENGTH) return script;
  return buildWithLandmarks(lines, file, build) ?? script;
}

const EXPORT = /\bexport(?=\s+(?:const|let|var|async|function|class)\b)|\bexport\s*\{\s*\}/;
const IMPORT = /^\s*import\b/;

/** Blanks an `export` only where the parser stops at one, so those in prompts are safe. */
function buildWithoutExports(lines, file, build) {
  for (;;) {
    try {
      return build(lines);
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
      const stoppedAt = (pattern) =>
        lines.findIndex(
          (text, index) =>
            pattern.test(text) && error.stack.includes(` ${place(file.firstLine + index, 1)}\n`),
        );
      const index = error.message.includes("export") ? stoppedAt(EXPORT) : -1;
      if (index >= 0) {
        lines[index] = lines[index].replace(EXPORT, (text) => " ".repeat(text.length));
        continue;
      }
      if (stoppedAt(IMPORT) >= 0) error.message = "a script cannot import modules";
      else if (error.message.endsWith(": ''")) error.message = "the script ends too soon";
      throw error;
    }
  }
}

// QuickJS records a position only at a call, an operator or an expression statement, so a failing
// `const n = a.b.c` would be blamed on an earlier line. Such statements get a landmark: one of
// those that does nothing. Each holds `${}`, so that it cannot compile inside a template's text.
const DECLARATION = /^\s*(?=(?:const|let)\s+[\w$[{])/;
const OPERAND =
  /^\s*(?:(?:\}\s*)?(?:else\s+)?(?:if|while|switch)\s*\(|return\s+(?=[\w$[{(`!])|for\s*\((?:const|let)\s[\w$\s,:[\]{}]+?\sof\s)/;
const MAX_LANDMARK_TRIES = 50;
const MAX_LANDMARKED_LENGTH = 256 * 1024; // each try compiles the whole script

function withLandmark(text, index, lines) {
  if (lines[index - 1]?.endsWith("\\")) return text;
  if (DECLARATION.test(text)) return text.replace(DECLARATION, (start) => start + '"${}";');
  return text.replace(OPERAND, (start) => start + '"${}"===0?0:');
}

function buildWithLandmarks(lines, file, build) {
  const marked = lines.map(withLandmark);
  const { sourceMap } = file;
  file.sourceMap = null;
  try {
    for (let tries = 0; tries < MAX_LANDMARK_TRIES; tries++) {
      try {
        const script = build(marked);
        file.shifts = marked.map((text, index) => text.length - lines[index].length);
        return script;
      } catch (error) {
        let index = /:(\d+)\n/.exec(error.stack)?.[1] - 1;
        if (marked[index] === lines[index]) return undefined;
        // That line is text, and so are the next ones, at least up to a backtick or `${`.
        do marked[index] = lines[index];
        while (!/`|\$\{/.test(lines[index]) && ++index < lines.length);
      }
    }
  } finally {
    file.sourceMap = sourceMap;
  }
}
