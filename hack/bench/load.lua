-- wrk's own percentiles include invented samples for each stall (its correction for coordinated
-- omission), so this times real requests itself. That takes one thread per connection.
local ffi = require("ffi")
ffi.cdef("int clock_gettime(int, long *);")
local clock, threads, message, sent = ffi.new("long[2]"), {}
local function now()
  ffi.C.clock_gettime(1, clock)
  return tonumber(clock[0]) * 1e6 + tonumber(clock[1]) / 1e3
end
function setup(thread) table.insert(threads, thread) end
function init(args)
  local body = io.open(args[1]):read("*a")
  message = wrk.format("POST", "/", {["Content-Type"] = "application/json"}, body)
  patch, wrong, times = args[2], 0, {}
end
function request()
  sent = now()
  return message
end
function response(status, headers, body)
  times[#times + 1] = now() - sent
  local found = body:match('"patch":%s*"([^"]*)"')
  if status ~= 200 or not found or #found ~= #patch then wrong = wrong + 1 end
end
function done(summary)
  local e, all = summary.errors, {}
  local bad = e.connect + e.read + e.write + e.timeout
  for _, thread in ipairs(threads) do
    bad = bad + thread:get("wrong")
    for _, time in ipairs(thread:get("times")) do all[#all + 1] = time end
  end
  table.sort(all)
  local function rank(p) return all[math.ceil(#all * p)] or 0 end
  print(string.format('{"requests":%d,"us":%d,"p50":%d,"p99":%d,"max":%d,"bad":%d}',
    summary.requests, summary.duration, rank(0.5), rank(0.99), rank(1), bad))
end
