-- Sets a field of a hash if it still has the expected value, and returns the value that it then has.
-- An empty value stands for no field.

---@type string, string, string
local field, expected, value = ARGV[1], ARGV[2], ARGV[3]

---@type string
local current = redis.call("HGET", KEYS[1], field) or ""
if current ~= expected then
    return current
end
if value == "" then
    redis.call("HDEL", KEYS[1], field)
else
    redis.call("HSET", KEYS[1], field, value)
end
return value
