// A script is JavaScript or TypeScript with top-level `await`; what it `return`s (JSON) is its
// result. No imports, files or network: use `tools`. Unfinished children die when it ends.
//
// Fan out (calls past the concurrency cap wait their turn; allSettled keeps partial results):
//   const files = await tools.glob({ pattern: "src/**/*.py" });
//   const notes = await Promise.all(files.map(f => agents.run(`Review ${f}`, { label: f })));
// Gate loop (always bound it):
//   const schema = { type: "object", properties: { ok: { type: "boolean" } }, required: ["ok"] };
//   for (let round = 0; round < 3; round++) {
//     const draft = await agents.run("Draft the release note");
//     if ((await agents.run<{ ok: boolean }>(`Ready? ${draft}`, { schema })).ok) return draft;
//   }
// First completion:
//   return await Promise.any(["logs", "code"].map(w => agents.run(`Find the cause in the ${w}`)));

interface AgentOptions {
  label?: string;
  phase?: string;
  /** JSON Schema. The call then gives the validated value instead of text. */
  schema?: object | boolean;
  /** "provider/id" or an alias. */
  model?: string;
  agentId?: string;
  thinking?: "off" | "minimal" | "low" | "medium" | "high" | "xhigh" | "max";
  fastMode?: boolean | "auto";
  timeoutSeconds?: number;
  /** Narrows the child's tools. */
  tools?: string[];
  /** Tells like calls apart when results are reused. */
  key?: string;
  /** Its own git worktree on `branch`, from `base`, committed when it ends. */
  isolation?: "worktree";
  branch?: string;
  base?: string;
  placement?: "local" | `cloud:${string}`;
}
interface Ask {
  <T = any>(prompt: string, options: AgentOptions & { schema: object | boolean }): Promise<T>;
  (prompt: string, options?: AgentOptions): Promise<string>;
}
declare const agents: {
  /** A child that sees only this prompt. Rejects with SwarmAgentError if it fails. */
  run: Ask;
  /** A child that remembers its turns, which run in order. */
  session(system: string, options?: AgentOptions): Promise<{ send: Ask; close(): Promise<void> }>;
};
declare class SwarmAgentError extends Error {
  runId: string;
  status: "failed" | "killed" | "timeout";
  result: string;
  schemaError?: string;
}
/** A cap was reached, or a setting is wrong. */
declare class SwarmRefusedError extends Error {}
/** `code` is "approval_required" for a tool that was not granted. */
declare class ToolError extends Error { code: string }

declare const args: any;
/** Progress for whoever watches. Later children are grouped under the title. */
declare function phase(title: string): void;
declare function log(message: unknown): void;

/** No model request. Paths are in the workspace. Test for one with `"shell" in tools`. */
declare const tools: {
  read(p: { path: string; offset?: number; limit?: number }): Promise<string>;
  glob(p: { pattern: string }): Promise<string[]>;
  grep(p: { pattern: string; path?: string; glob?: string }): Promise<{ path: string; line: number; text: string }[]>;
  write(p: { path: string; content: string }): Promise<unknown>;
  edit(p: { path: string; oldText: string; newText: string; replaceAll?: boolean }): Promise<unknown>;
  shell(p: { command: string; timeoutSeconds?: number }): Promise<{ exitCode: number; stdout: string; stderr: string }>;
  web_fetch(p: { url: string }): Promise<string>;
  sessions_spawn(
    p: { task: string; collect?: boolean; outputSchema?: object; groupId?: string; runTimeoutSeconds?: number }
      & Pick<AgentOptions, "label" | "agentId" | "model" | "thinking" | "fastMode" | "placement">,
  ): Promise<{ status: "accepted"; runId: string; sessionKey: string } | { status: "forbidden" | "error"; error: string }>;
  /** Returns once any id is complete. */
  agents_wait(p: { ids: string[]; timeoutSeconds?: number }): Promise<{
    completed: {
      runId: string; status: "done" | SwarmAgentError["status"]; result: string; sessionKey: string;
      structured?: any; error?: string; schemaError?: string; label?: string;
      usage?: { inputTokens: number; outputTokens: number };
    }[];
    pending: string[];
    errors?: { runId: string; error: "not_found" | "not_owner" }[];
  }>;
  [mcpTool: string]: (p: any) => Promise<any>;
};

// Claude Code workflows: a failure becomes null.
declare function agent<T = any>(
  prompt: string,
  options?: AgentOptions & { effort?: AgentOptions["thinking"]; agentType?: string; stallMs?: number },
): Promise<T | null>;
declare function parallel<T>(thunks: (() => T | Promise<T>)[]): Promise<(T | null)[]>;
declare function pipeline<I>(items: I[], ...stages: ((previous: any, item: I, index: number) => unknown)[]): Promise<any[]>;
declare function workflow(name: string, args?: unknown): Promise<any>;
/** In tokens. */
declare const budget: { total: number | null; spent(): number; remaining(): number };

declare const API: { read(name: "agents.d.ts"): string };
declare const console: Record<"log" | "info" | "debug" | "warn" | "error", (...values: unknown[]) => void>;
declare function setTimeout(callback: (...values: any[]) => void, ms?: number, ...values: unknown[]): number;
declare function clearTimeout(id?: number): void;
declare function structuredClone<T>(value: T): T;
