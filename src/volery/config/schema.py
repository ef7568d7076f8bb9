"""The shape of the settings file. docs/settings.md describes each key."""

from typing import Annotated, Literal, TypeAlias

import msgspec

from volery.config.accounts import Account, HandoffSettings
from volery.config.channels import Channels
from volery.config.placement import Placement
from volery.config.section import Amount, Count, Section
from volery.records.messages import FastMode, Thinking

Price: TypeAlias = Annotated[float, msgspec.Meta(ge=0)]
Api: TypeAlias = Literal["openai-completions", "openai-responses", "anthropic-messages"]
Permission: TypeAlias = Literal["allow", "ask", "deny"]


class Cost(Section):
    """US dollars for a million tokens."""

    input: Price
    output: Price
    cache_read: Price | None = None
    cache_write: Price | None = None


class ModelEntry(Section):
    id: str
    context_window: Count | None = None
    max_tokens: Count | None = None
    cost: Cost | None = None
    tools: bool | None = None


class Provider(Section):
    """Under the name of a built-in provider, the keys that are set replace its own."""

    base_url: str | None = None
    api: Api | None = None
    api_key: str | None = None
    api_key_env: str | None = None
    headers: dict[str, str] = {}
    stall_seconds: Amount | None = None
    models: list[ModelEntry] = []


class Models(Section):
    providers: dict[str, Provider] = {}
    aliases: dict[str, str] = {}


class SwarmSettings(Section):
    enabled: bool | None = None
    max_concurrent: Count | None = None
    max_children_per_group: Count | None = None
    max_total_per_group: Count | None = None
    wait_timeout_seconds_max: Count | None = None
    default_agent_id: str | None = None
    max_tokens: Count | None = None
    max_cost_usd: Amount | None = None


class CodeModeSettings(Section):
    enabled: bool | None = None
    timeout_ms: Count | None = None
    memory_limit_bytes: Count | None = None
    max_output_bytes: Count | None = None
    max_pending_tool_calls: Count | None = None


class AgentTools(Section):
    swarm: bool | SwarmSettings | None = None
    code_mode: bool | CodeModeSettings | None = None
    policy: dict[str, Permission] = {}


class WebFetch(Section):
    allow_hosts: list[str] = []


class Shell(Section):
    timeout_seconds: Count = 600
    env: dict[str, str] = {}
    readable: list[str] = []


class Tools(AgentTools):
    web_fetch: WebFetch = msgspec.field(default_factory=WebFetch)
    shell: Shell = msgspec.field(default_factory=Shell)


class Subagents(Section):
    allow_agents: list[str] | None = None


class DefaultSubagents(Subagents):
    max_spawn_depth: Count = 1
    max_children_per_agent: Count = 5
    archive_after_minutes: Count = 60
    run_timeout_seconds: Count | None = None
    max_concurrent: Count = 1000


class AgentTraits(Section):
    model: str | None = None
    instructions: str | None = None
    thinking: Thinking | None = None
    fast_mode: FastMode | None = None
    max_turns: Count | None = None


class AgentDefaults(AgentTraits):
    subagents: DefaultSubagents = msgspec.field(default_factory=DefaultSubagents)


class AgentEntry(AgentTraits):
    id: str = ""
    default: bool = False
    tools: AgentTools = msgspec.field(default_factory=AgentTools)
    subagents: Subagents = msgspec.field(default_factory=Subagents)


class Agents(Section):
    defaults: AgentDefaults = msgspec.field(default_factory=AgentDefaults)
    listed: list[AgentEntry] = msgspec.field(default=[], name="list")
    entries: dict[str, AgentEntry] = {}


class McpServer(Section):
    """In the shape of an entry of `.mcp.json`."""

    type: Literal["stdio", "http", "sse"] | None = None
    command: str | None = None
    args: list[str] = []
    env: dict[str, str] = {}
    cwd: str | None = None
    url: str | None = None
    headers: dict[str, str] = {}
    timeout: Count | None = None


class Settings(Section):
    models: Models = msgspec.field(default_factory=Models)
    agents: Agents = msgspec.field(default_factory=Agents)
    tools: Tools = msgspec.field(default_factory=Tools)
    mcp_servers: dict[str, McpServer] = {}
    accounts: dict[str, Account] = {}
    handoff: HandoffSettings = msgspec.field(default_factory=HandoffSettings)
    channels: Channels = msgspec.field(default_factory=Channels)
    placement: Placement = msgspec.field(default_factory=Placement)
