// Runs a tool loop on each wire through the gateway, and prints what the Vercel AI SDK made of it.
import { createAnthropic } from "@ai-sdk/anthropic";
import { createGoogleGenerativeAI } from "@ai-sdk/google";
import { createOpenAI } from "@ai-sdk/openai";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const at = (path) => ({ apiKey: "unused", baseURL: process.env.GATEWAY + path });
const models = [
  createOpenAI(at("/v1")).chat("m"),
  createOpenAI(at("/v1")).responses("m"),
  createAnthropic(at("/v1"))("m"),
  createGoogleGenerativeAI(at("/v1beta"))("m"),
];
const tides = tool({ inputSchema: z.object({ port: z.string() }), execute: () => "noon" });

globalThis.AI_SDK_LOG_WARNINGS = false;
for (const model of models) {
  for (const run of [generateText, streamText]) {
    const result = await run({
      model,
      prompt: "When is high tide?",
      tools: { tides },
      stopWhen: stepCountIs(3),
      maxRetries: 0,
      providerOptions: { openai: JSON.parse(process.env.OPENAI_OPTIONS) },
      onError: ({ error }) => console.log(JSON.stringify(String(error))),
    });
    const usage = await result.totalUsage;
    console.log(JSON.stringify([await result.text, await result.finishReason, usage.outputTokens]));
  }
}
