// The Vercel AI SDK 7: streamText and generateText, with its OpenAI, Anthropic and Google providers.
import { createRequire } from "node:module";
import { createInterface } from "node:readline";
import { createAnthropic } from "@ai-sdk/anthropic";
import { createGoogle } from "@ai-sdk/google";
import { createOpenAI } from "@ai-sdk/openai";
import { generateText, jsonSchema, streamText } from "ai";

const { version } = createRequire(`${process.cwd()}/`)("ai/package.json");
const providers = {
  openai_chat: (options) => createOpenAI(options).chat,
  openai_responses: (options) => createOpenAI(options).responses,
  anthropic: createAnthropic,
  gemini: createGoogle,
};

async function ask({ base_url, dialect, model, messages, stream, tools }) {
  const declared = tools.map((name) => [name, { inputSchema: jsonSchema({ type: "object" }) }]);
  const provider = providers[dialect]({ baseURL: base_url, apiKey: "no-key" });
  const options = { model: provider(model), messages, maxRetries: 0 };
  options.tools = Object.fromEntries(declared);
  const result = stream ? streamText({ ...options, onError() {} }) : await generateText(options);
  // This SDK does not throw from a stream. Errors arrive as parts, and bad calls are marked.
  for await (const part of stream ? result.stream : []) if (part.type === "error") throw part.error;
  const calls = (await result.toolCalls).filter((call) => !call.providerExecuted);
  for (const call of calls) if (call.invalid) throw call.error;
  const { inputTokens, outputTokens } = await result.usage;
  return {
    text: await result.text,
    tool_calls: calls.map((call) => ({ name: call.toolName, input: call.input })),
    finish_reason: await result.finishReason,
    usage: { input_tokens: inputTokens, output_tokens: outputTokens },
  };
}

for await (const line of createInterface({ input: process.stdin })) {
  const failed = (error) => ({ error: error instanceof Error ? String(error) : error });
  const reply = await ask(JSON.parse(line)).catch(failed);
  console.log(JSON.stringify({ ...reply, version }));
}
