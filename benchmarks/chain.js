// One child after another. Each question is made from the answer before it.
const schema = {
  type: "object",
  properties: { double: { type: "integer" } },
  required: ["double"],
};
const doubles = [];
for (let number = 0; number < args.n; number = doubles.at(-1) / 2 + 1) {
  doubles.push((await agents.run(`Double the number #${number}`, { schema })).double);
}
return doubles;
