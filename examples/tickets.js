// Sorts support tickets. The rows of tickets.csv are made up.
//
//   volery run examples/tickets.js --args @examples/tickets.csv --out sorted.csv

const schema = {
  type: "object",
  properties: {
    team: { enum: ["billing", "bugs", "accounts", "other"] },
    urgent: { type: "boolean" },
  },
  required: ["team", "urgent"],
  additionalProperties: false,
};

if (!Array.isArray(args) || !args.every((ticket) => ticket?.text !== undefined)) {
  throw new Error("Give --args a table with a column named text, such as @examples/tickets.csv");
}

async function sort(ticket) {
  const prompt = `Which team should take this support ticket, and is it urgent?\n\n${ticket.text}`;
  try {
    // A ticket is a stranger's text, so its reader gets no tools.
    return { ...ticket, ...(await agents.run(prompt, { schema, label: ticket.id, tools: [] })) };
  } catch (error) {
    if (error.name !== "SwarmAgentError") throw error;
    return { ...ticket, error: error.message };
  }
}

phase("Sort");
return Promise.all(args.map(sort));
