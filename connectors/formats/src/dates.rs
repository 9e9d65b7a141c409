//! Dates, times and lengths of time, as people and exporters spell them.

use flow_core::jiff::civil::{Date, Time};
use flow_core::time::{parse_duration, parse_instant_in};
use flow_core::zone::Zone;
use flow_core::{Result, bail, jiff};

const CLOCK_FORMATS: [&str; 4] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"];
/// Those in which the day and the month cannot be confused.
const DATE_FORMATS: [&str; 7] =
    ["%Y %m %d", "%Y.%m.%d", "%d.%m.%Y", "%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y"];
/// After 400 years, which have so many days, the calendar repeats.
pub(super) const CYCLE_DAYS: i128 = 146_097;
const DAY_MICROS: i128 = 86_400_000_000;

pub(super) fn duration(text: &str) -> Option<jiff::SignedDuration> {
    let plain = |text: &str| text.parse().ok().or_else(|| parse_duration(text)?.try_into().ok());
    // pandas and PostgreSQL write `2 days 01:30:00`, and each part has its own sign.
    let Some((days, rest)) = text.split_once(" day") else { return plain(text) };
    let days = jiff::SignedDuration::from_hours(i64::from(days.parse::<i32>().ok()?) * 24);
    match rest.trim_start_matches(['s', ',', ' ']) {
        "" => Some(days),
        clock => days.checked_add(clock.parse().ok()?),
    }
}

/// Such as 20240331.
pub(super) fn compact_date(number: i128) -> Option<Date> {
    let number =
        i32::try_from(number).ok().filter(|number| (10_000_101..=99_991_231).contains(number))?;
    Date::new((number / 10_000) as i16, (number / 100 % 100) as i8, (number % 100) as i8).ok()
}

/// [`instant`] in microseconds, which reach the last day of the year 9999.
pub(super) fn micros(text: &str, zone: Option<&Zone>) -> Result<Option<i128>> {
    let read = |text: &str| {
        Ok(instant(text, zone)?.map(|instant| instant.as_nanosecond().div_euclid(1000)))
    };
    let found = read(text);
    if matches!(found, Ok(Some(_))) || !text.contains("9999") {
        return found;
    }
    let earlier = read(&text.replacen("9999", "9599", 1)).ok().flatten();
    earlier.map_or(found, |earlier| Ok(Some(earlier + CYCLE_DAYS * DAY_MICROS)))
}

/// A date with or without a time. One that has neither an offset nor a zone is in `zone`.
pub(super) fn instant(text: &str, zone: Option<&Zone>) -> Result<Option<jiff::Timestamp>> {
    let as_in_mail = || jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok();
    if let Some(instant) = parse_instant_in(text, zone)?.or_else(as_in_mail) {
        return Ok(Some(instant));
    }
    let named = split_zone(text);
    let (text, zone) = named.as_ref().map_or((text, zone), |(local, own)| (local, Some(own)));
    if named.is_some()
        && let Some(instant) = parse_instant_in(text, zone)?
    {
        return Ok(Some(instant));
    }

    let (day, clock) = split_clock(text).unwrap_or((text, "00:00"));
    let Some(date) = date(day)? else { return Ok(None) };
    let time = CLOCK_FORMATS.iter().find_map(|format| Time::strptime(format, clock).ok());
    time.map(|time| Zone::instant_of(date.to_datetime(time), zone)).transpose()
}

/// Takes `UTC`, `+0200` or `Europe/Berlin` off the end. A word such as `CST` has several meanings, so
/// it is taken only after an offset.
fn split_zone(text: &str) -> Option<(&str, Zone)> {
    let of_offset = |text| {
        let (local, offset) = str::rsplit_once(text, ' ')?;
        let is_offset = offset.starts_with(['+', '-']) && local.contains(':');
        Some((local.trim_end(), offset.parse().ok().filter(|_| is_offset)?))
    };
    let (before, last) = text.rsplit_once(' ').unwrap_or_default();
    if last.bytes().all(|byte| byte.is_ascii_uppercase())
        && let Some(found) = of_offset(before)
    {
        return Some(found);
    }
    if let Some(local) = ["UTC", "GMT", " Z"].iter().find_map(|name| text.strip_suffix(name)) {
        return Some((local.trim_end(), "UTC".parse().ok()?));
    }
    if last.starts_with(char::is_alphabetic) && last.contains('/') {
        return Some((before.trim_end(), last.parse().ok()?));
    }
    of_offset(text)
}

/// The day and the time of day, if there is one.
fn split_clock(text: &str) -> Option<(&str, &str)> {
    let gap = text[..text.find(':')?].rfind([' ', 'T'])?;
    Some((text[..gap].trim_end_matches([',', ' ']), &text[gap + 1..]))
}

fn date(text: &str) -> Result<Option<Date>> {
    let text = text.replace(['-', '/'], " ").replace(',', "");
    // A year of two digits could be in any century.
    let read = |format: &str| Date::strptime(format, &text).ok().filter(|date| date.year() >= 1000);
    match (read("%d %m %Y"), read("%m %d %Y")) {
        (Some(one), Some(other)) if one != other => {
            bail!("the date may be {one} or {other}; write it as one of those")
        }
        (Some(only), _) | (_, Some(only)) => Ok(Some(only)),
        _ => Ok(DATE_FORMATS.into_iter().find_map(read)),
    }
}
