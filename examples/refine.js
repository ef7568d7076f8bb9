// Redrafts a text until a critic accepts it, for a bounded number of rounds.
//
//   volery run examples/refine.js --args '{"brief": "A release note for CHANGELOG.md"}' --model PROVIDER/ID
const { brief = "A three-sentence description of this project", rounds = 3 } = args ?? {};
const schema = {
  type: "object",
  properties: { objections: { type: "array", items: { type: "string" } }, ready: { type: "boolean" } },
  required: ["objections", "ready"],
};

let draft = await agents.run(`Write this, and reply with the text alone: ${brief}`, { phase: "Draft" });
for (let round = 1; ; round++) {
  phase(`Round ${round}`);
  const { ready, objections } = await agents.run(
    `Check this draft against its brief and the workspace.\nBrief: ${brief}\nDraft: ${draft}`,
    { label: "critic", schema },
  );
  if (ready || round >= rounds) return { ready, rounds: round, objections, draft };
  log(objections.join(" "));
  draft = await agents.run(
    `Revise the draft, and reply with the text alone.\nBrief: ${brief}\nDraft: ${draft}\n` +
      `Objections: ${objections.join("\n")}`,
    { label: "writer" },
  );
}
