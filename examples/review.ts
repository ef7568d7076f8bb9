// Reviews files, has a second child challenge each finding, and writes up those that stand.
//
//   volery run examples/review.ts --args '{"files": "src/**/*.py"}' --model PROVIDER/ID
interface Finding {
  line: number;
  problem: string;
}

const findings = {
  type: "array",
  maxItems: 5,
  items: {
    type: "object",
    properties: { line: { type: "integer" }, problem: { type: "string" } },
    required: ["line", "problem"],
  },
};
const verdict = {
  type: "object",
  properties: { reason: { type: "string" }, isReal: { type: "boolean" } },
  required: ["reason", "isReal"],
};

async function survivors(path: string): Promise<string[]> {
  const found = await agents.run<Finding[]>(`Read ${path} and list its bugs, if it has any.`, {
    phase: "Review",
    label: path,
    schema: findings,
  });
  const challenged = found.map(async ({ line, problem }) => {
    const claim = `${path}:${line}: ${problem}`;
    const { isReal } = await agents.run(`Read the code, and try to refute this claim.\n${claim}`, {
      phase: "Challenge",
      label: `${path}:${line}`,
      schema: verdict,
    });
    return isReal ? [claim] : [];
  });
  return (await Promise.all(challenged)).flat();
}

const paths = await tools.glob({ pattern: args?.files ?? "**/*.py" });
// One file's failure does not cost the others, and the report says which were left out.
const reviews = await Promise.allSettled(paths.map(survivors));
const confirmed = reviews.flatMap((review) => (review.status === "fulfilled" ? review.value : []));
const unreviewed = paths.filter((_, index) => reviews[index].status === "rejected");
log(`${confirmed.length} findings stand`);

const report = confirmed.length
  ? await agents.run(`Merge these findings into a short report, worst first.\n${confirmed.join("\n")}`, {
      phase: "Synthesise",
      tools: [],
    })
  : `No bugs were confirmed in ${paths.length - unreviewed.length} files.`;
return unreviewed.length ? `${report}\n\nNot reviewed: ${unreviewed.join(", ")}` : report;
