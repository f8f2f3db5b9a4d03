-- Takes an instance's demand for each of the fleet's rates, and returns its share of each, in millionths.
-- An instance is given only what no other holds, so the shares in use never add up to much over one.

---@type string
local state = KEYS[1]
---@type string
local instance = ARGV[1]

local WHOLE = 1000000
-- A share that is not renewed for this long goes to the others.
local LEASE_MS = 3000
-- After such a silence the store has been away, and instances that it has not heard from still use
-- their shares. So no share grows until they have all had time to reconnect.
local SILENCE_MS = 2000
local SETTLING_MS = 6000
-- This part is divided evenly however great the demand, so that an idle instance can begin at once.
local EVEN = 0.04
local MOST_INSTANCES = 1000

---@type string[]
local time = redis.call("TIME")
local now = tonumber(time[1]) * 1000 + math.floor(tonumber(time[2]) / 1000)

---@param value any
---@param most number
---@return boolean
local function is_within(value, most)
    return type(value) == "number" and value >= 0 and value <= most
end

---The other instances that hold a share, each as its share, its demand and the end of its lease.
---What cannot be read counts as missing.
---@param holders any
---@return table<string, number[]>
local function others_in(holders)
    local others = {}
    for id, it in pairs(type(holders) == "table" and holders or {}) do
        local is_sound = type(id) == "string" and type(it) == "table" and is_within(it[1], WHOLE)
        if is_sound and is_within(it[2], WHOLE * WHOLE) and is_within(it[3], now + LEASE_MS) then
            others[id] = id ~= instance and it[3] > now and it or nil
        end
    end
    return others
end

---@param field string
---@param demand number
---@param held number The share that it is using.
---@param is_new boolean Whether that is only the one that it began with.
---@return number
local function divide(field, demand, held, is_new)
    local is_json, stored = pcall(cjson.decode, redis.call("HGET", state, field) or "")
    stored = is_json and type(stored) == "table" and stored or {}
    local frozen_until = is_within(stored.frozen_until_ms, now + SETTLING_MS) and stored.frozen_until_ms or 0
    local is_fresh = is_within(stored.written_ms, now) and now - stored.written_ms < SILENCE_MS
    local is_first_ever = is_new and stored.written_ms == nil
    if not (is_fresh or is_first_ever) then
        frozen_until = now + SETTLING_MS
    end

    local holders, count, total, free = others_in(stored.holders), 1, demand, WHOLE
    for _, it in pairs(holders) do
        count, total, free = count + 1, total + it[2], free - it[1]
    end
    if count > MOST_INSTANCES then
        return 0
    end
    -- While the fleet wants less than it may have, half of what is spare is divided evenly too.
    local even = math.max(EVEN * total, (WHOLE - total) / 2)
    local wanted = WHOLE * (demand + even / count) / (total + even)
    if now < frozen_until then
        wanted = held
    end
    local least = is_new and EVEN * WHOLE / count or 0
    local share = math.floor(math.max(math.min(wanted, free), least))

    holders[instance] = { share, demand, now + LEASE_MS }
    local record = { holders = holders, written_ms = now, frozen_until_ms = frozen_until }
    redis.call("HSET", state, field, cjson.encode(record))
    return share
end

local shares = {}
for at = 2, #ARGV, 4 do
    local demand, held = tonumber(ARGV[at + 1]) or 0, tonumber(ARGV[at + 2]) or 0
    shares[#shares + 1] = divide(ARGV[at], demand, held, ARGV[at + 3] == "true")
end
return shares
