-- SPDX-License-Identifier: GPL-2.0-only
-- lua rounds.lua N: arithmetic, calls, tables, strings, errors and coroutines, N times.

local function primes(limit)
  local composite, count = {}, 0
  for n = 2, limit do
    if not composite[n] then
      count = count + 1
      for multiple = 2 * n, limit, n do composite[multiple] = true end
    end
  end
  return count
end

local function tree(depth)
  return depth == 0 and {} or { tree(depth - 1), tree(depth - 1) }
end

local function nodes(node)
  return node[1] and 1 + nodes(node[1]) + nodes(node[2]) or 1
end

local function words(count)
  local list, seen, distinct = {}, {}, 0
  for i = 1, count do list[i] = string.format("w%x", i * 7919 % 10007) end
  table.sort(list)
  for word in table.concat(list, " "):gmatch("%w+") do
    distinct = distinct + (seen[word] and 0 or 1)
    seen[word] = true
  end
  return distinct
end

local function orbit(steps)
  local x, y, dx, dy = 1.0, 0.0, 0.0, 1.0
  for _ = 1, steps do
    local pull = 0.001 / math.sqrt(x * x + y * y) ^ 3
    dx, dy = dx - x * pull, dy - y * pull
    x, y = x + dx * 0.001, y + dy * 0.001
  end
  return string.format("%.6f", x)
end

local function failures(count)
  local next_number = coroutine.wrap(function()
    for i = 1, count do coroutine.yield(i) end
  end)
  local failed = 0
  for _ = 1, count do
    failed = failed + (pcall(assert, next_number() % 3 > 0) and 0 or 1)
  end
  return failed
end

for _ = 1, tonumber(arg[1]) do
  print(primes(300000), nodes(tree(16)), words(30000), orbit(300000), failures(20000))
end
