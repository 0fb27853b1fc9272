// Plays each reply on standard input to the class behind `useChat`, and then sends a next message.
import { readFileSync } from "node:fs";
import { AbstractChat, DefaultChatTransport } from "ai";

class Chat extends AbstractChat {}

function newState() {
  return {
    status: "ready",
    messages: [],
    pushMessage(message) { this.messages = [...this.messages, message]; },
    popMessage() { this.messages = this.messages.slice(0, -1); },
    replaceMessage(index, message) { this.messages = this.messages.with(index, message); },
    snapshot: (value) => structuredClone(value),
  };
}

async function play(reply) {
  const requests = [], calls = [];
  let finish;
  const fetch = async (_, { body }) => {
    requests.push(JSON.parse(body));
    return new Response(requests.length === 1 ? reply.body : "", reply);
  };
  const chat = new Chat({
    state: newState(),
    transport: new DefaultChatTransport({ fetch }),
    onToolCall: ({ toolCall }) => void calls.push(toolCall),
    onFinish: ({ finishReason }) => void (finish ??= finishReason),
  });
  await chat.sendMessage({ text: "hi" });
  const error = chat.error?.message ?? null;
  const { parts, metadata } = structuredClone(chat.messages[1] ?? { parts: [] });
  const open = parts.filter((part) => part.state === "input-available");
  for (const { toolCallId } of open) await chat.addToolOutput({ toolCallId, output: "done" });
  await chat.sendMessage(open.length ? undefined : { text: "more" });
  const joined = (type) => parts.filter((p) => p.type === type).map((p) => p.text).join("");
  return {
    error,
    finish: finish?.replace("tool-calls", "tool_call").replace("-", "_"),
    text: joined("text"),
    thinking: joined("reasoning"),
    calls: calls.map((call) => [call.toolName, call.input]),
    links: parts.filter((part) => part.type === "source-url").map((part) => part.url),
    tokens: [metadata?.usage?.inputTokens, metadata?.usage?.outputTokens],
    next: requests[1],
  };
}

const seen = [];
for (const reply of JSON.parse(readFileSync(0, "utf8"))) seen.push(await play(reply));
process.stdout.write(JSON.stringify(seen));
