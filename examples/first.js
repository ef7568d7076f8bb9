// Searches in several ways at once, and takes the first answer that comes with evidence.
// The other children are killed when the script returns.
//
//   volery run examples/first.js --args '{"question": "Where are retries set?"}' --model PROVIDER/ID
const { question = "How are this project's tests run?" } = args ?? {};
const schema = {
  type: "object",
  properties: { found: { type: "boolean" }, answer: { type: "string" }, path: { type: "string" } },
  required: ["found", "answer", "path"],
};

async function search(place) {
  const { found, ...result } = await agents.run(
    `${question}\nLook only in the ${place}, and name the file that shows it.`,
    { label: place, schema, timeoutSeconds: 300 },
  );
  if (!found) throw new Error(`Nothing in the ${place}`);
  return { place, ...result };
}

try {
  return await Promise.any(["documentation", "source code", "tests"].map(search));
} catch ({ errors }) {
  throw new Error(errors.map((error) => error.message).join("; "));
}
