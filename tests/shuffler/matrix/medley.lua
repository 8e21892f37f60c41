-- SPDX-License-Identifier: GPL-2.0-only
-- The parser, the interpreter, errors, coroutines and callbacks, briefly enough for the slowest build
local numbers, total = {}, 0
for n = 1, 5000 do
	numbers[n] = n * 7919 % 5003
end
table.sort(numbers, function(a, b) return a > b end)

local next_square = coroutine.wrap(function()
	for n = 1, math.huge do
		coroutine.yield(n * n)
	end
end)
for n = 1, 3000 do
	local ok, result = pcall(load(("local x = ... return x %% 3 == 0 and error(x) or x // %d"):format(n)), numbers[n])
	local text = ("%d %.3f"):format(next_square(), math.sqrt(n)):gsub("%d", function(digit) return digit % 3 end)
	total = total + (ok and result or 1) + #text + text:byte(-1)
end
collectgarbage()
print(total, numbers[100])
