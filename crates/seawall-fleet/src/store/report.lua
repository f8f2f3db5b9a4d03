-- Renews an instance's lease, takes its report if it sends one, and drops instances whose leases have
-- ended. Each count is the number of reports that name it, so readers need not read the reports.
-- Every few seconds, whichever instance comes first also checks all that is stored, and mends it.
-- Returns the number of reports that could not be read, 1 if there may be more to drop, and some of
-- the fields that were mended.

---@type string, string
local state, leases = KEYS[1], KEYS[2]
---@type string, number?, string, boolean
local instance, lease_ms, report, must_check = ARGV[1], tonumber(ARGV[2]), ARGV[3], ARGV[4] == "1"

-- Bounds the work of one call after many instances have died together.
local MOST_DROPPED = 100
local MOST_LOGGED = 10
local CHECK_EVERY_MS = 5000
-- Far more than an override needs. A larger one is removed here, so that nobody has to fetch it.
local LARGEST_OVERRIDE = 65536
-- No instance takes so long a lease, so it is damage, or was timed by another server's clock.
local LONGEST_LEASE_MS = 24 * 3600 * 1000

---@type string[]
local time = redis.call("TIME")
local now = tonumber(time[1]) * 1000 + math.floor(tonumber(time[2]) / 1000)
local unreadable = 0
---@type string[]
local mended = {}

---@param field string
local function note_mended(field)
    if #mended < MOST_LOGGED then
        mended[#mended + 1] = field:sub(1, 200)
    end
end

---Runs a command. If its key is of the wrong type, it removes that first.
---@param command string
---@param key string
---@param ... string|number
---@return any
local function call_or_rebuild(command, key, ...)
    local reply = redis.pcall(command, key, ...)
    if type(reply) ~= "table" or not reply.err then
        return reply
    end
    if reply.err:find("WRONGTYPE") then
        redis.call("DEL", key)
        note_mended(key)
    end
    return redis.call(command, key, ...)
end

---The counts that a report names, if it can be read.
---@param text string|false
---@return string[]?
local function counts_in(text)
    local is_json, items = pcall(cjson.decode, text or "[]")
    if not is_json or type(items) ~= "table" then
        unreadable, must_check = unreadable + 1, true
        return nil
    end
    local fields = {}
    for _, item in ipairs(items) do
        if type(item) == "string" and item:sub(1, 6) == "count:" then
            fields[#fields + 1] = item
        end
    end
    return fields
end

---Adds `step` to each count that a report names.
---@param text string|false
---@param step integer
local function count(text, step)
    for _, field in ipairs(counts_in(text) or {}) do
        local total = redis.pcall("HINCRBY", state, field, step)
        if total == 0 then
            redis.call("HDEL", state, field)
        elseif type(total) ~= "number" or total < 0 then
            must_check = true
        end
    end
end

---Works the counts out afresh, gives every report a sane lease, and removes what cannot be used.
local function check()
    ---@type table<string, integer>
    local totals = {}
    for _, field in ipairs(redis.call("HKEYS", state)) do
        local kind = field:match("^%l+:")
        if kind == "count:" then
            totals[field] = totals[field] or 0
        elseif kind == "report:" then
            local counts = counts_in(redis.call("HGET", state, field))
            for _, name in ipairs(counts or {}) do
                totals[name] = (totals[name] or 0) + 1
            end
            if counts then
                redis.call("ZADD", leases, "NX", now + lease_ms, field:sub(8))
            else
                redis.call("HDEL", state, field)
            end
        elseif kind == "override:" and #redis.call("HGET", state, field) > LARGEST_OVERRIDE then
            redis.call("HDEL", state, field)
            note_mended(field)
        end
    end
    for field, total in pairs(totals) do
        if redis.call("HGET", state, field) ~= tostring(total) then
            redis.call(unpack(total > 0 and { "HSET", state, field, total } or { "HDEL", state, field }))
            note_mended(field)
        end
    end
    for _, holder in ipairs(redis.call("ZRANGEBYSCORE", leases, now + LONGEST_LEASE_MS, "+inf")) do
        redis.call("ZADD", leases, now + lease_ms, holder)
    end
    redis.call("HSET", state, "checked_ms", now)
end

call_or_rebuild("ZADD", leases, now + lease_ms, instance)
local since_check = now - (tonumber(call_or_rebuild("HGET", state, "checked_ms")) or 0)

if report ~= "" then
    count(report, 1)
    count(redis.call("HGET", state, "report:" .. instance), -1)
    redis.call("HSET", state, "report:" .. instance, report)
end

---@type string[]
local expired = redis.call("ZRANGEBYSCORE", leases, "-inf", now, "LIMIT", 0, MOST_DROPPED)
for _, dead in ipairs(expired) do
    count(redis.call("HGET", state, "report:" .. dead), -1)
    redis.call("HDEL", state, "report:" .. dead)
    redis.call("ZREM", leases, dead)
end

local is_checked = since_check >= 0 and since_check < CHECK_EVERY_MS
if must_check or not is_checked then
    check()
end
return { unreadable, #expired == MOST_DROPPED and 1 or 0, mended }
