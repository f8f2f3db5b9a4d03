//! The headers in which servers list their quotas.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, SystemTime};

use http::HeaderMap;
use http::header::DATE;
use seawall_core::internal::{Quota, Unit, parse_time};
use sfv::{Dictionary, Item, List, ListEntry, Parser};

use super::{LONGEST_PAUSE, text};
use crate::judge::date;

/// A reset above this is a moment in Unix time, and above the second that moment is in milliseconds.
const LEAST_EPOCH: f64 = 1e9;
const LEAST_EPOCH_MS: f64 = 1e12;

/// No more of an IETF field is read.
const MOST_POLICIES: usize = 8;

/// The names of a quota's remainder, reset and limit.
macro_rules! fields {
    ($before:literal, $after:literal) => {
        [
            concat!($before, "remaining", $after),
            concat!($before, "reset", $after),
            concat!($before, "limit", $after),
        ]
    };
}

/// The quotas that have a header for each number: the IETF's up to draft 6, GitHub's, OpenAI's and Anthropic's.
const SEPARATE: [(Unit, [&str; 3]); 8] = [
    (Unit::Calls, fields!("ratelimit-", "")),
    (Unit::Calls, fields!("x-ratelimit-", "")),
    (Unit::Calls, fields!("x-ratelimit-", "-requests")),
    (Unit::Cost, fields!("x-ratelimit-", "-tokens")),
    (Unit::Calls, fields!("anthropic-ratelimit-requests-", "")),
    (Unit::Cost, fields!("anthropic-ratelimit-tokens-", "")),
    (Unit::Unknown, fields!("anthropic-ratelimit-input-tokens-", "")),
    (Unit::Unknown, fields!("anthropic-ratelimit-output-tokens-", "")),
];

pub(super) fn read(headers: &HeaderMap) -> Vec<Quota> {
    let separate = SEPARATE.iter().filter_map(|&(unit, [remaining, reset, limit])| {
        let number = |name| text(headers, name)?.split([',', ';', '.']).next()?.trim().parse().ok();
        Some(Quota {
            remaining: number(remaining)?,
            reset: time_until(text(headers, reset)?, headers)?,
            limit: number(limit),
            window: None,
            id: id_of(remaining),
            unit,
        })
    });
    let field = joined(headers, "ratelimit");
    let structured = as_list(&field, headers).or_else(|| as_dictionary(&field).map(|it| vec![it]));
    structured.into_iter().flatten().chain(separate).collect()
}

/// Reads seconds, Unix time, RFC 3339 or a duration such as `6m0s`. A moment is measured from the
/// server's own `Date`, so that clocks need not agree. If ours is within that second, it is the finer of the two.
fn time_until(text: &str, headers: &HeaderMap) -> Option<Duration> {
    let seconds = |it: f64| (it >= 0.0).then(|| Duration::from_secs_f64(it.min(LEAST_EPOCH_MS)));
    let moment = match text.parse::<f64>() {
        Ok(number @ LEAST_EPOCH_MS..) => {
            SystemTime::UNIX_EPOCH.checked_add(seconds(number / 1e3)?)?
        }
        Ok(number @ LEAST_EPOCH..) => SystemTime::UNIX_EPOCH.checked_add(seconds(number)?)?,
        Ok(number) => return seconds(number),
        Err(_) => match humantime::parse_rfc3339(text) {
            Ok(moment) => moment,
            Err(_) => return parse_time(text),
        },
    };
    let ours = SystemTime::now();
    let agrees = |&date: &_| ours.duration_since(date).is_ok_and(|ahead| ahead.as_secs() == 0);
    let now = date(headers, &DATE).filter(|date| !agrees(date)).unwrap_or(ours);
    Some(moment.duration_since(now).unwrap_or_default())
}

/// Draft 10's `"default";r=50;t=30`, which draft 12 spells `"default";a=50;w=30`.
fn as_list(field: &str, headers: &HeaderMap) -> Option<Vec<Quota>> {
    let list: List = Parser::new(field).parse().ok()?;
    let policies: List =
        Parser::new(&joined(headers, "ratelimit-policy")).parse().unwrap_or_default();
    let quota = |item: &Item| {
        let policy = policies.iter().filter_map(as_item).find(|it| it.bare_item == item.bare_item);
        let number = |item: &Item, name: &str| whole(item.params.get(name)?);
        let unit = policy.and_then(|it| it.params.get("qu")?.as_string());
        let window = policy.and_then(|policy| number(policy, "w"));
        Some(Quota {
            id: id_of(format!("{:?}", item.bare_item)),
            unit: match unit.map_or("requests", |it| it.as_str()) {
                "request" | "requests" => Unit::Calls,
                "concurrent-requests" => return None,
                "content-bytes" | "tokens" => Unit::Cost,
                _ => Unit::Unknown,
            },
            remaining: number(item, "r").or(number(item, "a"))?,
            reset: Duration::from_secs(number(item, "t").or(number(item, "w")).or(window)?),
            limit: policy.and_then(|policy| number(policy, "q")),
            // No pace that it implies may be slower than the longest pause.
            window: window.filter(|&it| it <= LONGEST_PAUSE.as_secs()),
        })
    };
    Some(list.iter().filter_map(as_item).take(MOST_POLICIES).filter_map(quota).collect())
}

/// Draft 7's `limit=100, remaining=50, reset=5`.
fn as_dictionary(field: &str) -> Option<Quota> {
    let members: Dictionary = Parser::new(field).parse().ok()?;
    let number = |name: &str| whole(&as_item(members.get(name)?)?.bare_item);
    let (remaining, reset) = (number("remaining")?, Duration::from_secs(number("reset")?));
    Some(Quota {
        id: id_of("ratelimit"),
        unit: Unit::Calls,
        remaining,
        reset,
        limit: number("limit"),
        window: None,
    })
}

fn as_item(entry: &ListEntry) -> Option<&Item> {
    if let ListEntry::Item(item) = entry { Some(item) } else { None }
}

fn whole(item: &sfv::BareItem) -> Option<u64> {
    i64::from(item.as_integer()?).try_into().ok()
}

/// A structured field may be split over several lines.
fn joined(headers: &HeaderMap, name: &str) -> String {
    headers.get_all(name).iter().filter_map(|it| it.to_str().ok()).collect::<Vec<_>>().join(", ")
}

fn id_of(name: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    name.hash(&mut hasher);
    hasher.finish()
}
