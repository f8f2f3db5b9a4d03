use std::fmt::Display;

/// A piece of input as a message quotes it: enough to recognise it by.
pub fn excerpt(input: impl Display) -> String {
    abridge(input, 100)
}

/// A library's message, which may quote any amount of input. Its end often has the fix.
pub fn brief(message: impl Display) -> String {
    abridge(message, 400)
}

/// Cuts out the middle, so that at most `most` bytes are left. Control characters are escaped, since
/// this ends up in logs.
fn abridge(text: impl Display, most: usize) -> String {
    let mut plain = String::new();
    for it in text.to_string().chars() {
        if it.is_control() { plain.extend(it.escape_debug()) } else { plain.push(it) }
    }
    if plain.len() > most {
        let mut start = (0..=most * 2 / 5).rev().filter(|&at| plain.is_char_boundary(at));
        let mut end = (plain.len() - most / 2..).filter(|&at| plain.is_char_boundary(at));
        plain.replace_range(start.next().unwrap_or(0)..end.next().unwrap_or(0), "…");
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_long_text_loses_its_middle() {
        assert_eq!(abridge("a\nb", 10), "a\\nb");
        assert_eq!(abridge("0123456789", 10), "0123456789");
        assert_eq!(abridge("0123456789abcdefghijk", 20), "01234567…bcdefghijk");
        assert_eq!(abridge("€".repeat(9), 20), "€€…€€€");
    }
}
