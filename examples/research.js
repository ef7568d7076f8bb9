// Writes a report from sources, keeping only the quotes that the script itself finds in them.
// A source is a file in the workspace, or a web address (with --allow network).
//
//   volery run examples/research.js --args '{"question": "…", "sources": ["https://…"]}' --allow network --model PROVIDER/ID
const { question = "What is this project for?", sources = ["README.md"] } = args ?? {};
const schema = {
  type: "array",
  maxItems: 5,
  items: {
    type: "object",
    properties: { claim: { type: "string" }, quote: { type: "string", minLength: 10 } },
    required: ["claim", "quote"],
  },
};
const squeeze = (text) => text.replace(/\s+/g, " ").trim();

async function evidenceIn(source) {
  const text = await (/^https?:/i.test(source) ? tools.web_fetch({ url: source }) : tools.read({ path: source }));
  const claims = await agents.run(
    `${text.slice(0, 100_000)}\n\nWhat does the text above say on this question? ${question}\n` +
      "Back each claim with a quote, word for word.",
    { phase: "Read", label: source, schema, tools: [] },
  );
  const page = squeeze(text);
  return claims.map((claim) => ({ source, ...claim, verified: page.includes(squeeze(claim.quote)) }));
}

const claims = (await Promise.all(sources.map(evidenceIn))).flat();
const evidence = claims.filter((claim) => claim.verified);
const dropped = claims.length - evidence.length;
log(`${evidence.length} quotes verified, ${dropped} dropped`);
if (!evidence.length) return { report: "The sources hold no answer.", evidence, dropped };

// The writer cites by number, so that every quote in the result is one that was verified.
const numbered = evidence.map(({ claim }, index) => `[${index + 1}] ${claim}`).join("\n");
const report = await agents.run(`${question}\nAnswer from these claims alone, citing them by number.\n${numbered}`, {
  phase: "Write",
  tools: [],
});
return { report, evidence, dropped };
