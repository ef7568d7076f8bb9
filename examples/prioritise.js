// Rates items in parallel, while one session keeps a running top three as the ratings come in.
//
//   volery run examples/prioritise.js --args '["Login fails", "Typo in footer"]' --model PROVIDER/ID
const items = args ?? ["Checkout fails on Safari", "The footer has a typo", "Exports take ten minutes"];
const rating = {
  type: "object",
  properties: { impact: { type: "string" }, urgency: { type: "integer", minimum: 1, maximum: 5 } },
  required: ["impact", "urgency"],
};
const ranking = { type: "array", items: { type: "string" }, maxItems: 3 };

const prioritiser = await agents.session(
  "You keep the three most urgent items. After each new one, give them, most urgent first.",
  { phase: "Rank", tools: [] },
);
let top = [];
await Promise.all(
  items.map(async (item) => {
    const rated = await agents.run(`Rate this for a product team: ${JSON.stringify(item)}`, {
      phase: "Rate",
      schema: rating,
      tools: [],
    });
    // A session's turns run in the order they were sent, so the last to end has seen every item.
    top = await prioritiser.send(JSON.stringify({ item, ...rated }), { schema: ranking });
    log(`Most urgent so far: ${top[0]}`);
  }),
);
await prioritiser.close();
return top;
