// `n` children that each get one order (see model.py): all at once, or through a pool of workers.
const { n, order = "bytes 1", workers = n } = args;
let begun = 0;
let done = 0;
async function worker() {
  while (begun < n) {
    await agents.run(`Child ${begun++}. Order: ${order}`);
    done++;
  }
}
await Promise.all(Array.from({ length: workers }, worker));
return done;
