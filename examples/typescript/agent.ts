// An agent in TypeScript that gets its rules from `reflexion serve`, and passes on a user's correction.
// It needs no package. Run it with: npx tsx agent.ts "QUESTION" ["WHAT THE USER SAYS WAS WRONG"]

type Message = { role: "system" | "user" | "assistant"; content: string };
type Rule = { id: string; text: string; state: string };
type Brief = { policy: string; notes: string; rules: Rule[]; mark: unknown };
type Learned = { rules: Rule[]; skipped: { text: string; reason: string }[] };
type Completion = { choices: { message: Message }[] };

const {
  REFLEXION_URL = "http://127.0.0.1:8765",
  REFLEXION_AGENT_TOKEN = "",
  OPENAI_BASE_URL = "https://api.openai.com/v1",
  OPENAI_API_KEY = "",
  OPENAI_MODEL = "gpt-6-luna",
} = process.env;

async function post<Reply>(url: string, token: string, body: object): Promise<Reply> {
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  const response = await fetch(url, { method: "POST", headers, body: JSON.stringify(body) });
  if (!response.ok) throw new Error(`${url}: ${response.status} ${await response.text()}`);
  return (await response.json()) as Reply;
}

async function answer(question: string, user: string) {
  const brief = await post<Brief>(`${REFLEXION_URL}/v1/brief`, REFLEXION_AGENT_TOKEN, { messages: question, user });
  // The policy goes at the end of the system message, and the notes beside the user's.
  const prompt: Message[] = [
    { role: "system", content: `You answer the customers of a bicycle shop.\n\n${brief.policy}` },
    { role: "user", content: `${brief.notes}\n\n${question}` },
  ];
  const completion = await post<Completion>(`${OPENAI_BASE_URL}/chat/completions`, OPENAI_API_KEY, {
    model: OPENAI_MODEL,
    messages: prompt,
  });
  return { reply: completion.choices[0].message.content, mark: brief.mark };
}

async function main(question: string, correction?: string) {
  const user = "customer-17";
  const { reply, mark } = await answer(question, user);
  console.log(reply);
  if (!correction) return;

  const messages: Message[] = [
    { role: "user", content: question },
    { role: "assistant", content: reply },
  ];
  const feedback = { messages, passed: false, comment: correction, user, mark };
  const learned = await post<Learned>(`${REFLEXION_URL}/v1/feedback`, REFLEXION_AGENT_TOKEN, feedback);
  for (const rule of learned.rules) console.log(`Learned (${rule.state}): ${rule.text}`);
  console.log((await answer(question, user)).reply);
}

main(process.argv[2], process.argv[3]);
