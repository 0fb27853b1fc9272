// Plays each reply on standard input to AG-UI's HttpAgent, and then sends a next message.
import { readFileSync } from "node:fs";
import { HttpAgent } from "@ag-ui/client";

const NOTHING = ["RUN_STARTED", "RUN_FINISHED"]
  .map((type) => `data: ${JSON.stringify({ type, threadId: "t", runId: "r" })}\n\n`)
  .join("");

async function play(reply) {
  const requests = [], calls = [], warnings = [];
  let error = null, end;
  console.warn = (text) => warnings.push(text); // it warns of what it strips or cannot place
  console.error = () => {};
  const fetch = async (_, { body }) => {
    requests.push(JSON.parse(body));
    return requests.length === 1 ? new Response(reply.body, reply) : new Response(NOTHING);
  };
  const agent = new HttpAgent({ url: "http://127.0.0.1/", fetch });
  agent.addMessage({ id: "u1", role: "user", content: "hi" });
  await agent
    .runAgent({}, {
      onToolCallEndEvent: (call) => void calls.push([call.toolCallName, call.toolCallArgs]),
      onRunFinishedEvent: ({ event }) => void (end = event),
      onRunErrorEvent: ({ event }) => void (error = `${event.code}: ${event.message}`),
    })
    .catch((thrown) => (error ??= `thrown: ${thrown.message}`));
  const messages = structuredClone(agent.messages);
  const open = messages
    .flatMap((message) => message.toolCalls ?? [])
    .filter((call) => end && !messages.some((message) => message.toolCallId === call.id));
  for (const { id } of open) {
    agent.addMessage({ id: `r-${id}`, role: "tool", toolCallId: id, content: "done" });
  }
  if (!open.length) agent.addMessage({ id: "u2", role: "user", content: "more" });
  await agent.runAgent();
  const joined = (role) => messages.filter((m) => m.role === role).map((m) => m.content ?? "").join("");
  return {
    error: warnings[0] ?? error,
    finish: end?.result.finishReason,
    text: joined("assistant"),
    thinking: joined("reasoning"),
    calls,
    links: messages.flatMap((m) => m.metadata?.citations ?? []).flatMap((each) => each.url ?? []),
    tokens: [end?.usage?.[0].inputTokens, end?.usage?.[0].outputTokens],
    next: requests[1],
  };
}

const seen = [];
for (const reply of JSON.parse(readFileSync(0, "utf8"))) seen.push(await play(reply));
process.stdout.write(JSON.stringify(seen));
