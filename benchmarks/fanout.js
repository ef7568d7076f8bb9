// All children at once. Each is asked for the double of a number.
const schema = {
  type: "object",
  properties: { double: { type: "integer" } },
  required: ["double"],
};
const ask = (_, number) => agents.run(`Double the number #${number}`, { schema });
const results = await Promise.all(Array.from({ length: args.n }, ask));
return results.map((result) => result.double);
