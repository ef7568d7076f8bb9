// Makes each fix on a branch of its own, and has a second child check it there.
// Your checkout is not touched.
//
//   volery run examples/fix.js --args '["Handle an empty list in mean()"]' --allow write,shell --model PROVIDER/ID
const jobs = args ?? ["Correct the spelling mistakes in README.md"];
const schema = {
  type: "object",
  properties: { evidence: { type: "string" }, works: { type: "boolean" } },
  required: ["evidence", "works"],
};

async function fixAndCheck(job, index) {
  const words = job.toLowerCase().match(/[a-z0-9]+/g) ?? [];
  const branch = `fix/${[index + 1, ...words.slice(0, 5)].join("-")}`;
  const there = { isolation: "worktree", branch, label: branch };
  try {
    await agents.run(`${job}\nChange no more than that needs.`, { ...there, phase: "Fix" });
    const verdict = await agents.run(
      `Someone says that this is done: ${job}\nCheck it, and run the tests if there are any. Change nothing.`,
      { ...there, phase: "Check", schema, tools: ["read", "glob", "grep", "shell"] },
    );
    return { job, branch, ...verdict };
  } catch (error) {
    if (!(error instanceof SwarmAgentError)) throw error;
    return { job, branch, evidence: error.message, works: false };
  }
}

return await Promise.all(jobs.map(fixAndCheck));
