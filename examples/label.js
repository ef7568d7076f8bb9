// Labels and summarises each text in a folder.
//
//   volery run examples/label.js
//   volery run examples/label.js --args '{"files": "mail/*.txt", "labels": ["urgent", "later"]}'
//
// The texts in examples/feedback are model-made.
const { files = "examples/feedback/*.txt", labels = ["positive", "negative"] } = args ?? {};

const paths = await tools.glob({ pattern: files });
if (!paths.length) throw new Error(`No file in the workspace matches ${files}`);

return await Promise.all(
  paths.map(async (path) => {
    const text = await tools.read({ path });
    // The text is in the prompt, so a child needs no tools, and its request is smaller without.
    const ask = (phase, question, options) =>
      agents.run(`${text}\n${question}`, { phase, label: path, tools: [], ...options });
    const [label, summary] = await Promise.all([
      ask("Label", `Is this text ${labels.join(" or ")}?`, { schema: { enum: labels } }),
      ask("Summarise", "Summarise this text in one short sentence."),
    ]);
    return { path, label, summary };
  }),
);
