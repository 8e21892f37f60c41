-- SPDX-License-Identifier: GPL-2.0-only
-- For wrk: print the result as counters.
function done(summary)
  local e = summary.errors
  print(string.format("requests %.0f", summary.requests))
  print(string.format("elapsed_ns %.0f", summary.duration * 1000))
  print(string.format("failed %.0f", e.connect + e.read + e.write + e.status + e.timeout))
end
