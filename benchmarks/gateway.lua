-- The load of gateway.py, for one thread of wrk. It asks with the contexts in the file CONTEXTS, and clicks on one
-- answer in 20. If RATE is set, it sends that many contexts a second, and otherwise as many as are answered.
local ffi = require("ffi")
ffi.cdef("typedef struct { long seconds, microseconds; } moment; int gettimeofday(moment *, void *);")

local CLICK_EVERY = 20
local headers = { ["Content-Type"] = "application/json" }
local contexts, clicks, asked = {}, {}, 0
answers, rewards, failures = 0, 0, 0

function init()
  for body in io.lines(os.getenv("CONTEXTS")) do
    table.insert(contexts, wrk.format("POST", "/v1/recommend", headers, body))
  end
end

function request()
  if #clicks > 0 then
    rewards = rewards + 1
    return wrk.format("POST", "/v1/rewards", headers, '{"event_id":"' .. table.remove(clicks) .. '","reward":1}')
  end
  asked = asked + 1
  return contexts[asked % #contexts + 1]
end

function response(status, _, body)
  if status == 200 then
    answers = answers + 1
    if answers % CLICK_EVERY == 0 then table.insert(clicks, body:match('"event_id":"(.-)"')) end
  elseif status ~= 202 then
    failures = failures + 1
  end
end

-- A free connection takes the next slot of one fixed schedule, so a slow answer does not delay the next request
-- unless every connection is waiting.
local rate = tonumber(os.getenv("RATE"))
if rate then
  local clock, slot = ffi.new("moment"), nil
  function delay()
    ffi.C.gettimeofday(clock, nil)
    local now = tonumber(clock.seconds) * 1000 + tonumber(clock.microseconds) / 1000
    slot = (slot or now) + 1000 / (rate * (1 + 1 / CLICK_EVERY))
    return math.max(slot - now, 0)
  end
end

local load
function setup(thread) load = thread end

function done(summary, latency)
  local errors = summary.errors
  print(string.format(
    '{"answers": %d, "rewards": %d, "failures": %d, "seconds": %f, "median_ms": %f, "p99_ms": %f}',
    load:get("answers"), load:get("rewards"),
    load:get("failures") + errors.connect + errors.read + errors.write + errors.timeout,
    summary.duration / 1e6, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3))
end
