// Asks the gateway what to show, shows it, and reports a click: `node recommend.mjs [URL]`. Needs Node 18 or later.
const gateway = process.argv[2] ?? "http://127.0.0.1:8000";
const token = process.env.LINUCB_GATEWAY__TOKEN;
const baseline = ["sport", "science"]; // what the page would show without the bandit
const timeoutMs = Number(process.env.TIMEOUT_MS ?? 500);

async function post(path, body) {
  const response = await fetch(gateway + path, {
    method: "POST",
    headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(timeoutMs + 1000), // longer than the gateway's, so that its fallback arrives
  });
  const reply = await response.json();
  if (!response.ok) throw new Error(`${response.status}: ${reply.error.message}`);
  return reply;
}

// The gateway returns the baseline if the service is slow or down. The catch is for when the gateway itself fails.
const request = { features: [0.1, 0, 0.7, 0.2, 0, 1], baseline, timeout_ms: timeoutMs };
const answer = await post("/v1/recommend", request).catch((error) => {
  console.error("no recommendation:", error.message);
  return { arm: baseline[0], fallback: true };
});
console.log(answer.fallback ? "show the baseline" : "show", answer.arm);

// A real page keeps event_id and arm in its link, and sends this when the reader clicks. Sending it twice is safe.
if (answer.event_id) {
  await post("/v1/rewards", { event_id: answer.event_id, arm: answer.arm, reward: 1 });
  console.log("clicked", answer.arm);
}
